"""Missing rain is imputed only where the file does not explain it, and the imputed fraction is reported."""

import numpy as np
import pandas as pd
import pytest

from runoff_cli.errors import UserError
from tests.builders import load_sample

FULDA = load_sample("fulda")[["precip_mm", "q_m3s"]].rename(columns={"precip_mm": "rain"})
RAIN = FULDA["rain"]
DRY_DATES = RAIN.index[RAIN == 0][::7]
TOTAL_DATE = RAIN["1983":].idxmax()
GAP_DATES = pd.date_range(end=TOTAL_DATE, periods=3)[:2]


def accumulate_rain(is_unread):
    """Move the rain of each unread day into the next day that was read."""
    return RAIN.groupby((~is_unread)[::-1].cumsum()[::-1]).transform("sum").mask(is_unread)


@pytest.mark.parametrize("word", ["T", "tr", "Trace", "Tr.", "Spur", "Ip", "nil", "<0.1"])
def test_trace_is_zero(read_record, word):
    record = read_record(FULDA.assign(rain=RAIN.astype(str).mask(RAIN.index.isin(DRY_DATES), word)))
    np.testing.assert_array_equal(record.rain, RAIN)
    assert f'"{word}" is read as 0 ({len(DRY_DATES)} cells)' in record.warnings[0]


def test_dry_flow_is_zero_and_ice_is_missing(read_record):
    flow = FULDA["q_m3s"].astype(str)
    flow.iloc[100:103] = "Dry", "no flow", "Ice"
    np.testing.assert_array_equal(read_record(FULDA.assign(q_m3s=flow)).flow[100:103], [0, 0, np.nan])


def test_trace_flag_applies_to_the_gauge_before_it(read_record):
    is_trace = RAIN.index.isin(DRY_DATES[1:6])
    rain = RAIN.mask(is_trace)
    frame = pd.DataFrame({"rain_a": rain, "flag": np.where(is_trace, "T", ""), "rain_b": rain, "q_m3s": FULDA["q_m3s"]})
    record = read_record(frame, precipitation=["rain_a", "rain_b"])
    np.testing.assert_array_equal(record.series["rain_a"], RAIN)
    np.testing.assert_array_equal(record.series["rain_b"], rain)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("marker", "default"), [(3, 1), (3, np.nan), ("A", ""), ("accumulated", "good")])
def test_marked_total_is_rejected_until_it_is_emptied(read_record, marker, default, order):
    frame = FULDA.assign(rain=accumulate_rain(pd.Series(RAIN.index.isin(GAP_DATES), RAIN.index)), note=default)
    frame.loc[TOTAL_DATE, "note"] = marker
    with pytest.raises(UserError, match=r"line \d+: .* a total of several days"):
        read_record(frame[::order])
    frame.loc[TOTAL_DATE, ["rain", "note"]] = np.nan, default
    assert np.isnan(read_record(frame[::order]).rain).sum() == 3


def test_approval_flag_marks_no_total(read_record):
    assert np.isnan(read_record(FULDA.assign(rain=RAIN.drop(GAP_DATES), flag="A")).rain).sum() == 2


@pytest.mark.parametrize(
    ("is_unread", "cause"),
    [
        (RAIN.index.day_of_week > 4, "end on a Monday"),
        ((RAIN.index.day_of_week == 4) & (RAIN.index.year == 1984), "end on a Saturday"),
        ((RAIN.index.day_of_week > 4) & (RAIN > 0), "end on a Monday"),
        (RAIN.index.day == 15, "recur a month apart"),
    ],
    ids=["weekends", "fridays of one year", "wet weekends", "monthly"],
)
def test_recurring_gaps_are_rejected_unless_trusted(read_record, is_unread, cause):
    frame = FULDA.assign(rain=accumulate_rain(pd.Series(is_unread, RAIN.index)))
    with pytest.raises(UserError, match=cause):
        read_record(frame)
    np.testing.assert_allclose(read_record(frame, trust="rain").rain, frame["rain"])


@pytest.mark.parametrize("first_year", [1979, 1986])
def test_empty_dry_days_are_rejected(read_record, first_year):
    with pytest.raises(UserError, match="Write 0 for each dry step"):
        read_record(FULDA.assign(rain=RAIN.mask((RAIN == 0) & (RAIN.index.year >= first_year))))


@pytest.mark.parametrize("fraction", [0.01, 0.1, 0.2])
def test_random_outages_run_with_their_imputed_fraction(read_record, fraction):
    is_missing = np.random.default_rng(0).random(len(RAIN)) < fraction
    (warning,) = read_record(FULDA.assign(rain=RAIN.mask(is_missing))).warnings
    assert float(warning.split("which is ")[1].split("%")[0]) == pytest.approx(100 * is_missing.mean(), rel=0.1)


def test_every_command_gives_the_imputed_fraction(runoff, write_config):
    frame = FULDA[:1500].rename(columns={"q_m3s": "q_mm"}).assign(pet=1.5)
    frame["q_mm"] *= 0.03
    frame.iloc[[200, 201, 700, -2], 0] = np.nan
    config = write_config(frame[:-5], models="gr4j")
    frame[-5:].to_csv("new.csv")
    for arguments in (
        ("plan", config),
        ("run", config, "--no-report"),
        ("fill", "results/trial"),
        ("fill", "results/trial", "new.csv"),
        ("predict", "results/trial", "new.csv"),
        ("simulate", "--run", "results/trial"),
        ("simulate", "--run", "results/trial", "--change", "precipitation=-10%"),
        ("simulate", "river.csv", "--area", "200", "--latitude", "50"),
    ):
        assert "% of the rain total" in " ".join(runoff(*arguments).stderr.split()), arguments
