"""Columns held in memory, in one form whichever library or file they came from."""
