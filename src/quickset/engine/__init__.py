"""Growing trees: gradients, histograms, split search, partitioning and leaf values."""
