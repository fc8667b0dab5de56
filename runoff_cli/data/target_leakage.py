"""Detection of target leakage, and the series of a record for which its absence is not verified.

No test finds every column that was derived from the flow. The default inputs are therefore the weather columns, and
any other input is unverified. Two tests remain:

1. An input that ranks the steps exactly as the flow of the same or a later step does is an error.
2. A target that rises before the rain, as after a centred filter, is unverified.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from runoff_cli.arrays import Floats
from runoff_cli.data.record import Record
from runoff_cli.errors import UserError
from runoff_cli.timeseries.steps import to_year_fraction

MAX_ROWS = 3000
LAG_COUNT = 4
PAIR_COUNT, MIN_UNTIED_PAIRS = 2000, 400
MIN_DISTINCT_FLOWS = 24
# A rating curve or a change of unit reverses no pair of steps, whereas any independent measurement reverses some.
MAX_DISCORDANT_FRACTION = 0.002
MAX_WEATHER_DISCORDANT_FRACTION = 0.02  # no measured weather follows the flow as closely as an upstream gauge can
MIN_LOOKAHEAD, MAX_LOOKAHEAD, ROWS_PER_LOOKAHEAD = 3, 15, 40
MIN_REGRESSION_ROWS, MIN_CHANGE_AUTOCORRELATION = 60, 0.4
MIN_ANTICIPATION, MIN_ANTICIPATION_SCORE = 0.2, 5.0  # as a standardized coefficient, and in standard errors


def find_unverified_series(
    record: Record, weather: Collection[str], trusted: Collection[str], past_inputs: Collection[str], location: str
) -> dict[str, str]:
    """Find the series of a record for which the absence of target leakage is not verified.

    Parameters
    ----------
    record
        The record. All of its columns are in use.
    weather, trusted
        The columns that are named or declared as weather, and those in `data.trust`.
    past_inputs
        The inputs that are read only before the predicted step.
    location
        The prefix of the error message.

    Returns
    -------
    dict
        The reason by series name, phrased to follow "it".

    Raises
    ------
    UserError
        If a column that is not trusted is a monotone function of a flow that the prediction must not read.
    """
    reasons = {}
    for name in (name for name in record.column_steps if name != record.target):
        tolerance = MAX_WEATHER_DISCORDANT_FRACTION if name in weather else MAX_DISCORDANT_FRACTION
        offset = _find_proxy_offset(record.series[name], record.flow, tolerance)
        if offset is not None and offset >= (name in past_inputs):
            reasons[name] = f"is a monotone function of the flow of {'a later' if offset else 'the same'} step"
            if name not in trusted:
                raise UserError(
                    f'{location}: "{name}" would leak the target: it {reasons[name]}. Remove it from the file, or '
                    "from `inputs` and the roles. If it was measured independently, list it in data.trust or --trust."
                )
        elif name not in weather:
            reasons[name] = "is not a weather column, and may be derived from the flow"
    if _anticipates_rain(record):
        reasons[record.target] = "rises before the rain, as if it was smoothed with later values or is misdated"
    return reasons


def _find_proxy_offset(values: Floats, flow: Floats, tolerance: float) -> int | None:
    """Return the k for which values[t] is a monotone function of flow[t + k], or None. Ties favour earlier flow."""
    rows = np.flatnonzero(~np.isnan(values) & ~np.isnan(flow) & (flow != 0))  # a stage still varies at zero flow
    if len(np.unique(flow[rows])) < MIN_DISTINCT_FLOWS:
        return None
    first, second = np.random.default_rng(0).choice(rows, (2, PAIR_COUNT))
    offsets = np.arange(-LAG_COUNT, LAG_COUNT + 1)[:, None]
    padded = np.append(flow, np.full(LAG_COUNT, np.nan))  # a negative index also reads the padding
    signs = np.sign((values[first] - values[second]) * (padded[first + offsets] - padded[second + offsets]))
    untied_counts = np.nansum(np.abs(signs), axis=1)
    discordance = (1 - np.abs(np.nansum(signs, axis=1)) / np.maximum(untied_counts, MIN_UNTIED_PAIRS)) / 2
    return int(offsets[discordance.argmin(), 0]) if discordance.min() <= tolerance else None


def _anticipates_rain(record: Record) -> bool:
    """Return whether later rain explains the part of the flow that the season, past flow and past rain do not."""
    rows = np.cumsum(np.isfinite(record.flow + record.rain)) < MAX_ROWS
    flow, rain = (pd.Series(np.sqrt(np.maximum(values[rows], 0))) for values in (record.flow, record.rain))
    lookahead = int(np.clip(flow.count() // ROWS_PER_LOOKAHEAD, MIN_LOOKAHEAD, MAX_LOOKAHEAD))
    angles = 2 * np.pi * to_year_fraction(record.dates[rows], record.step)[:, None] * np.arange(4)
    past = [series.shift(lag) for series in (flow.shift(), rain) for lag in range(LAG_COUNT)]
    table = np.column_stack([flow, *(rain.shift(-lead - 1) for lead in range(lookahead)), *past])
    table = np.column_stack([table, np.cos(angles), np.sin(angles)])[np.isfinite(table).all(axis=1)]
    responses, design = np.hsplit(table, [lookahead + 1])
    if len(table) < MIN_REGRESSION_ROWS or not flow.diff().std() > 0:
        return False
    residuals = responses - design @ np.linalg.lstsq(design.T @ design, design.T @ responses)[0]
    residuals /= np.maximum(residuals.std(axis=0), 1e-6)
    coefficients = np.maximum(np.linalg.lstsq(residuals[:, 1:], residuals[:, 0])[0], 0)
    # Rain that is read in the morning is often dated one day late. The flow is then not smooth.
    ignores_next_step = record.step != "monthly" and not flow.diff().autocorr() > MIN_CHANGE_AUTOCORRELATION
    anticipation = np.linalg.norm(coefficients[int(ignores_next_step) :])
    return bool(anticipation > max(MIN_ANTICIPATION, MIN_ANTICIPATION_SCORE / np.sqrt(len(table))))
