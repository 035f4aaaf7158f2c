"""The flow map. `fitted`, `storage` and `bundles` import no torch, so Gaussian data never waits for it."""
