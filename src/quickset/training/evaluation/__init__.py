"""Scoring a fit's validation rows round by round, by the metrics that its user chose."""
