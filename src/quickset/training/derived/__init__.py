"""Finding derived features: learning them from a plan's rows, and keeping those that help."""
