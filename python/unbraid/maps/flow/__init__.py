"""The flow map. `fitted` and `bundles` import no torch, so Gaussian data never waits for it."""
