"""Applying a saved model to new rows."""
