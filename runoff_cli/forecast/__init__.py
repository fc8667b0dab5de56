"""Application of models to new data: `predict`, `fill`, `simulate` and `water_balance`."""
