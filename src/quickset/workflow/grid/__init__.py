"""A search over combinations of parameters."""
