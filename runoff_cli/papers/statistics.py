"""The descriptive statistics in Table 1 of both papers."""

import pandas as pd


def describe_series(frame: pd.DataFrame) -> pd.DataFrame:
    """Compute descriptive statistics of each column.

    Parameters
    ----------
    frame
        One time series per column.

    Returns
    -------
    DataFrame
        One row per series. `cv` is the standard deviation divided by the mean, or NaN if the mean is 0.
    """
    table = frame.agg(["mean", "median", "std", "min", "max", "skew"]).T
    table.insert(5, "cv", table["std"] / table["mean"].where(table["mean"] != 0))
    return table.rename_axis("series").reset_index()
