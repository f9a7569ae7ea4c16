"""Single-number scores of predictions, for early stopping, reports and grids alike."""
