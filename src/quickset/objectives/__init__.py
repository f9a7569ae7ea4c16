"""What differs between losses: an `Objective` for each family, the links, and the metrics."""
