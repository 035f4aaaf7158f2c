"""What an explainer returns, as plain data, with its summary and its file."""
