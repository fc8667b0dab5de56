"""Models that are trained on a matrix of lagged features."""
