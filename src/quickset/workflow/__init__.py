"""From a table to a judged, named model: training runs, grids, scoring and the workspace."""
