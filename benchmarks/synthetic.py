"""Seeded synthetic records of any length. No default was tuned on them."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def generate_daily_record(years: int, seed: int, gauge_count: int = 1) -> pd.DataFrame:
    """Generate daily weather and flow: seasonal storms routed through a wetness index and two linear reservoirs."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range(f"{2020 - years}-01-01", "2019-12-31", name="date")
    season, day_count = np.cos(2 * np.pi * dates.dayofyear.to_numpy() / 365.25), len(dates)
    storms = rng.gamma(0.8, 9, day_count) * (rng.random(day_count) < 0.3 + 0.15 * season)
    rain = storms[:, None] * rng.lognormal(0, 0.4, (day_count, gauge_count))
    temperature = 15 - 8 * season + lfilter([1], [1, -0.7], rng.normal(0, 1.5, day_count))
    wetness = lfilter([1], [1, -0.97], storms * (1 - temperature / 45))
    excess = storms * np.minimum(wetness / 150, 1)
    flow = lfilter([0, 0.2, 0.1], [1, -0.55], excess) + lfilter([0.006], [1, -0.98], excess)
    columns = {f"rain{number + 1}_mm": rain[:, number] for number in range(gauge_count)}
    columns |= {"tmean_c": temperature, "q_mm": flow * rng.lognormal(0, 0.1, day_count)}
    return pd.DataFrame(columns, dates).round(3)


def generate_ouahrane_record(seed: int = 0) -> pd.DataFrame:
    """Generate a record of the Ouahrane paper's size: 552 months of six rain gauges, five weather series and flow."""
    daily, rng = generate_daily_record(46, seed, gauge_count=6), np.random.default_rng(seed + 1)
    table, temperature = daily.resample("MS").sum(), daily["tmean_c"].resample("MS").mean()
    noise = rng.normal(size=(4, len(table)))
    weather = {"tmean_c": temperature, "tmin_c": temperature - 6 + noise[0], "tmax_c": temperature + 7 + noise[1]}
    return table.assign(**weather, rh=80 - 1.5 * temperature + 4 * noise[2], wind=2.5 + 0.4 * noise[3]).round(3)
