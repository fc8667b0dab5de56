"""The tables of the two reproduced papers, built from completed runs."""
