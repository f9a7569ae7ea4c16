"""A whole distribution for each row: its mean, then its spread and any shape, an output each."""
