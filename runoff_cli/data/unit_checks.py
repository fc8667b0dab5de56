"""Checks that rain and PET are plausible in mm and temperature in °C, with the likely unit if they are not.

The thresholds lie well outside the range of 1,365 British and US catchments, and inside that of the same
catchments in a wrong unit.

Rain is tested by its weighted depth, sum(P^2) / sum(P): the depth-weighted mean of the daily or monthly totals P,
which is insensitive to drizzle. In those catchments it is 5 to 47 mm for days and 38 to 464 mm for months.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from runoff_cli.arrays import Floats, Ints
from runoff_cli.data.columns import Column
from runoff_cli.data.units import TO_CELSIUS, to_millimetres
from runoff_cli.reading.names import ColumnKind, infer_kind
from runoff_cli.timeseries.resampling import to_step_numbers, to_step_starts
from runoff_cli.timeseries.steps import DAYS_PER_YEAR, STEP_NOUN, Step, format_dates, get_months

MIN_CLIMATOLOGY_DAYS = 300  # a shorter record may cover only one season
MIN_WET_DAYS = 30
MIN_DAILY_WEIGHTED_DEPTH, MIN_MONTHLY_WEIGHTED_DEPTH, MIN_SEASONAL_WEIGHTED_DEPTH = 2.5, 15.0, 1.0  # mm
WARNING_ANNUAL_RAIN, MAX_ANNUAL_RAIN = 4500, 13000  # mm/year
MAX_INTEGER_WEIGHTED_DEPTH = 45.0  # mm; heavier daily rain in integers of no declared unit is likely in tenths
# A change of unit. In 1,799 catchments, no run of quarters that differs by this factor has a t-statistic above 6.4.
MIN_UNIT_FACTOR, MIN_UNIT_T_STATISTIC, MIN_QUARTER_COUNT = 4.0, 7.0, 8
MIN_EXPECTED_WET_STEPS = {"daily": 60, "monthly": 8}  # in a run of zeros; at most 28 days in those catchments
MIN_MEAN_PET, WARNING_MEAN_PET, MAX_MEAN_PET = 0.25, 10.0, 25.0  # mm/day
MAX_TYPICAL_PET = 6.0  # mm/day, as in a hot desert
MAX_TMEAN, MAX_TMAX = 45.0, 52.0  # °C; no station exceeds these on 10% of its days

_UNIT_NAMES = {
    "mm": "mm already",
    "m": "metres",
    "in": "inches",
    "0.1mm": "tenths of a mm",
    "mm/day": "mm/day (or in inches, written `in`)",
    "mm/s": "kg/m2/s",
    "C": "degrees Celsius already",
    "K": "kelvin",
    "F": "degrees Fahrenheit",
    "0.1C": "tenths of a degree",
}


class UnitMismatch(NamedTuple):
    """Evidence that a column is not in mm or °C.

    Attributes
    ----------
    reason
        The evidence, phrased to follow the column's name.
    likely_unit
        The unit in which the values are plausible, or None if there is none.
    """

    reason: str
    likely_unit: str | None


def check_unit(column: Column, role: ColumnKind, *, has_hint: bool = True) -> str | None:
    """Check that a column's values are plausible in the standard unit of its role.

    Parameters
    ----------
    column
        The column, converted to mm or °C.
    role
        Its role. Only "rain", "pet" and "temperature" are checked.
    has_hint
        Whether to recommend `data.units`, which does not apply to a weather forecast.

    Returns
    -------
    str or None
        The cause and a hint, phrased to follow the column's name, or None if the check passes.
    """
    if role == "rain" and (change := _detect_unit_change(column)):
        return f"{change}. Convert those rows in the file, or select a period with data.start and data.end."
    if role not in _DETECTORS or not (mismatch := _DETECTORS[role](column)):
        return None
    unit = mismatch.likely_unit
    if format_conversion_suffix(column):  # data.units overrides that conversion, so test the unconverted values
        source_mismatch = _DETECTORS[role](to_source_unit(column))
        unit = source_mismatch.likely_unit if source_mismatch else "C" if role == "temperature" else "mm"
    cause, hint = mismatch.reason, ". Determine its unit, and set it in data.units or with --units."
    if unit and unit != column.source_unit:
        cause += f". It is likely in {_UNIT_NAMES[unit]}"
        option = f'--units "{column.name}={unit}"'
        hint = f': set data.units to {{"{column.name}": {unit}}}, or pass {option} to init, check or simulate.'
    return cause + (hint if has_hint else ".")


def check_zero_run(rain: Column) -> str | None:
    """Check for a run of zeros that is too long for the climate, as when 0 was written for missing rain.

    Parameters
    ----------
    rain
        A rain column.

    Returns
    -------
    str or None
        The error message, or None if the check passes.
    """
    step: Step = "monthly" if rain.spacing.step == "monthly" else "daily"
    step_numbers, depths = _aggregate_depths(rain)
    dates, run_ids = to_step_starts(step_numbers, step), np.cumsum(depths != 0)
    is_in_run = (run_ids == np.bincount(run_ids).argmax()) & (depths == 0)
    months = get_months(dates)
    wet_counts, counts = (np.bincount(months[mask], minlength=13) for mask in (depths != 0, ~is_in_run))
    if (expected_count := (wet_counts / counts.clip(1))[months[is_in_run]].sum()) < MIN_EXPECTED_WET_STEPS[step]:
        return None
    return (
        f'{rain.paths[0]}: "{rain.name}" is 0 from {" to ".join(format_dates(dates[is_in_run][[0, -1]], step))}, '
        f"where its climate has {expected_count:,.0f} wet {STEP_NOUN[step]}s, so 0 appears to mean missing. Empty "
        "those cells, or select a period with data.start and data.end."
    )


def format_conversion_suffix(column: Column) -> str:
    """Format the suffix that marks a value in a message as converted.

    Parameters
    ----------
    column
        The column, converted to mm or °C.

    Returns
    -------
    str
        Text such as " (converted from in)". Empty if the values equal those in the file.
    """
    is_unchanged = np.array_equal(to_source_unit(column).values, column.values, equal_nan=True)
    return "" if is_unchanged else f" (converted from {column.source_unit})"


def to_source_unit(column: Column) -> Column:
    """Invert a column's unit conversion.

    Parameters
    ----------
    column
        The column, converted to mm or °C.

    Returns
    -------
    Column
        The column with its values in `column.source_unit`, as in the file.
    """
    if column.source_unit is None:
        return column
    if column.source_unit in TO_CELSIUS:
        factor, offset = TO_CELSIUS[column.source_unit]
        return replace(column, values=(column.values - offset) / factor)
    mm_per_unit = to_millimetres(np.ones(len(column.values)), column.source_unit, column.timestamps, column.durations)
    return replace(column, values=column.values / mm_per_unit)


def _can_be_tenths(column: Column) -> bool:
    """Return whether all values are integers, as tenths of a mm are, and no unit is declared."""
    return not column.is_unit_declared and bool((column.finite_values == column.finite_values.round()).all())


def _detect_rain_unit_mismatch(column: Column) -> UnitMismatch | None:
    """Detect rain whose annual total is too high, or whose weighted depth is too low, for mm."""
    is_monthly, has_full_year = column.spacing.step == "monthly", column.observed_days >= MIN_CLIMATOLOGY_DAYS
    _, depths = _aggregate_depths(column)
    annual_total = column.daily_mean * DAYS_PER_YEAR if len(depths) else 0
    max_total = WARNING_ANNUAL_RAIN if _can_be_tenths(column) and not is_monthly else MAX_ANNUAL_RAIN
    if has_full_year and annual_total > max_total:
        unit = "0.1mm" if annual_total / 10 <= WARNING_ANNUAL_RAIN else None
        return UnitMismatch(f"totals {annual_total:,.0f} per year, which is too high for mm", unit)
    wet_count = np.count_nonzero(depths)
    is_integer = wet_count >= MIN_WET_DAYS / 3 and not is_monthly and _can_be_tenths(column)
    if is_integer and _compute_weighted_depth(depths) > MAX_INTEGER_WEIGHTED_DEPTH:
        return UnitMismatch(f"has only integers, up to {depths.max():,.0f} per day, and states no unit", "0.1mm")
    if wet_count < (12 if is_monthly else MIN_WET_DAYS):
        return None
    has_dry_days = is_monthly or np.mean(depths <= depths.mean() / 10) >= 0.05  # true of rain in any unit
    min_daily_depth = MIN_DAILY_WEIGHTED_DEPTH if has_full_year else MIN_SEASONAL_WEIGHTED_DEPTH
    min_depth = MIN_MONTHLY_WEIGHTED_DEPTH if is_monthly else min_daily_depth
    if not has_dry_days or (depth := _compute_weighted_depth(depths)) >= min_depth:
        return None
    steps = "months" if is_monthly else "days"
    default_unit = "mm/day" if is_monthly and annual_total < 60 else "in"
    unit = "mm/s" if depth < 0.001 else "m" if depth < (0.7 if is_monthly else 0.1) else default_unit
    return UnitMismatch(f"has {wet_count:,} wet {steps} and never exceeds {depths.max():.3g}, too low for mm", unit)


def _detect_unit_change(column: Column) -> str | None:
    """Describe the run of quarters whose log rain anomaly differs most from the rest, if only a unit explains it."""
    months = to_step_numbers(column.timestamps[column.values >= 0], "monthly")
    quarters, indices, counts = np.unique(months // 3, return_inverse=True, return_counts=True)
    means = np.bincount(indices, column.values[column.values >= 0]) / counts
    is_usable = (means > 0) & (counts > counts.max(initial=0) / 2)
    quarters, logs, count = quarters[is_usable], np.log(means[is_usable]), int(is_usable.sum())
    if count < MIN_QUARTER_COUNT:
        return None
    anomalies = logs - pd.Series(logs).groupby(quarters % 4).transform("median").to_numpy()
    sums = np.append(0, np.cumsum(anomalies - anomalies.mean()))
    starts, stops = np.triu_indices(count + 1, 2)
    is_minority = (stops - starts <= count / 2) | ((starts > 0) & (stops < count))  # or else its complement is a run
    starts, stops = starts[is_minority], stops[is_minority]
    weights = (stops - starts) * (count - stops + starts) / count
    shifts = (sums[stops] - sums[starts]) / weights
    best = np.argmax(explained := shifts**2 * weights)
    residual_variance = (anomalies.var() * count - explained[best]) / (count - 2)
    if abs(shifts[best]) < np.log(MIN_UNIT_FACTOR) or explained[best] < MIN_UNIT_T_STATISTIC**2 * residual_variance:
        return None
    first, last = (3 * quarters[[starts[best], stops[best] - 1]] + [0, 2]).astype("datetime64[M]")
    return f"changes its unit: from about {first} to {last} it is {np.exp(shifts[best]):.2g} times the other rain"


def _aggregate_depths(column: Column) -> tuple[Ints, Floats]:
    """Return the step numbers of the observed days, or months for a monthly column, and the total of each."""
    timestamps = column.timestamps[~np.isnan(column.values)]
    step_numbers = to_step_numbers(timestamps, "monthly" if column.spacing.step == "monthly" else "daily")
    unique_numbers, bin_indices = np.unique(step_numbers, return_inverse=True)
    return unique_numbers, np.bincount(bin_indices, column.finite_values).astype(float)


def _compute_weighted_depth(depths: Floats) -> float:
    return float(depths @ depths / np.abs(depths).sum())


def _detect_pet_unit_mismatch(column: Column) -> UnitMismatch | None:
    if column.observed_days < MIN_CLIMATOLOGY_DAYS or (mean := column.daily_mean) == 0:
        return None
    reason = f"averages {mean:.3g} per day, which is implausible for PET in mm"
    if mean < MIN_MEAN_PET:
        default_unit = "mm/day" if column.spacing.step == "monthly" else "in"
        return UnitMismatch(reason, "mm/s" if mean < 2e-4 else "m" if mean < 0.012 else default_unit)
    if mean > (WARNING_MEAN_PET if _can_be_tenths(column) else MAX_MEAN_PET):
        return UnitMismatch(reason, "0.1mm" if mean / 10 <= MAX_TYPICAL_PET else None)
    return None


def _detect_temperature_unit_mismatch(column: Column) -> UnitMismatch | None:
    """Detect a column with over 10% of its values too high for °C. Fewer such values are treated as outliers."""
    values, max_temperature = column.finite_values, MAX_TMAX if infer_kind(column.name) == "tmax" else MAX_TMEAN
    if not len(values) or np.count_nonzero(values > max_temperature) <= max(0.1 * len(values), min(3, len(values) - 1)):
        return None
    low, high = np.quantile(values, [0.1, 0.9])
    unit = "K" if low > 200 and high < 320 else "F" if high < 125 else "0.1C"
    return UnitMismatch(f"has a 90th percentile of {high:.4g}, too high for air temperature in degrees Celsius", unit)


_DETECTORS = {
    "rain": _detect_rain_unit_mismatch,
    "pet": _detect_pet_unit_mismatch,
    "temperature": _detect_temperature_unit_mismatch,
}
