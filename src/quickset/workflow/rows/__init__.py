"""The rows of a run or a grid: read, given their roles, and held in memory or in their files."""
