"""From scores to the integer gradients that a tree's histograms add up."""
