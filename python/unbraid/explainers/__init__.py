"""The public explainers: each is the shared pipeline with its own map."""
