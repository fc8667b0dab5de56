"""Hyperparameter search: on a grid, or by an optimiser within bounds."""
