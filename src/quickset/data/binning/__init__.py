"""Turning feature values into bins, and storing the bins as training reads them."""
