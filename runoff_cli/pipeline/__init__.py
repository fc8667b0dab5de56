"""The pipeline that tunes, fits and applies every model."""
