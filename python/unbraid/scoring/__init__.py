"""Folds, fits, draws and losses: from a model and a map to row scores and their sources of error."""
