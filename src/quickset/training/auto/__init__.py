"""The default fit: trials on held-out rows, then a blend of the best on all rows."""
