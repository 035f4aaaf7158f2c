"""Feature importance with honest confidence intervals when features are correlated."""
