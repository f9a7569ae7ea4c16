"""Summing the gradients of a node's rows, for each bin of each feature."""
