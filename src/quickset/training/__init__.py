"""Parameters, losses, histograms, split search and the boosting loop."""
