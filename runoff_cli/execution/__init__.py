"""Task planning, and execution in this process, on local worker processes or on a Dask cluster."""
