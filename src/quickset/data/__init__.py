"""Reading files and frames, the schema, and binning."""
