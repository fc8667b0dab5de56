"""Impossible data is rejected with its likely cause, and unusual data is kept with a warning."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from runoff_cli.data.catchments import find_catchments
from runoff_cli.data.continuation import extend_record
from runoff_cli.data.requirements import RecordRequirements
from runoff_cli.data.source import DataSource
from runoff_cli.errors import UserError
from tests.builders import load_sample, make_river

AREA_KM2 = 2976.41
FULDA = load_sample("fulda")[["precip_mm", "tmean_c", "q_m3s"]].set_axis(["rain", "temp", "q_m3s"], axis=1)
FULDA["pet"] = (0.15 * (FULDA["temp"] + 4)).clip(0).round(2)
MONTHLY = FULDA.resample("MS").agg({"rain": "sum", "temp": "mean", "q_m3s": "mean", "pet": "sum"})
CAUQUENES = load_sample("cauquenes")


@pytest.mark.parametrize(
    ("frame", "name", "factor", "offset", "unit"),
    [
        (FULDA, "rain", 1 / 25.4, 0, "in"),
        (FULDA[:200], "rain", 1 / 25.4, 0, "in"),
        (FULDA, "rain", 1e-3, 0, "m"),
        (FULDA, "rain", 10, 0, "0.1mm"),
        (FULDA, "rain", 1 / 86400, 0, "mm/s"),
        (MONTHLY, "rain", 1 / MONTHLY.index.days_in_month, 0, "mm/day"),
        (MONTHLY, "rain", 1e-3, 0, "m"),
        (FULDA, "pet", 1 / 25.4, 0, "in"),
        (MONTHLY, "pet", 1 / MONTHLY.index.days_in_month, 0, "mm/day"),
        (FULDA, "temp", 1.8, 32, "F"),
        (MONTHLY, "temp", 1, 273.15, "K"),
        (FULDA, "temp", 10, 0, "0.1C"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unit_is_converted_if_declared_and_rejected_otherwise(read_record, frame, name, factor, offset, unit):
    converted = frame.assign(**{name: (frame[name] * factor + offset).round(12)})
    with pytest.raises(UserError, match=f'data.units to {{"{name}": {unit}}}'):
        read_record(converted)
    from_config = read_record(converted, units={name: unit})
    from_header = read_record(converted.rename(columns={name: f"{name} ({unit})"}))
    for record in (from_config, from_header):
        np.testing.assert_allclose(record.frame, frame, atol=1e-6)
        assert all([record.precipitation, record.pet, record.temperature])
    np.testing.assert_array_equal(read_record(converted, trust=name).series[name], converted[name])


@pytest.mark.parametrize(
    ("header", "mm"),
    [
        ("Rain (inches)", 25.4),
        ("rain_in", 25.4),
        ("Rain in mm", 1),
        ("Niederschlag in cm", 10),
        ("rain at 1200 m", 1),
        ("RR [1/10 mm]", 0.1),
        ("Rain [mm*10]", 0.1),
        ("Pluie (1/10e mm)", 0.1),
        ("rain_mm_10", 1),
        ("Precip_hundredths_in", 0.254),
        ("Precip (0.01 in)", 0.254),
        ("precip (mm d-1)", 1),
        ("pr (kg m-2 s-1)", 86400),
        ("rain (mm/hr)", 24),
    ],
)
def test_header_unit_variants_are_parsed(read_record, header, mm):
    record = read_record(FULDA[["q_m3s"]].assign(**{header: FULDA["rain"] / mm}))
    np.testing.assert_allclose(record.series[record.precipitation], FULDA["rain"])


def test_rate_is_converted_to_depth(read_record):
    quarters = pd.date_range("2020", periods=96, freq="15min", name="time")
    frame = pd.DataFrame({"rain (mm/h)": [2.0, 2, 0, 0] * 24, "q (mm/h)": np.repeat(np.arange(24.0), 4)}, quarters)
    record = read_record(frame, target="q", step="hourly")
    np.testing.assert_array_equal(record.series["rain (mm/h)"], 1)
    np.testing.assert_array_equal(record.flow * record.mm_per_unit, np.arange(24))


def test_million_cubic_metres_are_not_millimetres(read_record):
    frame = FULDA[["rain"]].assign(**{"Runoff (Mm3)": FULDA["q_m3s"] * 0.0864})
    record = read_record(frame, target="Runoff", step="monthly", area_km2=AREA_KM2)
    expected = read_record(FULDA, step="monthly", area_km2=AREA_KM2)
    assert record.target_unit == "Mm3"
    np.testing.assert_allclose(record.flow * record.mm_per_unit, expected.flow * expected.mm_per_unit)


def test_new_rows_use_the_saved_unit_conversion(read_record, tmp_path):
    inches = FULDA.assign(rain=FULDA["rain"] / 25.4)
    saved = read_record(inches[:-3], units={"precipitation": "in"}, precipitation="rain")
    inches[-3:].to_csv(tmp_path / "new.csv")
    source = DataSource(path=str(tmp_path / "new.csv"), target="q_m3s")
    np.testing.assert_allclose(extend_record(saved, find_catchments(source)[0].load_tables(), source)[0].frame, FULDA)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"rain": FULDA["rain"].groupby(FULDA.index.year).cumsum()}, {}, "running total"),
        ({"rain": FULDA["rain"].groupby(FULDA.index.to_period("M")).cumsum()}, {}, "running total"),
        ({"q_m3s": FULDA["q_m3s"].cumsum()}, {}, "running total"),
        ({"pet": -FULDA["pet"]}, {"pet": "pet"}, "sign convention"),
        ({"rain": FULDA["rain"].where(FULDA.index.year < 1987, FULDA["rain"] / 25.4)}, {}, "changes its unit"),
        ({"q_m3s": FULDA["q_m3s"] * 35.3}, {"area_km2": AREA_KM2}, "water balance is impossible"),
        ({"q_m3s": FULDA["q_m3s"] / 1000, "pet": FULDA["pet"] / 2}, {"area_km2": AREA_KM2}, "balance is impossible"),
        ({"q_m3s": FULDA["q_m3s"] - 15}, {}, "non_negative: false"),
    ],
)
def test_impossible_series_is_rejected_unless_trusted(read_record, change, keys, message):
    with pytest.raises(UserError, match=message):
        read_record(FULDA.assign(**change), **keys)
    name = next(iter(change))
    np.testing.assert_allclose(read_record(FULDA.assign(**change), trust=name, **keys).series[name], change[name])


@pytest.mark.parametrize(("factor", "cause"), [(7, "a glacier"), (0.1, "chalk")])
def test_unusual_water_balance_gives_warning(read_record, factor, cause):
    record = read_record(FULDA.assign(q_m3s=FULDA["q_m3s"] * factor, pet=FULDA["pet"] / 2), area_km2=AREA_KM2)
    assert [cause in warning for warning in record.warnings] == [True]


@pytest.mark.parametrize(("name", "area"), [("cauquenes", 622.1), ("fulda", AREA_KM2), ("leaf", None)])
@pytest.mark.parametrize("step", ["daily", "monthly"])
def test_sample_catchments_give_no_warnings(read_record, name, area, step):
    frame = load_sample(name)
    assert read_record(frame, target=frame.columns[-1], area_km2=area, step=step).warnings == ()


@pytest.mark.parametrize("mistyped_date", ["2029-06-01", "2200-06-01", "1885-06-01", "2020-06-01"])
def test_mistyped_year_is_rejected_with_line_number(read_record, mistyped_date):
    frame = CAUQUENES.rename(index={pd.Timestamp("2019-06-01"): pd.Timestamp(mistyped_date)})
    line = CAUQUENES.index.get_loc("2019-06-01") + 2
    with pytest.raises(UserError, match=f"line {line}: the date {mistyped_date} lies"):
        read_record(frame)
    assert len(read_record(frame, start="1979", end="2019").dates) == len(CAUQUENES)


def test_multi_year_gap_is_accepted(read_record):
    assert np.isnan(read_record(pd.concat([FULDA[:40], FULDA[2000:]])).flow).sum() == 1960


def test_sentinel_is_masked_despite_large_floods(read_record):
    frame = CAUQUENES.copy()
    frame.loc[["1990-02-10", "2015-02-10"], "q_m3s"] = 999
    record = read_record(frame)
    assert record.frame.loc[["1990-02-10", "2015-02-10"], "q_m3s"].isna().all()
    assert "the missing-value code 999 is read as missing (2 cells)" in record.warnings[0]


@pytest.mark.parametrize("name", ["cauquenes", "fulda", "leaf"])
def test_flood_peak_of_999_is_kept(read_record, name):
    flow = load_sample(name).iloc[:, -1]
    record = read_record((flow / flow.max() * 999).round(2).rename("q_m3s"))
    assert np.nanmax(record.flow) == 999


@pytest.mark.parametrize("sentinel", [-100, -1000, -555, -99, -9.9, 999, 9999])
@pytest.mark.parametrize("length", [1, 12])
def test_sentinels_among_typical_values_are_masked(read_record, sentinel, length):
    frame = FULDA.copy()
    frame.iloc[500 : 500 + length, [0, 2]] = sentinel
    assert read_record(frame).frame.isna().sum().tolist() == [length, 0, length, 0]


@pytest.mark.parametrize("steps_before_test", [1, 2, 400])
def test_training_sentinels_are_independent_of_test_values(read_record, steps_before_test):
    frame, test_start = FULDA.copy(), round(0.6 * len(FULDA))
    frame.iloc[test_start - steps_before_test, 2] = 999
    flooded = frame.copy()
    flooded.iloc[test_start : test_start + 3, 2] = 950, 800, 700
    requirements = RecordRequirements(training_fraction=0.6)
    expected, actual = (read_record(table, requirements).flow[:test_start] for table in (frame, flooded))
    assert np.isnan(expected[-steps_before_test])
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("hourly_day_count", [3, 80, 400])
@pytest.mark.parametrize("step", [None, "daily"])
def test_change_from_daily_to_hourly_rows_is_rejected(read_record, hourly_day_count, step):
    hours = FULDA[-hourly_day_count:].resample("h").ffill()
    frame = pd.concat([FULDA[-2000:-hourly_day_count], hours.assign(rain=hours["rain"] / 24)])
    with pytest.raises(UserError, match="interval between observations changes"):
        read_record(frame, step=step)


def test_statistics_of_one_variable_are_not_gauges(read_record):
    factors = {"mean": 1, "min": 0.5, "median": 0.9, "max": 2, "stdev": 0.2}
    frame = FULDA[["q_m3s"]].assign(**{f"precipitation_{name}": FULDA["rain"] * x for name, x in factors.items()})
    assert read_record(frame).precipitation == "precipitation_mean"


@pytest.mark.parametrize("name", ["T2MDEW", "T2MWET"])
def test_dew_point_is_not_air_temperature(read_record, name):
    temperatures = {name: FULDA["temp"] - 6, "T2M_MAX": FULDA["temp"] + 5, "T2M_MIN": FULDA["temp"] - 5}
    record = read_record(FULDA[["q_m3s"]].assign(**temperatures))
    np.testing.assert_allclose(record.series[record.temperature], FULDA["temp"], atol=1e-9)


def test_rain_is_not_inferred_from_values(read_record):
    frame = FULDA.set_axis(["a", "b", "q_m3s", "c"], axis=1)
    assert read_record(frame).precipitation is None
    np.testing.assert_allclose(read_record(frame, step="monthly", precipitation="a").rain, MONTHLY["rain"])


def test_negative_flow_runs_with_statistical_models_only(runoff, write_config):
    frame = make_river(900, "daily")
    config = write_config(frame.assign(q_mm=frame["q_mm"] - 0.4), non_negative=False, target_lags=1)
    runoff("run", config, "--no-report")
    assert pd.read_csv("results/trial/predictions/river.csv")["simulated"].min() < 0
    assert "negative flow" in runoff("run", config, "--set", "models=gr4j", status=2).stderr
    runoff("init", "river.csv")
    runoff("plan", "river.yaml")


def shift_years(frame, rows, years):
    dates = frame.index.to_series()
    dates[rows] += pd.DateOffset(years=years)
    return frame.set_axis(pd.DatetimeIndex(dates))


@pytest.mark.parametrize(
    ("frame", "first", "last", "years"),
    [
        (FULDA, "1987-06-01", "1987-06-04", 10),
        (FULDA, "1987-06-01", "1987-06-30", -100),
        (FULDA, "1985-01-01", "1985-12-31", 10),
        (FULDA, "1988-12-28", "1988-12-31", 10),
        (FULDA, "1988-10-01", "1988-12-31", 1),
        (FULDA, "1979-01-01", "1979-01-31", -10),
        (MONTHLY, "1988-07-01", "1988-12-01", 10),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_block_with_mistyped_year_is_rejected_unless_trusted(read_record, frame, first, last, years):
    mistyped = shift_years(frame, slice(first, last), years)
    with pytest.raises(UserError, match=r"line \d+: the date .* suggests a mistyped year"):
        read_record(mistyped)
    assert np.isfinite(read_record(mistyped, trust="q_m3s").flow).sum() == len(frame)


def test_earlier_whole_year_appended_to_file_is_accepted(read_record):
    frame = pd.concat([CAUQUENES["1990":"2010"], CAUQUENES["1980":"1980"]])
    record, expected = read_record(frame), frame.sort_index().asfreq("D")
    assert np.isfinite(record.flow).sum() == frame["q_m3s"].count()
    np.testing.assert_array_equal(record.dates, expected.index)
    np.testing.assert_array_equal(record.flow, expected["q_m3s"])
    np.testing.assert_array_equal(record.series["precip_mm"], expected["precip_mm"])


RAIN = FULDA["rain"]
RAIN_DERIVED = {
    "rain_3d": RAIN.rolling(3).sum(),
    "rain_smooth": RAIN.rolling(3).mean(),
    "precip_lag1": RAIN.shift(1),
    "Rain(t+1)": RAIN.shift(-1),
    "rain_normal": RAIN.groupby(RAIN.index.month).transform("mean"),
    "effective_rainfall": (RAIN - FULDA["pet"]).clip(0),
    "RR_indicator": (RAIN > 0) * 4,
    "rain_day": (RAIN > 1) * 1,
}


@pytest.mark.parametrize("name", RAIN_DERIVED)
def test_rain_derived_column_is_not_a_gauge(read_record, name):
    record = read_record(pd.concat([RAIN_DERIVED[name].rename(name), FULDA], axis=1).round(2))
    assert record.precipitation == "rain"
    assert (name in record.inputs) == (name in ("rain_3d", "rain_smooth", "precip_lag1", "rain_normal"))


@pytest.mark.parametrize("step", ["D", "MS"])
def test_gauges_are_averaged_and_their_sums_and_lags_are_not(read_record, step):
    factors = np.random.default_rng(0).lognormal(0, 0.7, (3, len(RAIN))) * [[0.6], [0.8], [1.1]]
    gauges = pd.DataFrame({f"rain_{site}": RAIN * factor for site, factor in zip("abc", factors, strict=True)})
    frame = gauges.assign(q_m3s=FULDA["q_m3s"]).resample(step).sum()
    areal = frame[list(gauges)].mean(axis=1)
    frame = frame.assign(rain_3d=areal.rolling(3).sum(), rain_lag_1=areal.shift(1))
    assert list(read_record(frame.round(1)).gauge_weights) == list(gauges)


def test_init_includes_running_sum_of_rain_but_not_maximum(runoff):
    FULDA.assign(rain_3d=RAIN_DERIVED["rain_3d"], rain_max=2 * RAIN).to_csv("river.csv")
    runoff("init", "river.csv")
    assert "inputs: [rain, temp, pet, rain_3d]" in Path("river.yaml").read_text()


@pytest.mark.parametrize("fill_value", [np.nan, 0])
def test_monthly_totals_among_daily_rain_are_rejected(read_record, fill_value):
    totals = MONTHLY["rain"].reindex(RAIN.index, fill_value=fill_value)
    with pytest.raises(UserError, match=r'line 2: .* in "rain": from 1979-01-01 its values are a month'):
        read_record(FULDA.assign(rain=RAIN.where(RAIN.index.year > 1980, totals)))


@pytest.mark.parametrize("month_count", [3, 6])
def test_monthly_rows_after_daily_rows_are_rejected_with_both_intervals(read_record, month_count):
    with pytest.raises(UserError, match="they are a month apart, and elsewhere a day"):
        read_record(pd.concat([FULDA[FULDA.index < MONTHLY.index[-month_count]], MONTHLY[-month_count:]]))


def insert_constant_run(name, value, length=30):
    frame = FULDA.copy()
    frame.loc[frame.index[550 : 550 + length], name] = value
    return frame


@pytest.mark.parametrize(
    ("name", "sentinel"), [("rain", 99.9), ("rain", 99), ("rain", 888), ("q_m3s", 9998), ("temp", -88.8)]
)
def test_run_matching_sentinel_pattern_is_masked(read_record, name, sentinel):
    record = read_record(insert_constant_run(name, sentinel, 3))
    assert np.isnan(record.series[name]).sum() == 3
    assert f"the missing-value code {sentinel} is read as missing" in record.warnings[0]
    if name != "q_m3s":  # a single such flow is a spike
        assert sentinel in read_record(insert_constant_run(name, sentinel, 1)).series[name]


@pytest.mark.parametrize(("name", "value"), [("rain", 45), ("q_m3s", 283), ("temp", -9.9)])
def test_flatline_gives_warning_and_is_kept(read_record, name, value):
    record = read_record(insert_constant_run(name, value))
    assert f'line 552: "{name}" stays at {value} for 30 observations' in record.warnings[0]
    assert record.series[name][550] == value


def test_flatline_far_outside_range_is_rejected(read_record):
    with pytest.raises(UserError, match=r'line 552: "q_m3s" stays at 2831\.66'):
        read_record(insert_constant_run("q_m3s", 2831.66))
    assert read_record(insert_constant_run("q_m3s", 2831.66), trust="q_m3s").warnings == ()


@pytest.mark.parametrize(("unit", "units_per_mm"), [("MJ/m2", 2.45), ("MJ m-2 d-1", 2.45), ("W/m2", 2.45e6 / 86400)])
def test_pet_as_energy_is_converted_by_the_latent_temperatures(read_record, unit, units_per_mm):
    frame = FULDA.assign(pet=FULDA["pet"] * units_per_mm)
    from_header = read_record(frame.rename(columns={"pet": f"ETo ({unit})"}))
    for record in (from_header, read_record(frame, units={"pet": unit})):
        np.testing.assert_allclose(record.series[record.pet], FULDA["pet"])


@pytest.mark.parametrize("frame", [FULDA, MONTHLY], ids=["daily", "monthly"])
def test_million_cubic_metres_per_day_are_a_rate(read_record, frame):
    keys = {"step": "monthly", "area_km2": AREA_KM2}
    converted = frame.assign(q_m3s=frame["q_m3s"] * 0.0864).rename(columns={"q_m3s": "Q (Mm3/day)"})
    record, expected = read_record(converted, target="Q", **keys), read_record(frame, **keys)
    np.testing.assert_allclose(record.flow, expected.flow * 0.0864)
    np.testing.assert_allclose(record.flow * record.mm_per_unit, expected.flow * expected.mm_per_unit)


@pytest.mark.parametrize(
    ("name", "rain", "keys", "message"),
    [
        ("precip_m", RAIN, {}, r"\(converted from m\) totals .* likely in mm already"),
        ("rain", RAIN, {"units": {"rain": "in"}}, r"\(converted from in\) .* likely in mm already"),
        ("rain", RAIN * 1000, {}, "too high for mm. Determine its unit"),
        ("rain_in", RAIN.where(RAIN.index.year < 1987, RAIN / 25.4), {}, "changes its unit.* Convert those rows"),
    ],
    ids=["header", "key", "no likely unit", "two units"],
)
def test_unit_is_suggested_only_if_plausible(read_record, name, rain, keys, message):
    with pytest.raises(UserError, match=message):
        read_record(FULDA[["q_m3s"]].assign(**{name: rain}), **keys)


def test_declared_unit_allows_heavy_integer_rain(read_record):
    frame = FULDA.assign(rain=(RAIN * 6).round())
    with pytest.raises(UserError, match="tenths of a mm"):
        read_record(frame)
    from_header = read_record(frame.rename(columns={"rain": "rain_mm"}))
    for record in (from_header, read_record(frame, units={"rain": "mm"})):
        assert "which is unusual" in record.warnings[0]


@pytest.mark.parametrize("other", [0, RAIN.shift(), RAIN.rolling(5).mean(), RAIN.rolling(365).sum(), (RAIN > 0) * 1])
def test_inconsistent_gauges_are_rejected_until_named(read_record, other):
    frame = FULDA[["q_m3s"]].assign(rain_2=other, rain_hill=RAIN)
    with pytest.raises(UserError, match=r"both named as rain.*data\.precipitation"):
        read_record(frame)
    assert read_record(frame, precipitation="rain_hill").precipitation == "rain_hill"
