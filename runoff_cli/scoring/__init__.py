"""Metrics, rankings, significance tests and prediction intervals."""
