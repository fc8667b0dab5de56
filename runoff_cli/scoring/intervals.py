"""Metrics of prediction intervals, overall and in the conditions where coverage is most likely to be low."""

import numpy as np

from runoff_cli.arrays import Floats, Mask

INTERVAL_METRICS = (
    "coverage", "width", "coverage_high", "coverage_flood", "coverage_rising", "coverage_wet", "interval_score", "crps",
)  # fmt: skip
HIGH_FLOW_FRACTION, FLOOD_FRACTION = 0.1, 0.02  # top fractions of the predictions
MIN_RISE_RATIO = 1.1  # the prediction divided by the last observed flow


def compute_interval_score(*, observed: Floats, lower: Floats, upper: Floats, level: float) -> Floats:
    """Compute the interval score of Gneiting and Raftery (2007). Lower is better.

    Parameters
    ----------
    observed
        Observed flow.
    lower, upper
        Bounds of the prediction intervals.
    level
        Nominal coverage of the intervals.

    Returns
    -------
    Floats
        Each interval's width, plus 2 / (1 - `level`) times the distance by which `observed` lies outside it.
    """
    return upper - lower + 2 / (1 - level) * (np.maximum(lower - observed, 0) + np.maximum(observed - upper, 0))


def score_intervals(
    *,
    observed: Floats,
    simulated: Floats,
    lower: Floats,
    upper: Floats,
    crps: Floats,
    last_flow: Floats,
    is_wet: Mask,
    level: float,
) -> dict[str, float]:
    """Compute the coverage, width and scores of prediction intervals.

    Floods and rises are selected by `simulated`. Selected by `observed`, even calibrated intervals would under-cover.

    Parameters
    ----------
    observed, simulated
        Observed flow and point prediction.
    lower, upper
        Bounds of the prediction intervals.
    crps
        Each row's continuous ranked probability score.
    last_flow
        The last observed flow at each row's issue time.
    is_wet
        Mask of the rows with heavy precipitation.
    level
        Nominal coverage of the intervals.

    Returns
    -------
    dict
        `INTERVAL_METRICS`. All are NaN if there are no rows or an interval is undefined.
    """
    if not len(observed) or np.isnan(lower).any():
        return dict.fromkeys(INTERVAL_METRICS, np.nan)
    is_covered = (lower <= observed) & (observed <= upper)
    interval_scores = compute_interval_score(observed=observed, lower=lower, upper=upper, level=level)
    subsets = {
        "coverage_high": simulated >= np.quantile(simulated, 1 - HIGH_FLOW_FRACTION),
        "coverage_flood": simulated >= np.quantile(simulated, 1 - FLOOD_FRACTION),
        "coverage_rising": simulated > MIN_RISE_RATIO * last_flow,
        "coverage_wet": is_wet,
    }
    return {
        "coverage": float(is_covered.mean()),
        "width": float((upper - lower).mean()),
        **{name: float(is_covered[rows].mean()) if rows.any() else np.nan for name, rows in subsets.items()},
        "interval_score": float(interval_scores.mean()),
        "crps": float(crps.mean()),
    }
