"""A small neural network, and its compiled training."""
