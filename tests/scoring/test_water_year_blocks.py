"""A small part of a water year is not a block of a significance test."""

import numpy as np
import pandas as pd
import pytest

from runoff_cli.scoring.comparisons import compute_water_year_losses
from runoff_cli.scoring.significance import compute_nse_gain
from runoff_cli.timeseries.steps import to_water_year

DECADE = pd.date_range("2001-01-01", "2010-12-31")
PERIODS = {
    "four years and four months": (pd.date_range("2000-11-01", "2005-02-28"), 4),
    "the same in months": (pd.date_range("2000-11-01", periods=52, freq="MS"), 4),
    "one year and two months": (pd.date_range("2000-12-01", periods=14, freq="MS"), 1),
    "nine months at each end": (pd.date_range("2000-04-01", "2005-09-30"), 6),
    "a gap of eleven months": (DECADE[(DECADE.year != 2005) | (DECADE.month == 1)], 9),
    "a seasonal gauge": (DECADE[DECADE.month.isin([5, 6, 7, 8])], 10),
}


def build_predictions(dates):
    rows = pd.DataFrame({"date": dates, "observed": np.random.default_rng(0).gamma(2, size=len(dates))})
    rows = rows.assign(protocol="strict", lead=0, period="test")
    return pd.concat(rows.assign(model=name, simulated=rows["observed"] + bias) for name, bias in (("a", 1), ("b", 2)))


@pytest.mark.parametrize(("dates", "block_count"), PERIODS.values(), ids=PERIODS)
def test_both_tests_count_only_the_years_that_are_blocks(dates, block_count):
    assert len(compute_water_year_losses(build_predictions(dates), 1)["strict", 0]) == block_count
    observed, years = np.random.default_rng(0).gamma(2, size=len(dates)), to_water_year(dates.to_numpy(), 1)
    gain = compute_nse_gain(observed=observed, simulated=observed + 0.1, baseline=1.5 * observed + 1, years=years)
    assert (gain.year_count, gain.win_count, gain.is_significant) == (block_count, block_count, block_count >= 6)


def test_four_months_across_two_water_years_have_no_blocks():
    assert not compute_water_year_losses(build_predictions(pd.date_range("2000-11-01", "2001-02-28")), 1)
