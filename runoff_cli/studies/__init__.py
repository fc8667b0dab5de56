"""The commands that fit and score models: run, audit, compare and gamma-test."""
