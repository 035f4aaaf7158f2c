"""Maps from correlated columns to independent latents."""
