"""Plumbing that knows nothing of feature importance."""
