"""Finding the best split of each node."""
