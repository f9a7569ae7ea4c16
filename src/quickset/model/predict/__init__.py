"""Scoring rows with a forest. `scorer.Scorer` is the way in; the rest are its kernels."""
