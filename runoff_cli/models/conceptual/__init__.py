"""GR4J and GR2M, and the forcing, simulation and calibration code that all water-balance models use."""
