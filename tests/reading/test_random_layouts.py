"""A clean record in a random layout is read with the same values or raises `UserError`, and rain is conserved."""

import csv
import io
import random

import numpy as np
import pandas as pd
import pytest

from runoff_cli.data.catchments import find_catchments, load_record
from runoff_cli.data.forecasts import read_forecasts
from runoff_cli.data.source import DataSource, ForecastOptions
from runoff_cli.errors import UserError
from runoff_cli.reading import read_table
from runoff_cli.reading.options import ReadOptions
from runoff_cli.timeseries.periods import infer_forecast_periods
from runoff_cli.timeseries.resampling import Spacing
from tests.reading.test_round_trips import DATE_FORMATS, FIELD_FORMATS

RAIN, TEMPERATURE, FLOW = "rain_mm", "tmean_c", "q_m3s"
STEPS = {"h": "hourly", "D": "daily", "MS": "monthly"}
TIME_FORMATS = ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%Y/%m/%d %I:%M:%S %p", "%Y-%m-%dT%H:%MZ"]
SITES = ["#3", "#12", "%x", "!a", "1-12", "11-2", "007", "1990", "Rhône", "Río Ñuble", "St. Mary's", "A;B", "NA", "T"]
COMMENTS = [
    "# exported 2024-01-31",
    "# gauge moved 1985-03-02, datum 12.5",
    '% a 5" gauge; read at 09:00',
    "// 3 values, 2 estimated",
    "! provisional",
    "#",
]
TITLES = [["Station report"], ["Période", "1979-01-01", "2020-12-31"], ["Elevation", "312"], []]
MISSING_CODES = ["", "NA", "-999", "-9999.00", "#N/A", "---", "Eqp"]


def make_clean_frame(rng, dates):
    """Return plausible rain, temperature and flow for periods that start at the evenly spaced `dates`."""
    generator, count = np.random.default_rng(rng.getrandbits(32)), len(dates)
    days = (dates[1] - dates[0]) / pd.Timedelta(days=1)
    rain = generator.gamma(0.8, 12 * days**0.6, count) * (generator.random(count) < (1 if days > 1 else 0.45))
    flow = generator.uniform(3, 9, count) * rng.choice([0.1, 1, 10])
    return pd.DataFrame({RAIN: rain, TEMPERATURE: generator.normal(6, 4, count), FLOW: flow}, dates).round(2)


def remove_values(rng, frame):
    """Return `frame` with up to three gaps in its interior, each in one column or in all."""
    frame = frame.copy()
    for _ in range(rng.randint(0, 3)):
        start = rng.randrange(2, len(frame) - 6)
        frame.iloc[start : start + rng.randint(1, 4), rng.choice([0, 1, 2, slice(None)])] = np.nan
    return frame


def aggregate_frame(frame, frequency):
    steps = frame.resample(frequency)
    means = steps.mean()
    return means.assign(**{RAIN: means[RAIN] * steps.size()}) if RAIN in frame else means


def format_cells(rng, frame, date_formats):
    """Return the columns of `frame` as text, with its index as dates, and with random flags and missing codes."""
    decimal, missing_code, flag = rng.choice("..,"), rng.choice(MISSING_CODES), rng.choice(["E", " e", "*", " (P)"])
    flag_style, zero_word = rng.choice(["none", "suffix", "column"]), rng.choice([None, None, "T", "tr"])

    def format_value(value, name):
        if np.isnan(value):
            return missing_code.replace(".", decimal)
        if zero_word and name == RAIN and value == 0 and rng.random() < 0.2:
            return zero_word
        return f"{value:.10g}".replace(".", decimal) + flag * (flag_style == "suffix" and rng.random() < 0.1)

    columns = {name: frame.index.strftime(date_format).tolist() for name, date_format in date_formats.items()}
    for name in frame:
        if frame[name].dtype != float:
            label = {name: frame[name].tolist()}
            columns = rng.choice([label | columns, columns | label])
            continue
        columns[name] = [format_value(value, name) for value in frame[name]]
        if flag_style == "column":
            columns[f"{name}_flag"] = rng.choices(["A", "E", "P", ""], k=len(frame))
    return columns


def write_frame(rng, path, frame, date_formats):
    """Write `frame` as text with a random dialect, row order, titles, comments and repeated headers."""
    if rng.random() < 0.5:
        frame = frame.dropna(how="all", subset=frame.select_dtypes(float).columns)
    if rng.random() < 0.5:
        frame = frame.sort_index(ascending=rng.random() < 0.5, kind="stable")
    columns, text = format_cells(rng, frame, date_formats), io.StringIO()
    header, rows = list(columns), list(zip(*columns.values(), strict=True))
    for _ in range(rng.randint(0, 3)):
        rows.insert(rng.randint(0, len(rows)), rng.choice([*COMMENTS, [], header]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=rng.choice(",,;\t| "), quoting=quoting, lineterminator="\n")
    for row in [*rng.sample(COMMENTS + TITLES, rng.randint(0, 3)), header, *rows]:
        if isinstance(row, str):
            text.write(f"{row}\n")
        else:
            writer.writerow(row)
    path.write_text(text.getvalue(), rng.choice(["utf-8", "utf-8-sig", "cp1252"]), newline=rng.choice(["\n", "\r\n"]))


def choose_date_formats(rng, frequency):
    return rng.choice([{"date": rng.choice(DATE_FORMATS[frequency])}] * 4 + FIELD_FORMATS[frequency])


def choose_start(rng):
    return pd.Timestamp(rng.randint(1960, 2012), rng.randint(1, 12), 1)


def load_records(path, **keys):
    source = DataSource(path=str(path), target=FLOW, **keys)
    return {catchment.name: load_record(catchment) for catchment in find_catchments(source)}


def assert_same_values(record, expected):
    actual = pd.DataFrame({name: record.series[name] for name in expected}, record.dates).dropna(how="all")
    options = {"check_freq": False, "check_index_type": False, "check_names": False, "rtol": 1e-7}
    pd.testing.assert_frame_equal(actual, expected.dropna(how="all"), **options)


def check_sites(rng, path):
    """Check one to three sites, with a column or a row per variable."""
    frequency = rng.choice(["h", "D", "D", "MS"])
    dates = pd.date_range(choose_start(rng), periods=320 if frequency == "h" else 60, freq=frequency)
    sites = rng.sample(SITES, rng.randint(1, 3))
    expected = {site: remove_values(rng, make_clean_frame(rng, dates[rng.choice([0, 0, 9]) :])) for site in sites}
    frame = pd.concat(values.assign(station=site) for site, values in expected.items())
    if rng.random() < 0.2:
        frame = frame.melt("station", ignore_index=False)[["station", "variable", "value"]]
    write_frame(rng, path, frame, choose_date_formats(rng, frequency))
    records = load_records(path, site_column="station")
    assert sorted(records) == sorted(sites)
    for site, record in records.items():
        assert_same_values(record, expected[site])


def check_single_site(rng, path):
    """Check a file without a site column."""
    frequency = rng.choice(["h", "D", "D", "MS"])
    dates = pd.date_range(choose_start(rng), periods=320 if frequency == "h" else 60, freq=frequency)
    expected = remove_values(rng, make_clean_frame(rng, dates))
    write_frame(rng, path, expected[rng.sample(list(expected), 3)], choose_date_formats(rng, frequency))
    assert_same_values(load_records(path)[path.stem], expected)


def split_into_periods(frame, split_time, intervals, is_stamped_at_end):
    """Aggregate `frame` to `intervals[0]` before `split_time`, and to `intervals[1]` from then on."""
    parts = zip((frame[frame.index < split_time], frame[frame.index >= split_time]), intervals, strict=True)
    return pd.concat(
        aggregate_frame(part, interval).shift(int(is_stamped_at_end), interval) for part, interval in parts
    )


def check_aggregation(rng, path):
    """Check the totals and means of a record whose interval is finer than its step, and may change."""
    frequency, intervals, step_count = rng.choice(
        [("h", ["10min", "30min", "h"], 48), ("D", ["h", "3h", "6h", "12h", "D"], 20), ("MS", ["12h", "D"], 8)]
    )
    start = choose_start(rng).replace(day=1 if frequency == "MS" else rng.randint(1, 28))
    steps = pd.date_range(start, periods=step_count + 1, freq=frequency)
    clean = make_clean_frame(rng, pd.date_range(steps[0], steps[-1], freq=intervals[0], inclusive="left"))
    split_time, is_stamped_at_end = steps[rng.randint(step_count // 3, 2 * step_count // 3)], rng.random() < 0.3
    fine, coarse = sorted(rng.sample(intervals, 2), key=intervals.index)
    mixed_intervals = rng.choice([(fine, coarse), (coarse, fine)])
    mixed_names = rng.choice([[], [], [FLOW], [FLOW], [FLOW, TEMPERATURE], list(clean)])
    if rng.random() < 0.4 and coarse != frequency:  # a short run of whole steps is indistinguishable from gaps
        gap_index = rng.randrange(1, step_count - 1)
        clean.loc[(clean.index >= steps[gap_index]) & (clean.index < steps[gap_index + 1])] = np.nan
    columns = [
        split_into_periods(
            clean[[name]], split_time, mixed_intervals if name in mixed_names else (fine, fine), is_stamped_at_end
        )
        for name in clean
    ]
    write_frame(rng, path, pd.concat(columns, axis=1, sort=True), {"date": rng.choice(TIME_FORMATS)})
    record = load_records(path, step=STEPS[frequency], timestamps="end" if is_stamped_at_end else "start")[path.stem]
    assert_same_values(record, aggregate_frame(clean, frequency))
    assert np.nansum(record.series[RAIN]) == pytest.approx(clean[RAIN].sum())


def check_forecasts(rng, path):
    """Check an archive of daily forecasts whose interval may grow with the lead, and whose rain may be accumulated."""
    history = make_clean_frame(rng, pd.date_range(choose_start(rng), periods=60))
    history.rename_axis("date").to_csv(path)
    record, horizon = load_records(path)[path.stem], rng.randint(6, 7)
    is_accumulated = rng.random() < 0.3
    is_stamped_at_end = is_accumulated or rng.random() < 0.3
    intervals = sorted(rng.choices([1, 3, 6, 12, 24], k=2))
    issue_dates, members = history.index[20 : 20 + rng.randint(1, 3)], range(rng.randint(1, 3))
    parts, expected = [], []
    for issue_date in issue_dates:
        hours = pd.date_range(issue_date + pd.Timedelta(days=1), periods=24 * horizon, freq="h")
        for member in members:
            clean = make_clean_frame(rng, hours)[[RAIN, TEMPERATURE]]
            if not is_accumulated and rng.random() < 0.2:
                clean.loc[f"{rng.choice(hours[24:72]):%Y-%m-%d}"] = np.nan
            part = split_into_periods(clean, hours[48], [f"{count}h" for count in intervals], is_stamped_at_end)
            part[RAIN] = part[RAIN].cumsum() if is_accumulated else part[RAIN]
            parts.append(part.assign(issued=f"{issue_date:%Y-%m-%d}", member=member))
            expected.append(aggregate_frame(clean, "D"))
    write_frame(rng, path, pd.concat(parts), {"date": rng.choice(TIME_FORMATS)})
    table = read_table(str(path), ReadOptions(), default_step=record.file_step, is_forecast=True)
    options = ForecastOptions(accumulated=is_accumulated or None, timestamps="end" if is_stamped_at_end else None)
    forecasts, _ = read_forecasts(table, record, horizon, options)
    np.testing.assert_array_equal(forecasts.issued, issue_dates)
    for name in (RAIN, TEMPERATURE):
        values = np.reshape([frame[name] for frame in expected], (len(issue_dates), len(members), horizon))
        np.testing.assert_allclose(forecasts.values[name], values, atol=1e-6)


@pytest.mark.parametrize(
    ("check_case", "min_read_fraction"),
    [(check_single_site, 0.9), (check_sites, 0.9), (check_aggregation, 0.65), (check_forecasts, 0.9)],
)
def test_random_file_has_same_values_or_raises_user_error(tmp_path, check_case, min_read_fraction):
    seeds, errors = range(30), {}
    for seed in seeds:
        try:
            check_case(random.Random(seed), tmp_path / f"seed_{seed}.csv")
        except UserError as error:
            errors[seed] = str(error)
        except Exception as error:
            error.add_note(f"seed: {seed}")
            raise
    assert 1 - len(errors) / len(seeds) >= min_read_fraction, errors


@pytest.mark.parametrize(("name", "word"), [("station", "T"), ("snow_cm", "T"), (FLOW, "dry")])
def test_trace_in_another_column_does_not_fill_missing_rain(tmp_path, name, word):
    frame = pd.DataFrame({RAIN: [1, np.nan, 3, 4, 5], name: word if name == "station" else [1.5, word, 2, 3, 4]})
    frame.set_axis(pd.date_range("2020-01-01", periods=5, name="date")).to_csv(tmp_path / "a.csv")
    np.testing.assert_array_equal(read_table(str(tmp_path / "a.csv"), ReadOptions()).series[RAIN], frame[RAIN])


def test_rows_before_a_repeated_header_are_read_below_a_dated_title(tmp_path):
    rows = [f"2020-01-0{day},{day}\n" for day in range(1, 10)]
    header = f"date,{RAIN}\n"
    (tmp_path / "a.csv").write_text("".join(["2020-02-01,export\n", header, *rows[:2], header, *rows[2:]]))
    assert read_table(str(tmp_path / "a.csv"), ReadOptions()).series[RAIN].tolist() == list(range(1, 10))


def test_daily_flow_in_an_hourly_file_stamped_at_end_belongs_to_the_previous_day(tmp_path):
    frame = make_clean_frame(
        random.Random(0), pd.date_range("2020-01-01 01:00", periods=24 * 20, freq="h", name="date")
    )
    frame[FLOW] = frame[FLOW].at_time("09:00")
    frame.to_csv(tmp_path / "a.csv")
    record = load_records(tmp_path / "a.csv", timestamps="end")["a"]
    assert pd.Series(record.flow, record.dates)["2020-01-04"] == frame[FLOW]["2020-01-05 09:00"]


@pytest.mark.parametrize(
    ("hours", "expected"), [([0, 6, 12, 18, 48, 72, 96], [6] * 4), ([0, 12, 48, 72, 96], [12] * 2)]
)
def test_forecast_row_before_a_gap_keeps_its_interval(hours, expected):
    timestamps = np.datetime64("2020-01-01", "s") + np.array(hours, "timedelta64[h]")
    indices = np.zeros(len(hours), int)
    _, seconds = infer_forecast_periods(timestamps, indices, Spacing("daily"), is_stamped_at_end=False)
    assert (seconds / 3600).tolist() == [*expected, 24, 24, 24]


@pytest.mark.parametrize("template", ["{} {} {} {}\n", "{:10} {:>8} {:>8}  {}\n"])
def test_empty_cell_before_a_trailing_label_does_not_shift_spaced_columns(tmp_path, template):
    rows = [(f"2020-01-0{day}", "" if day == 3 else 5**day, day + 0.5, "Ahr") for day in range(1, 7)]
    lines = [template.format(*row) for row in [("date", RAIN, FLOW, "station"), *rows]]
    (tmp_path / "a.txt").write_text("".join(lines))
    series = read_table(str(tmp_path / "a.txt"), ReadOptions()).series
    np.testing.assert_array_equal([series[RAIN][2], series[FLOW][2]], [np.nan, 3.5])
