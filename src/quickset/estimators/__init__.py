"""Thin scikit-learn classes over the model and the trainer."""
