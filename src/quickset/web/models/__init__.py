"""The pages of models: side by side, and each one's report, scoring and downloads."""
