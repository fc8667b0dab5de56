"""One module per workload. Each defines `measure_speed()`, which yields `Comparison` objects."""
