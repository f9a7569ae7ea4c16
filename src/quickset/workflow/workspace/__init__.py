"""A folder of named data sets, models and grids."""
