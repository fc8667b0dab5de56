"""Conversion of parsed tables to a validated `Record`, whose columns have roles and units."""
