"""What a model scored, as plain data, and its renderers."""
