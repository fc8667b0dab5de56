"""Plot functions. Each returns one figure, or None if the results have no data for it."""
