"""Independent implementations that provide the expected results of tests."""
