"""Builder of the library of calibrated donor catchments that the package ships. `make library` runs it."""
