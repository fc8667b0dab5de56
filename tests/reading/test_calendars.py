"""Date systems, calendars, date parts, and the midnight that ends a day."""

from io import StringIO
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from runoff_cli.errors import UserError
from runoff_cli.reading import read_table
from runoff_cli.reading.options import ReadOptions

HOURS = pd.date_range("2021-03-01 01:00", periods=72, freq="h")
DAYS = pd.date_range("2021-01-01", periods=70)


@pytest.fixture
def read_timestamps(tmp_path):
    def read_timestamps(header, rows, **options):
        path = tmp_path / "data.csv"
        path.write_text(f"{header},q\n" + "".join(f"{row},{i + 0.5}\n" for i, row in enumerate(rows)))
        return pd.DatetimeIndex(read_table(str(path), ReadOptions(**options)).timestamps).tolist()

    return read_timestamps


def format_closing_midnights(times, template):
    return [template.format(day=time - pd.Timedelta("1s"), time=time) for time in times]


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("date,time", "{day:%F},{time:%H:%M}"),
        ("time", "{day:%F}T{time:%H:%M}"),
        ("time", "{day:%d %b %Y} {time:%I:%M %p}"),
        ("year,month,day,hour", "{day:%Y,%m,%d},{time:%H}"),
    ],
)
@pytest.mark.parametrize(
    "times",
    [
        HOURS,
        HOURS[::-1],
        HOURS[:24],
        HOURS[5::6],
        HOURS[11::12],
        HOURS.repeat(2),
        HOURS.delete([22, 30]),
        HOURS.append(HOURS + pd.Timedelta(days=3)).delete(slice(24, 47)),
    ],
    ids=["hourly", "descending", "one_day", "six_hourly", "twelve_hourly", "repeated", "gaps", "isolated_midnight"],
)
def test_midnight_after_the_other_times_of_its_date_ends_the_day(read_timestamps, header, template, times):
    assert read_timestamps(header, format_closing_midnights(times, template)) == times.tolist()


@pytest.mark.parametrize(
    "times",
    [
        HOURS,
        HOURS[::-1],
        HOURS[11::12][::-1],
        HOURS[np.random.default_rng(0).permutation(len(HOURS))],
        HOURS.delete(slice(24, 47)),
        pd.DatetimeIndex(sorted(HOURS, key=lambda time: f"{time:%F} {time.hour % 12 or 12}:{time:%p}")),
        HOURS[23:].append(HOURS[47:]).append(HOURS[47:]),
    ],
    ids=["ascending", "descending", "twelve_hourly", "shuffled", "gap", "sorted_as_text", "overlapping_forecasts"],
)
def test_midnight_with_its_calendar_date_is_not_moved(read_timestamps, times):
    assert read_timestamps("time", times) == times.tolist()


def test_date_that_changes_in_the_morning_is_an_error(read_timestamps):
    rows = [f"{time - pd.Timedelta(hours=9):%F} {time:%H:%M}" for time in HOURS[8:]]
    with pytest.raises(UserError, match="line 17: the time passes midnight, but the date does not change"):
        read_timestamps("time", rows)
    assert read_timestamps("time", sorted(rows)) == pd.to_datetime(sorted(rows)).tolist()


@pytest.mark.parametrize(("epoch", "first_serial"), [(CALENDAR_MAC_1904, 27394), (CALENDAR_WINDOWS_1900, 28856)])
@pytest.mark.parametrize("number_format", ["General", "yyyy-mm-dd"])
def test_serial_dates_follow_the_date_system_of_the_workbook(tmp_path, epoch, first_serial, number_format):
    workbook = openpyxl.Workbook()
    workbook.epoch = epoch
    workbook.active.append(["date", "flow"])
    for i in range(10):
        workbook.active.append([first_serial + i, i + 0.5])
        workbook.active.cell(i + 2, 1).number_format = number_format
    workbook.save(tmp_path / "data.xlsx")
    timestamps = read_table(str(tmp_path / "data.xlsx"), ReadOptions()).timestamps
    np.testing.assert_array_equal(timestamps, pd.date_range("1979-01-01", periods=10))


@pytest.mark.parametrize("header", ["Y\u0131l,Ay,Gün", "Rok,Miesiąc,Dzień", "Год,Месяц,День", "年,月,日"])
def test_date_parts_are_found_by_name(read_timestamps, header):
    assert read_timestamps(header, DAYS.strftime("%Y,%m,%d")) == DAYS.tolist()


def test_date_column_lists_parts_with_unknown_names(runoff):
    Path("data.csv").write_text("Päivä,Kuukausi,Vuosi,q\n" + "".join(f"{d:%d,%m,%Y},{d.day}.5\n" for d in DAYS))
    assert "--date-column" in runoff("check", "data.csv", status=2).stderr
    output = runoff("check", "data.csv", "--csv", "--date-column", "Vuosi, Kuukausi, Päivä").stdout
    assert pd.read_csv(StringIO(output), index_col=0).q.to_dict() == {f"{d:%F}": d.day + 0.5 for d in DAYS}


def test_date_column_lists_the_hour(read_timestamps):
    rows = HOURS.strftime("%Y,%m,%d,%H")
    assert read_timestamps("vuosi,kk,pv,tunti", rows, date_column="vuosi,kk,pv,tunti") == HOURS.tolist()


@pytest.mark.parametrize(
    ("header", "template", "year", "calendar"),
    [
        ("date", "{year}/{month:02}/{day:02}", 1400, "Solar Hijri"),
        ("date", "{year}{month:02}{day:02}", 1385, "Solar Hijri"),
        ("year,month,day", "{year},{month},{day}", 1399, "Solar Hijri"),
        ("date", "{day}/{month}/{year}", 2564, "Buddhist"),
        ("year,month,day", "{year},{month},{day}", 2564, "Buddhist"),
        ("date", "{year}-{month:02}-{day:02}", 2069, "360-day"),
        ("date", "{year}-{month:02}-{day:02} 12:00:00", 2068, "360-day"),
        ("date", "{day:02}.{month:02}.{year}", 2069, "360-day"),
        ("date", "{year}{month:02}{day:02}", 2069, "360-day"),
        ("year,month,day", "{year},{month},{day}", 2069, "360-day"),
    ],
)
def test_error_names_the_calendar(read_timestamps, header, template, year, calendar):
    rows = [template.format(year=year, month=month, day=day) for month in (1, 2, 3) for day in range(1, 31)]
    with pytest.raises(UserError, match=calendar):
        read_timestamps(header, rows)


@pytest.mark.parametrize("first_second", [946684800, 1609459200, 1701010800])
@pytest.mark.parametrize(("interval", "factor"), [(3600, 1), (86400, 1), (86400, 1000)])
def test_error_names_unix_times(read_timestamps, first_second, interval, factor):
    with pytest.raises(UserError, match="Unix times"):
        read_timestamps("timestamp", [(first_second + i * interval) * factor for i in range(48)])


def test_one_30_february_is_not_another_calendar(read_timestamps):
    with pytest.raises(UserError, match='"2021-02-30" is not a date'):
        read_timestamps("date", [*DAYS[:59].strftime("%F"), "2021-02-30", *DAYS[59:].strftime("%F")])


def test_compact_hours_are_not_unix_times(read_timestamps):
    assert read_timestamps("date", [*HOURS.strftime("%Y%m%d%H"), "Total"]) == HOURS.tolist()
