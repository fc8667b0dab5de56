"""The fraction of a record's rain that models impute."""

import numpy as np
import pandas as pd

from runoff_cli.arrays import Mask
from runoff_cli.data.record import Record
from runoff_cli.timeseries.steps import STEP_NOUN, get_months


def list_imputation_warnings(record: Record, rows: Mask | slice | None = None) -> list[str]:
    """List the warning about missing rain, with its fraction of the total as the monthly means estimate it.

    Parameters
    ----------
    record
        The record, with gaps as NaN.
    rows
        The steps to describe. Default: those from the first to the last value of the rain.

    Returns
    -------
    list of str
        One warning, or none if no rain is missing in `rows`.
    """
    rain = pd.Series(record.rain)
    rows = rain.interpolate(limit_area="inside").notna().to_numpy() if rows is None else rows
    if not (is_missing := np.isnan(record.rain[rows])).any():
        return []
    imputed = rain.groupby(get_months(record.dates)).transform("mean").fillna(rain.mean()).to_numpy()[rows][is_missing]
    fraction = imputed.sum() / (imputed.sum() + np.nansum(record.rain[rows]) or 1)
    summary = f"{is_missing.sum():,}, which is {fraction:.1%} of the rain total"
    return [f"Missing {STEP_NOUN[record.step]}s of {record.precipitation} imputed with climatology: {summary}."]
