"""Speed benchmarks against peer libraries, and skill benchmarks over a suite of catchments. Not in the package."""
