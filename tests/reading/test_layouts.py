"""Small files in the layouts that agencies, loggers and spreadsheets write."""

import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import pytest

from runoff_cli.data.summary import DataSummary
from runoff_cli.errors import UserError
from runoff_cli.reading import limits, read_table
from runoff_cli.reading.options import ReadOptions

NAN = np.nan
MONTHS = "Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec"
WATER_MONTHS = "Oct,Nov,Dec,Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep"


@pytest.fixture
def read_frame(tmp_path):
    def read_frame(content, site=None, **options):
        path = tmp_path / "data.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        summary = DataSummary.from_tables([read_table(str(path), ReadOptions(**options)).select_site(site)])
        return pd.DataFrame(summary.series, index=summary.dates)

    return read_frame


def join_numbers(count, first=1, separator=","):
    return separator.join(str(first + i) for i in range(count))


# File content and expected column names. The first column has 1.5, 2.5 and 3.5 for 13 to 15 January 1990.
LAYOUTS = {
    "comments above a header with a date format for a name": (
        "# Title: station file\n# Area (km²): 159300.0\n#\n# Data lines: 3\n# DATA\nYYYY-MM-DD;hh:mm; Value\n"
        "1990-01-13;--:--;   1.500\n1990-01-14;--:--;   2.500\n1990-01-15;--:--;   3.500\n",
        ["Value"],
    ),
    "rows of metadata and no header": (
        "file,timestamp,2024-03-01T10:00:00\ndatabase,id,public\nstation,id,39001\nstation,name,Thames\n"
        "dataType,name,Gauged Daily Flow\ndata,first,1990-01-13\ndata,last,1990-01-15\n"
        "1990-01-13,1.5\n1990-01-14,2.5,E\n1990-01-15,3.5\n",
        ["column_2"],
    ),
    "a commented header, padded cells, compact dates": (
        "SOURCE: an institute\n\n# STN  LON  LAT\n# 260  5.18  52.1\n# Q : flow, daily\n"
        "# STN,YYYYMMDD,    Q\n\n"
        "  260,19900113,  1.5\n  260,19900114,  2.5\n  260,19900115,  3.5\n",
        ["Q"],
    ),
    "an end-of-row mark": (
        "STATIONS_ID;MESS_DATUM;RSK;eor\n  433;19900113;  1.5;eor\n  433;19900114;  2.5;eor\n"
        "  433;19900115;  3.5;eor\n\x1a",
        ["RSK"],
    ),
    "a French date format as the name": (
        "NUM_POSTE;NOM_USUEL;LAT;LON;AAAAMMJJ;RR\n01014002;ARBENT;46.27;5.66;19900113;1.5\n"
        "01014002;ARBENT;46.27;5.66;19900114;2.5\n01014002;ARBENT;46.27;5.66;19900115;3.5\n",
        ["RR"],
    ),
    "a logger's four header rows": (
        '"TOA5","site","CR1000"\n"TIMESTAMP","RECORD","Rain_Tot"\n"TS","RN","mm"\n"","","Tot"\n'
        '"1990-01-13 00:00:00",0,1.5\n"1990-01-14 00:00:00",1,2.5\n"1990-01-15 00:00:00",2,3.5\n',
        ["Rain_Tot"],
    ),
    "a table of coordinates above the table": (
        "latitude,longitude,elevation,timezone\n52.5,13.4,38.0,GMT\n\ntime,rain_sum (mm)\n"
        "1990-01-13,1.5\n1990-01-14,2.5\n1990-01-15,3.5\n",
        ["rain_sum (mm)"],
    ),
    "the time before the date": (
        "Time,Q\n09:00:00 13/01/1990,1.5\n09:00:00 14/01/1990,2.5\n09:00:00 15/01/1990,3.5\n",
        ["Q"],
    ),
    "from, to and a day, with notes beside the table": (
        "Från;Till;Dygn;Nederbörd;Kvalitet;;Tidsutsnitt:\n"
        "1990-01-13 06:00:01;1990-01-14 06:00:00;1990-01-13;1.5;G;;Text\n"
        "1990-01-14 06:00:01;1990-01-15 06:00:00;1990-01-14;2.5;G\n"
        "1990-01-15 06:00:01;1990-01-16 06:00:00;1990-01-15;3.5;Y\n",
        ["Nederbörd"],
    ),
    "key-value lines, then date, time and decimal commas": (
        "Messstelle:   ;Wien\nHZB-Nummer:   ;207068\n"
        "Exportzeitraum: ;13.01.1990 00:00 bis 15.01.1990\nWerte:\n"
        "13.01.1990 00:00:00;   1,5  \n14.01.1990 00:00:00;   2,5  \n15.01.1990 00:00:00;   3,5  \n",
        ["column_2"],
    ),
    "separate date and time under one name": (
        "date q\n1990-01-13 09:00 1.5\n1990-01-14 09:00 2.5\n1990-01-15 09:00 3.5\n",
        ["q"],
    ),
    "row labels without a name": ('"date" "q"\n"1" 1990-01-13 1.5\n"2" 1990-01-14 2.5\n"3" 1990-01-15 3.5\n', ["q"]),
    "a DataFrame index": (",date,q\n0,1990-01-13,1.5\n1,1990-01-14,2.5\n2,1990-01-15,3.5\n", ["q"]),
    "dates without a name": (",q\n1990-01-13,1.5\n1990-01-14,2.5\n1990-01-15,3.5\n", ["q"]),
    "a gauge number for a name": ("date,01022500\n1990-01-13,1.5\n1990-01-14,2.5\n1990-01-15,3.5\n", ["01022500"]),
    "a title that is a date": ("2024-05-01,\n\ndate,q\n1990-01-13,1.5\n1990-01-14,2.5\n1990-01-15,3.5\n", ["q"]),
    "a date in the metadata": (
        "Station,Fulda\nDate,2024-05-01\nTime step,daily\nTM,q\n1990-01-13,1.5\n1990-01-14,2.5\n1990-01-15,3.5\n",
        ["q"],
    ),
    "coordinates under the header": (
        "date,q\nlat,50.1\nlon,9.2\n1990-01-13,1.5\n1990-01-14,2.5\n1990-01-15,3.5\nTotal,7.5\nSource: an agency\n",
        ["q"],
    ),
    "a header on every page": (
        "date,q\n1990-01-13,1.5\n\ndate,q\n1990-01-14,2.5\n#1990-01-14,9.5\n1990-01-15,3.5\n",
        ["q"],
    ),
    "a name of two lines": ('Date,"Flow\n(m3/s)"\n1990-01-13,1.5\n1990-01-14,2.5\n1990-01-15,3.5\n', ["Flow (m3/s)"]),
    "merged cells over the names": (
        "Date,Flow,\n,mean,peak\n1990-01-13,1.5,2\n1990-01-14,2.5,3\n1990-01-15,3.5,4\n",
        ["Flow mean", "Flow peak"],
    ),
    "a Markdown table": (
        "| date | q |\n|---|---|\n| 1990-01-13 | 1.5 |\n| 1990-01-14 | 2.5 |\n| 1990-01-15 | 3.5 |\n",
        ["q"],
    ),
    "units in brackets, separated by spaces": (
        "Date      Day Rain\n(yyyymmdd) () (mm)\n19900113  13  1.5\n19900114  14  2.5\n19900115  15  3.5\n",
        ["Rain"],
    ),
    "spaces in names, wider gaps between columns": (
        "Date         Mean flow\n1990-01-13   1.5\n1990-01-14   2.5\n1990-01-15   3.5\n",
        ["Mean flow"],
    ),
    "a unit after its name": ("date Q (m3/s)\n1990-01-13 1.5\n1990-01-14 2.5\n1990-01-15 3.5\n", ["Q (m3/s)"]),
    "date fields without a header, day first": ("13 1 1990 1.5\n14 1 1990 2.5\n15 1 1990 3.5\n", ["column_4"]),
    "year and day of year without a header": ("1990 13 1.5\n1990 14 2.5\n1990 15 3.5\n", ["column_3"]),
    "date fields named by letters, and rain named mm": (
        "YYYY;MM;DD;mm\n1990;1;13;1.5\n1990;1;14;2.5\n1990;1;15;3.5\n",
        ["mm"],
    ),
    "date fields in Spanish, the year written once": (
        "Año;Mes;Día;Caudal\n1990;enero;13;1,5\n;;14;2,5\n;;15;3,5\n",
        ["Caudal"],
    ),
    "a date and its fields": (
        "Date,Year,Month,Day,DOY,q\n1990-01-13,1990,1,13,13,1.5\n1990-01-14,1990,1,14,14,2.5\n"
        "1990-01-15,1990,1,15,15,3.5\n",
        ["q"],
    ),
    "daily values labelled 24:00": (
        "date,q\n1990-01-13 24:00,1.5\n1990-01-14 24:00,2.5\n1990-01-15 24:00,3.5\n",
        ["q"],
    ),
    "offsets that change": (
        "date,q\n1990-01-13T00:00+10:00,1.5\n1990-01-14T00:00+11:00,2.5\n1990-01-15T23:30-08:00,3.5\n",
        ["q"],
    ),
    "a row for each variable": (
        "date,element,value\n1990-01-13,PRCP,1.5\n1990-01-13,TMAX,9\n1990-01-14,PRCP,2.5\n"
        "1990-01-14,TMAX,8\n1990-01-15,PRCP,3.5\n",
        ["PRCP", "TMAX"],
    ),
    "flags on the numbers": ("date,q\n1990-01-13,1.5E\n1990-01-14,2.5*\n1990-01-15,3.5\n", ["q"]),
    "duplicate rows": ("date,q\n1990-01-13,1.5\n1990-01-14,\n1990-01-14,2.5\n1990-01-15,3.5\n1990-01-15,3.5\n", ["q"]),
    "a note with semicolons": ("date,q,note\n1990-01-13,1.5,a;b\n1990-01-14,2.5,a;b\n1990-01-15,3.5,c;d\n", ["q"]),
    "an unbalanced quote in a comment": (
        '# a 6" gauge,"old\ndate,q\n1990-01-13,1.5\n1990-01-14,2.5\n1990-01-15,3.5\n',
        ["q"],
    ),
    "lists of flags in quotes": (
        '"STATION","DATE","PRCP","PRCP_ATTRIBUTES"\n"US1","1990-01-13","1.5",",,7,0700"\n'
        '"US1","1990-01-14","2.5",",,7,0700"\n"US1","1990-01-15","3.5",",,7,0700"\n',
        ["PRCP"],
    ),
    "units under some names only, and a remark on some rows": (
        "Lerwick\nEstimated data is marked with a *\n yyyy mm dd  rain  sun\n              mm\n"
        " 1990  1 13   1.5  ---\n 1990  1 14  2.5*  3.0\n 1990  1 15   3.5  4.0#  Provisional\n",
        ["rain", "sun"],
    ),
    "one site in several variants": (
        "site,date,q\nAhr,1990-01-13,1.5\nAHR,1990-01-14,2.5\nAhr.,1990-01-15,3.5\n",
        ["q"],
    ),
    "serial numbers": ("Date;q\n32886;1,5\n32887;2,5\n32888;3,5\n", ["q"]),
    "six digits": ("date,q\n900113,1.5\n900114,2.5\n900115,3.5\n", ["q"]),
    "weekdays": (
        'date,q\n"Saturday, January 13, 1990",1.5\n"Sunday, January 14, 1990",2.5\n"Monday, January 15, 1990",3.5\n',
        ["q"],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_yields_expected_columns_and_values(read_frame, layout):
    content, names = LAYOUTS[layout]
    table = read_frame(content)
    assert list(table) == names
    assert table[names[0]].to_dict() == dict(zip(pd.date_range("1990-01-13", periods=3), [1.5, 2.5, 3.5], strict=True))


INVALID_FILES = {
    "": "empty",
    "date,q\n": "no rows of data",
    "p,q\n1.5,2.5\n2.5,3.5\n": "no column holds dates",
    "<!DOCTYPE html><html>": "HTML",
    "date,q\n01/02/1990,1\n01/03/1990,2\n01/04/1990,3\n": r"line 2.*ambiguous.*date_order",
    "date,q\n1990-01-01,1\n1990-02-30,2\n1990-01-03,3\n1990-01-04,3\n": r'line 3: "1990-02-30" is not a date',
    "date,q\n1990-01-01,1\n1990-01-02,2\n1990-01-03,3\n199O-01-04,3\n": r"line 5.*not a date",
    "date,q\n1990-01-01,1\n,2\n1990-01-03,3\n1990-01-04,3\n": r"line 3.*no date",
    "date,q\n1990-01-01,1\n1990-01-02,2\n1990-01-02,3\n": r"line 4: duplicate date 1990-01-02.*line 3",
    'date,q\n1990-01-01,"1,234"\n1990-01-02,987\n': r"line 2.*ambiguous.*decimal",
    "date;q\n1990-01-01;1.234\n1990-01-02;987\n": r"line 2.*ambiguous.*decimal",
    "date,q\n1990-01-01,1,5\n1990-01-02,2,5\n": r"line 2.*decimal mark",
    'date,q,n\n1990-01-01,1,"a\n1990-01-02,2,b\n1990-01-03,3,c\n': r"line 2.*quote",
    "date p q\n1990-01-01 1.5 2\n1990-01-02 12.25 3\n1990-01-03 4.125\n1990-01-04 1 2\n": (r"line 4.*which is empty"),
    "date mean flow rain\n1990-01-01 1 2\n1990-01-02 1 3\n": r"line 1: 4 names for 3 columns",
    "date,q\n1990-01-01,1\n1990-01-08,2\n1990-01-15,3\n": "7 days apart",
    f"year,{WATER_MONTHS}\n1990,{join_numbers(12)}\n1991,{join_numbers(12)}\n": "year_label",
    "site,date,q\nA,1990-01-01,1\nA,1990-01-02,2\nB,1990-01-01,3\nB,1990-01-02,4\n": r"2 sites.*--site.*A, B",
    "time,q\n1990-01-01 00:00,1\n1990-01-01 01:00,1\n1990-01-01 02:00,1\n2290-01-01 00:00,1\n": ("mistyped year"),
}


@pytest.mark.parametrize(("content", "cause"), INVALID_FILES.items())
def test_invalid_file_error_names_cause(read_frame, content, cause):
    with pytest.raises(UserError, match=cause):
        read_frame(content)


def test_options_resolve_ambiguities(read_frame):
    dates = "date,q\n01/02/1990,1\n01/03/1990,2\n01/04/1990,3\n"
    assert read_frame(dates, date_order="dmy").index[-1] == pd.Timestamp("1990-04-01")
    assert read_frame(dates, date_order="mdy").index[-1] == pd.Timestamp("1990-01-04")
    grouped = 'date,q\n1990-01-01,"1,234"\n1990-01-02,987\n'
    assert read_frame(grouped, decimal=".").q.tolist() == [1234, 987]
    assert read_frame(grouped, decimal=",").q.tolist() == [1.234, 987]
    assert list(read_frame("date,Сток\n1990-01-01,1\n1990-01-02,2\n".encode("cp1251"), encoding="cp1251")) == ["Сток"]
    two_dates = "from,to,q\n1990-01-01,1990-01-02,1\n1990-01-02,1990-01-03,2\n"
    assert read_frame(two_dates, date_column="to").index[0] == pd.Timestamp("1990-01-02")


def test_first_of_month_dates_are_monthly_in_either_order(read_frame):
    months = pd.date_range("1966-04-01", periods=20, freq="MS")
    for date_format in ("1/{0.month}/{0.year}", "{0.month}/1/{0.year}"):
        table = read_frame("date,q\n" + "".join(f"{date_format.format(month)},1\n" for month in months))
        assert table.index.tolist() == months.tolist()


def test_two_digit_years_continue_across_centuries(read_frame):
    months = pd.date_range("1905-01-01", "2012-12-01", freq="MS")
    table = read_frame("month,q\n" + "".join(f"{month:%b-%y},1\n" for month in months))
    assert table.index.tolist() == months.tolist()


def test_partly_swapped_day_and_month_raises(read_frame):
    days = pd.date_range("1990-01-01", "1990-12-31")
    cells = [f"{day:%Y-%d-%m}" if day.day <= 12 else f"{day:%d/%m/%Y}" for day in days]
    with pytest.raises(UserError, match="swapped day and month"):
        read_frame("date,q\n" + "".join(f"{cell},1\n" for cell in cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "", "NA", "Ice", "#N/A", "#DIV/0!", "inf", "-", "2"], [1.5, *[NAN] * 7, 2]),
        (["1", "-999", "-9999.0", "-99.9", "-999.99", "9999", "1e20", "2"], [1, *[NAN] * 6, 2]),
        (["-9.9", "3", "-12.5"], [-9.9, 3, -12.5]),
        (["999", "850", "1200"], [999, 850, 1200]),
        (["-99", "-120", "40"], [-99, -120, 40]),
        (["1.234,5", "12,25", "1 000,5", "2.000"], [1234.5, 12.25, 1000.5, 2000]),
        (["1,234.5", "12.25", "2,000", "1'000.5"], [1234.5, 12.25, 2000, 1000.5]),
        (["1.5", "2,5", "0.125"], [1.5, 2.5, 0.125]),
        (["\u22121.5", "(2.5)", "3.5-", "\uff14.5", "1,5E+01"], [-1.5, NAN, -3.5, 4.5, 15]),
        (["1.5 m3/s", "2 m3/s", "3 l/s"], [1.5, 2, NAN]),
        (["1", "about 2", "<0.1", "1.2k", "1-2", "3", "4", "5"], None),
    ],
)
def test_cells_parse_as_numbers_or_missing(read_frame, cells, expected):
    content = "date\tx\n" + "".join(f"1990-01-{day:02}\t{cell}\n" for day, cell in enumerate(cells, 1))
    if expected is None:
        with pytest.raises(UserError, match='line 3, column "x": "about 2" is not a number'):
            read_frame(content)
    else:
        np.testing.assert_array_equal(read_frame(content).x, expected)


def test_small_sentinel_is_masked_in_rain_but_not_in_temperature(read_frame):
    table = read_frame("date,rain,tmin\n1990-01-01,-9.9,-9.9\n1990-01-02,1,-9\n")
    np.testing.assert_array_equal(table, [[NAN, -9.9], [1, -9]])


def test_missing_option_applies_to_one_column(read_frame):
    table = read_frame("date,q,t\n1990-01-01,-1.0,-1\n1990-01-02,1,2\n", missing={"Q": -1})
    np.testing.assert_array_equal(table, [[NAN, -1], [1, 2]])


def test_short_first_whitespace_row_is_not_shifted(read_frame):
    table = read_frame("y m d p q\n1990 1 1  2,5\n1990 1 2 1,5 3,5\n1990 1 3 0,5 4,5\n")
    np.testing.assert_array_equal(table, [[NAN, 2.5], [1.5, 3.5], [0.5, 4.5]])


def test_empty_whitespace_cell_is_located_by_alignment(read_frame):
    table = read_frame(
        "date          p      q\n1990-01-01  1.5   10.0\n1990-01-02        11.0\n1990-01-03 12.5\n"
        "1990-01-04 10.5  112.0\n"
    )
    np.testing.assert_array_equal(table, [[1.5, 10], [NAN, 11], [12.5, NAN], [10.5, 112]])


@pytest.mark.parametrize(
    ("content", "options", "first_month"),
    [
        (
            f"Year,{MONTHS},Annual\n1990,{join_numbers(12)},78\n1991,{join_numbers(12, 13)},222\n"
            f"Mean,{join_numbers(13)}\n",
            {},
            "1990-01",
        ),
        (f"Year,J,F,M,A,M,J,J,A,S,O,N,D\n1990,{join_numbers(12)}\n1991,{join_numbers(12, 13)}\n", {}, "1990-01"),
        (f"Year,{join_numbers(12)}\n1990,{join_numbers(12)}\n1991,{join_numbers(12, 13)}\n", {}, "1990-01"),
        (f"1990 {join_numbers(12, 1, ' ')}\n1991 {join_numbers(12, 13, ' ')}\n", {}, "1990-01"),
        (
            f"Année,Janv,Févr,Mars,Avr,Mai,Juin,Juil,Août,Sept,Oct,Nov,Déc\n1990,{join_numbers(12)}\n"
            f"1991,{join_numbers(12, 13)}\n",
            {},
            "1990-01",
        ),
        (f"year,{WATER_MONTHS}\n1999/00,{join_numbers(12)}\n2000/01,{join_numbers(12, 13)}\n", {}, "1999-10"),
        (f"year,{WATER_MONTHS}\n2001-02,{join_numbers(12)}\n2002-03,{join_numbers(12, 13)}\n", {}, "2001-10"),
        (f"to,from,{WATER_MONTHS}\n1991,1990,{join_numbers(12)}\n1992,1991,{join_numbers(12, 13)}\n", {}, "1990-10"),
        (
            f"WY,{WATER_MONTHS}\n1990,{join_numbers(12)}\n1991,{join_numbers(12, 13)}\n",
            {"year_label": "end"},
            "1989-10",
        ),
        (
            f"WY,{WATER_MONTHS}\n1990,{join_numbers(12)}\n1991,{join_numbers(12, 13)}\n",
            {"year_label": "start"},
            "1990-10",
        ),
    ],
)
def test_year_by_month_table_is_melted(read_frame, content, options, first_month):
    table = read_frame(content, **options)
    assert table.index.tolist() == pd.date_range(first_month, periods=24, freq="MS").tolist()
    assert table["value"].tolist() == list(range(1, 25))


def test_right_to_left_water_years_are_melted(read_frame):
    lines = [f"year,{WATER_MONTHS}", f"1990/91,{join_numbers(12)}", f"1991/92,{join_numbers(12, 13)}"]
    table = read_frame("\n".join(",".join(line.split(",")[::-1]) for line in lines))
    assert table["value"].to_dict() == dict(
        zip(pd.date_range("1990-10", periods=24, freq="MS"), range(1, 25), strict=True)
    )


def test_month_by_day_table_drops_flags_totals_and_padding(read_frame):
    names = [f"Vazao{day:02}" for day in range(1, 32)]
    header = ";".join(["EstacaoCodigo", "Data", "Maxima", *names, *(f"{name}Status" for name in names)])
    rows = [
        f"58880001;01/{month:02}/1990;99;{join_numbers(days, first, ';')}{';0' * (31 - days)}{';1' * 31}"
        for month, days, first in ((3, 31, 60), (2, 28, 32), (1, 31, 1))
    ]
    table = read_frame("\n".join([header, *rows]))
    assert table.to_dict("list") == {"vazao": list(range(1, 91))}
    assert table.index[0] == pd.Timestamp("1990-01-01")


def test_thirty_one_gauge_columns_are_not_melted(read_frame):
    header = "date," + ",".join(f"S{i}" for i in range(1, 32))
    rows = [f"1990-{month:02}-01,{join_numbers(31)}" for month in range(1, 7)]
    assert read_frame("\n".join([header, *rows])).shape == (6, 31)


def test_day_by_month_table_is_melted(read_frame):
    days = pd.Series(np.arange(730.0), pd.date_range("1990-01-01", periods=730))
    sheet = days.groupby([days.index.year, days.index.day, days.index.month]).first().unstack()
    sheet = sheet.set_axis(MONTHS.split(","), axis=1).rename_axis(["Year", "Day"])
    assert read_frame(sheet.to_csv())["value"].to_dict() == days.to_dict()


def test_hourly_rows_stay_ordered_across_daylight_saving_end(read_frame):
    hours = pd.date_range("2020-10-24 22:00", periods=8, freq="h", tz="Europe/Paris")
    table = read_frame("time,q\n" + "".join(f"{hour.isoformat()},{i}\n" for i, hour in enumerate(hours)))
    assert table.q.tolist() == list(range(8))
    assert table.index[-1] == hours[-1].tz_localize(None)


def test_quarter_hourly_rows_are_aggregated_to_hours(read_frame):
    timestamps = pd.date_range("1990-01-01", periods=11, freq="15min")
    table = read_frame(
        "date,time,rain,q\n" + "".join(f"{time:%Y-%m-%d,%I:%M %p},1,{i}\n" for i, time in enumerate(timestamps))
    )
    np.testing.assert_array_equal(table, [[4, 1.5], [4, 5.5], [NAN, NAN]])


def test_site_is_selected_with_any_site_column_name(read_frame):
    content = "Pegel,date,q\n007,1990-01-01,1\n007,1990-01-02,2\n012,1990-01-01,3\n012,1990-01-02,4\n"
    assert read_frame(content, site="012").to_dict("list") == {"q": [3, 4]}
    assert read_frame(content.replace("\n0", "\n1"), site="112").to_dict("list") == {"q": [3, 4]}
    with pytest.raises(UserError, match='no site "013"'):
        read_frame(content, site="013")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["Débit m³/s", "T °C", "Abfluß", "vazão", "Precipitación – año"])  # noqa: RUF001
def test_non_ascii_names_are_decoded(read_frame, encoding, name):
    rows = "".join(f"{day:%d.%m.%Y}\t1,5\r\n" for day in pd.date_range("1990-01-01", periods=200))
    assert list(read_frame(f"Date\t{name}\r\n{rows}".encode(encoding))) == [name]


def test_workbook_is_read_from_only_sheet_with_dates(read_frame, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me", dt.date(2024, 1, 1), 3])
    for title in ("Upper", "Lower"):
        sheet = workbook.create_sheet(title)
        sheet.append([None, "A title"])
        sheet.append([None, "Date", "Flow"])
        for day, cell in enumerate([1.234, "2,5", "#N/A", 4], 1):
            sheet.append([None, dt.datetime(1990, 1, day), cell])
        workbook.save(tmp_path / f"{title}.xlsx")
    np.testing.assert_array_equal(read_frame((tmp_path / "Upper.xlsx").read_bytes()).Flow, [1.234, 2.5, NAN, 4])
    two_sheets = (tmp_path / "Lower.xlsx").read_bytes()
    with pytest.raises(UserError, match=r"data\.sheet.*Upper, Lower"):
        read_frame(two_sheets)
    assert len(read_frame(two_sheets, sheet="lower")) == 4


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("1990-01-01", periods=3, freq="MS"),
        pd.date_range("1990-01-01", periods=3, freq="MS", tz="Asia/Kolkata", name="when"),
        pd.period_range("1990-01", periods=3, freq="M"),
    ],
)
def test_parquet_index_provides_dates(read_frame, index):
    table = read_frame(pd.DataFrame({"q": [0.1 + 0.2, NAN, 1.234]}, index=index).to_parquet())
    np.testing.assert_array_equal(table.q, [0.1 + 0.2, NAN, 1.234])
    assert table.index[0] == pd.Timestamp("1990-01-01")


@pytest.mark.parametrize("content", [b"PK\x03\x04broken", b"PAR1broken", b"\x1f\x8b\x08", bytes(range(256)) * 9])
def test_corrupt_file_raises(read_frame, content):
    with pytest.raises(UserError, match=r"data\.txt"):
        read_frame(content)


def test_file_above_size_limit_raises(read_frame, tmp_path):
    with pytest.raises(UserError, match="limit of 2,000 columns"):
        read_frame(f"1990-01-01,{join_numbers(limits.MAX_COLUMNS)}\n" * 2)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(UserError, match="limit of 1,000 MB"):
        read_table(str(tmp_path / "huge.csv"), ReadOptions())
    (tmp_path / "huge.csv").unlink()
