"""The rows of a fit: prepared, divided into folds, and rebalanced."""
