"""The models. Each model's module defines its estimator and its `ModelSpec`."""
