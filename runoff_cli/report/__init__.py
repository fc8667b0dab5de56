"""Figures, tables, summaries and HTML pages, built from a results directory."""
