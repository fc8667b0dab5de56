"""Disaggregation of monthly weather to days, for a monthly model that is simulated at a daily step.

A pattern is a row of 3 x `MAX_MONTH_DAYS` values: rain fractions, PET fractions and temperature anomalies.
"""

import numpy as np

from runoff_cli.arrays import Floats, Ints, Mask
from runoff_cli.models.conceptual.columns import DAYS, PATTERN_START, PET, RAIN, TEMPERATURE
from runoff_cli.models.forcing import Forcing
from runoff_cli.timeseries.resampling import MIN_MONTH_DAYS
from runoff_cli.timeseries.steps import MAX_MONTH_DAYS, get_months, get_step_days

RAIN_EPSILON = 1e-9  # mm per month
WARM_SPELL_PERIOD_DAYS = 9.3  # gives three warm spells per month
INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples modulo 1 form a low-discrepancy sequence


def compute_observed_pattern(forcing: Forcing) -> Floats:
    """Compute each month's pattern from its daily observations.

    A missing day is imputed with the month's daily mean. PET or temperature without daily values is uniform.

    Parameters
    ----------
    forcing
        Monthly weather, with daily values in `WeatherVariable.days`.

    Returns
    -------
    Floats
        One pattern per month. The rain fractions are NaN in a month without rain or without daily rain values.
    """
    is_day = _build_day_mask(get_step_days(forcing.dates, forcing.step))

    def impute_days(role: str) -> tuple[Floats, Floats]:
        variable = getattr(forcing, role)
        days = np.full(is_day.shape, np.nan) if variable is None or variable.days is None else variable.days
        mean = np.nansum(days, axis=1, keepdims=True) / np.isfinite(days).sum(axis=1, keepdims=True).clip(1)
        return np.where(np.isnan(days), mean, days), mean

    (rain, _), (pet, _), (temperature, mean_temperature) = map(impute_days, ("precipitation", "pet", "temperature"))
    is_wet = rain.sum(axis=1, keepdims=True) > RAIN_EPSILON
    rain_fractions = np.where(is_wet, _normalize_rows(rain, is_day), np.nan)
    return np.hstack([rain_fractions, _normalize_rows(pet, is_day), (temperature - mean_temperature) * is_day])


def compute_mean_patterns(forcing: Forcing) -> Floats:
    """Compute a climatological pattern for each calendar month.

    Days are averaged by rank, not by date, which preserves storm intensity: the wettest day gets the mean fraction
    of each month's wettest day, and so on. The ranks are distributed evenly through the month, starting at its
    middle, since a storm near the end would shift flow into the next month. Temperature anomalies are also
    averaged by rank, and arranged in warm and cold spells.

    Parameters
    ----------
    forcing
        Monthly weather, with daily values in `WeatherVariable.days`.

    Returns
    -------
    Floats
        Twelve patterns, starting with January. A calendar month without any daily rain is uniform.
    """
    observed, months = compute_observed_pattern(forcing), get_months(forcing.dates)
    day_by_rank = np.argsort(np.argsort((0.5 + INVERSE_GOLDEN_RATIO * np.arange(MIN_MONTH_DAYS)) % 1)) + 1
    anomaly_ranks = np.argsort(np.argsort(np.sin(2 * np.pi * np.arange(MIN_MONTH_DAYS) / WARM_SPELL_PERIOD_DAYS)))
    patterns = np.repeat([[1 / MAX_MONTH_DAYS, 1 / MAX_MONTH_DAYS, 0.0]] * 12, MAX_MONTH_DAYS, axis=1)
    for month, pattern in enumerate(patterns, 1):
        if (is_wet := (months == month) & ~np.isnan(observed[:, 0])).any():
            sorted_fractions = -np.sort(-observed[is_wet, :MAX_MONTH_DAYS])[:, :MIN_MONTH_DAYS]
            weights = forcing.precipitation.values[is_wet] + RAIN_EPSILON
            pattern[:MAX_MONTH_DAYS] = 0
            pattern[day_by_rank] = np.average(sorted_fractions, axis=0, weights=weights)
            anomalies = np.sort(observed[is_wet, 2 * MAX_MONTH_DAYS :][:, :MIN_MONTH_DAYS]).mean(axis=0)
            pattern[2 * MAX_MONTH_DAYS :][:MIN_MONTH_DAYS] = anomalies[anomaly_ranks]
    return patterns


def append_pattern(table: Floats, months: Ints, mean_patterns: Floats, observed: Floats | None = None) -> Floats:
    """Append the pattern columns to a monthly weather table.

    Parameters
    ----------
    table
        Monthly weather table without pattern columns.
    months
        Calendar month of each row, from 1 to 12.
    mean_patterns
        Climatological patterns, used where `observed` is None or NaN.
    observed
        Observed pattern of each row.

    Returns
    -------
    Floats
        A new table with the pattern from column `PATTERN_START` on.
    """
    rain, pet, anomalies = np.split(mean_patterns[months - 1], 3, axis=1)
    is_day = _build_day_mask(table[:, DAYS])
    pattern = np.hstack([_normalize_rows(rain, is_day), _normalize_rows(pet, is_day), anomalies * is_day])
    return np.hstack([table, pattern if observed is None else np.where(np.isnan(observed), pattern, observed)])


def to_daily_table(table: Floats) -> Floats:
    """Disaggregate a monthly weather table by its pattern columns.

    Parameters
    ----------
    table
        Weather table, with or without pattern columns.

    Returns
    -------
    Floats
        A table with one row per day, or `table` itself if it has no pattern columns.
    """
    if table.shape[1] == PATTERN_START:
        return table
    is_day = _build_day_mask(table[:, DAYS])
    rain_fractions, pet_fractions, anomalies = (block[is_day] for block in np.split(table[:, PATTERN_START:], 3, 1))
    daily_table = np.repeat(table[:, :PATTERN_START], is_day.sum(axis=1), axis=0)
    daily_table[:, RAIN] *= rain_fractions
    daily_table[:, PET] *= pet_fractions
    daily_table[:, TEMPERATURE] += anomalies
    daily_table[:, DAYS] = 1
    return daily_table


def _build_day_mask(month_lengths: Floats) -> Mask:
    """Return a mask of shape (months, `MAX_MONTH_DAYS`) that is True for the days that each month has."""
    return np.arange(MAX_MONTH_DAYS) < month_lengths[:, None]


def _normalize_rows(depths: Floats, is_day: Mask) -> Floats:
    """Normalize each row of `depths` to sum to 1 where `is_day` is True. An all-zero row becomes uniform."""
    depths = (np.maximum(depths, 0) + RAIN_EPSILON**2) * is_day
    return depths / depths.sum(axis=1, keepdims=True)
