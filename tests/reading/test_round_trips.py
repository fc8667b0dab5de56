"""Every supported format round-trips exactly, and a corrupted file raises only `UserError`."""

import contextlib
import csv
import io
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from runoff_cli.data.summary import DataSummary
from runoff_cli.errors import UserError
from runoff_cli.reading import read_table
from runoff_cli.reading.options import ReadOptions

DAY_FORMATS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%Y/%m/%d",
    "%Y%m%d",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
]
DATE_FORMATS = {
    "h": [f"{day} {time}" for day in DAY_FORMATS[:5] for time in ("%H:%M", "%I:%M:%S %p")]
    + ["%Y%m%d%H", "%Y-%m-%dT%H:%MZ"],
    "D": [*DAY_FORMATS, "%Y-%m-%dT09:00:00+10:00", "%Y-%j", "%d-%b-%y"],
    "MS": [*DAY_FORMATS, "%Y-%m", "%m/%Y", "%Y%m", "%b-%y", "%B %Y", "%YM%m"],
}
FIELD_FORMATS = {
    "h": [{"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}, {"Date": "%Y-%m-%d", "Time": "%H:%M"}],
    "D": [
        {"Year": "%Y", "Mnth": "%m", "Day": "%d"},
        {"YEAR": "%Y", "DOY": "%j"},
        {"Tag": "%d", "Monat": "%m", "Jahr": "%Y"},
    ],
    "MS": [{"year": "%Y", "month": "%m"}, {"Année": "%Y", "Mois": "%b"}],
}
NAMES = ["Débit", "rain_mm", "T°C", "<script>", "=1+1", "[red]", "$x_1$"]


def read_frame(path):
    summary = DataSummary.from_tables([read_table(str(path), ReadOptions())])
    return pd.DataFrame(summary.series, index=summary.dates)


def make_random_table(rng, frequency):
    length = rng.randint(400, 500) if frequency == "h" else rng.randint(40, 90)
    dates = pd.date_range(f"{rng.randint(1960, 2012)}-{rng.randint(1, 12)}-01", periods=length, freq=frequency)
    columns = {}
    for name in rng.sample(NAMES[:3], 1) + rng.sample(NAMES[3:], rng.randint(0, 3)):
        low, high = rng.choice([(0, 5), (-9, 35), (0, 90)])
        low = 0 if name == "rain_mm" else low  # slightly negative rain is read as 0
        columns[name] = [np.nan if rng.random() < 0.1 else round(rng.uniform(low, high), 2) for _ in dates]
    return pd.DataFrame(columns, index=dates.as_unit("s"))


def encode_as_text(table, frequency, rng):
    separator = rng.choice(",;\t| ")
    decimal, missing_text = rng.choice(".,"), rng.choice(["", "NA", "-999", "-9999.00", "n/a", "Eqp"])
    date_columns = rng.choice([{"date": rng.choice(DATE_FORMATS[frequency])}] * 4 + FIELD_FORMATS[frequency])
    rows = [
        [
            *map(date.strftime, date_columns.values()),
            *((missing_text if np.isnan(value) else str(value)).replace(".", decimal) for value in values),
        ]
        for date, *values in table.itertuples()
    ]
    header = [*date_columns, *table]
    preamble = rng.choice(
        [[], [["Station report"], []], [["# exported 2024-01-31"], ["# area: 12.5"]], [["Site", "Ahr"]]]
    )
    if rng.random() < 0.3:
        rows.reverse()
    if rng.random() < 0.3:
        rows.insert(rng.randrange(len(rows)), [])
    if rng.random() < 0.3:
        rows.insert(0, ["-"] * len(date_columns) + ["mm"] * table.shape[1])
    if rng.random() < 0.2:
        header[0] = f"#{header[0]}"
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n", "\r"]))
    writer.writerows([*preamble, header, *rows])
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))


def assert_frames_equal(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_exact=True, check_freq=False, check_index_type=False)


@pytest.mark.parametrize("seed", range(120))
def test_text_round_trip_is_exact(tmp_path, seed):
    rng = random.Random(seed)
    frequency = rng.choice(["h", "D", "D", "MS", "MS"])
    table = make_random_table(rng, frequency)
    (tmp_path / "a.txt").write_bytes(encode_as_text(table, frequency, rng))
    assert_frames_equal(read_frame(tmp_path / "a.txt"), table)


@pytest.mark.parametrize("seed", range(6))
def test_workbook_and_parquet_round_trips_are_exact(tmp_path, seed):
    table = make_random_table(random.Random(seed), ["h", "D", "MS"][seed % 3]).drop(columns="=1+1", errors="ignore") / 7
    table.to_parquet(tmp_path / "a.parquet")
    assert_frames_equal(read_frame(tmp_path / "a.parquet"), table)
    table.round(3).to_excel(tmp_path / "a.xlsx", startrow=seed, startcol=seed % 2)
    assert_frames_equal(read_frame(tmp_path / "a.xlsx"), table.round(3))


@pytest.mark.parametrize("seed", range(24))
def test_wide_table_round_trip_is_exact(tmp_path, seed):
    rng = random.Random(seed)
    by_day = seed % 2 == 0
    series = make_random_table(rng, "D" if by_day else "MS").iloc[:, 0].dropna()
    dates = series.index
    if by_day:
        sheet = series.groupby([dates.year, dates.month, dates.day]).first().unstack().reindex(columns=range(1, 32))
        sheet = sheet.rename_axis(["year", "month"]).add_prefix(rng.choice(["", "D", "day_"]))
    else:
        first_month = rng.randint(1, 12)
        years = [f"{year}/{year + 1}" if first_month > 1 else year for year in dates.year - (dates.month < first_month)]
        sheet = series.groupby([np.array(years), dates.strftime("%b")]).first().unstack().rename_axis("year")
        sheet = sheet.reindex(columns=pd.date_range(f"2000-{first_month}", periods=12, freq="MS").strftime("%b"))
    sheet.assign(Total=sheet.sum(axis=1)).to_csv(
        tmp_path / "a.csv", sep=rng.choice(",;\t"), na_rep=rng.choice(["", "-999"])
    )
    assert read_frame(tmp_path / "a.csv")["value"].dropna().to_dict() == series.to_dict()


@pytest.mark.parametrize("name", ["cauquenes", "fulda", "leaf"])
def test_sample_records_match_pandas(name):
    path = Path(__file__).parents[2] / "data" / f"{name}.csv"
    expected = pd.read_csv(path, index_col=0, parse_dates=True)
    assert_frames_equal(read_frame(path), expected.set_axis(expected.index.as_unit("s").rename(None)))


@pytest.mark.parametrize("seed", range(60))
def test_corrupted_file_raises_user_error_or_yields_sorted_dates(tmp_path, seed):
    rng = random.Random(seed)
    frequency = rng.choice(["D", "MS"])
    data = bytearray(
        encode_as_text(make_random_table(rng, frequency), frequency, rng)[: rng.choice([30, 80, 200, 3000])]
    )
    for _ in range(rng.randint(1, 8)):
        offset = rng.randrange(len(data) + 1)
        data[offset : offset + rng.randint(0, 6)] = bytes(
            rng.choices(b'0123456789,;.-/:"# \t\ne\x00\xe9', k=rng.randint(0, 4))
        )
    (tmp_path / "a.txt").write_bytes(data)
    with contextlib.suppress(UserError):
        table = read_frame(tmp_path / "a.txt")
        assert table.index.is_monotonic_increasing
        assert not np.isinf(table.to_numpy()).any()
