"""What the user gave, read once: the table, the outcome, weights, clusters and groups."""
