"""Feature engineering: lags, decomposition and feature selection."""
