"""Files in which a value could silently get the wrong date, column or unit."""

import pandas as pd
import pytest

from runoff_cli.data.summary import DataSummary
from runoff_cli.errors import UserError
from runoff_cli.reading import read_table
from runoff_cli.reading.options import ReadOptions

DAYS = pd.date_range("1990-01-01", periods=120).strftime("%F").tolist()
WATER_YEAR = ["Oct", "Nov", "Dec", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep"]


@pytest.fixture
def read_lines(tmp_path):
    def read_lines(*lines, **options):
        (tmp_path / "data.csv").write_text("\n".join(lines))
        return read_table(str(tmp_path / "data.csv"), ReadOptions(**options))

    return read_lines


def make_water_year_lines(months):
    values = ",".join(f"{number}.5" for number in range(len(months)))
    return [",".join(["year", *months]), *(f"{year}/{year - 1899},{values}" for year in range(1980, 1985))]


@pytest.mark.parametrize(("index", "name"), [(4, "Febuary"), (0, "Ocotber"), (11, "Sptember"), (9, "Jun")])
def test_unknown_month_name_raises(read_lines, index, name):
    with pytest.raises(UserError, match=f'"{name}" is at the position of a missing month'):
        read_lines(*make_water_year_lines([*WATER_YEAR[:index], name, *WATER_YEAR[index + 1 :]]))


def test_water_year_with_missing_month_spans_two_calendar_years(read_lines):
    table = read_lines(*make_water_year_lines([month for month in WATER_YEAR if month != "Nov"]))
    assert table.timestamps[:3].astype("datetime64[M]").astype(str).tolist() == ["1980-10", "1980-12", "1981-01"]


def test_water_year_with_alphabetical_months_raises(read_lines):
    with pytest.raises(UserError, match="out of order"):
        read_lines(*make_water_year_lines(sorted(WATER_YEAR)))


@pytest.mark.parametrize("shift", [0, 1, 90])
def test_adjacent_series_require_equal_dates(read_lines, shift):
    lines = ["date,rain,,date,flow", *(f"{DAYS[i]},1.5,,{DAYS[i + shift]},2.5" for i in range(30))]
    assert list(read_lines(*lines).errors) == (["flow"] if shift else [])
    assert not read_lines(*lines, date_column="date").errors


def test_date_of_monthly_peak_is_not_a_date_mismatch(read_lines):
    months = pd.period_range("1990-01", periods=30, freq="M")
    rows = (f"{month},9.5,{month}-{month.days_in_month},1.5" for month in months)
    assert not read_lines("month,highest,on,lowest", *rows).errors


def test_each_site_keeps_unit_of_own_header(read_lines):
    def make_section(site, unit):
        return ["site,date,rain,flow", f",,mm,{unit}", *(f"{site},{day},1.5,2.5" for day in DAYS)]

    sites = read_lines(*make_section("A", "m3/s"), *make_section("B", "cfs")).split_by_site()
    assert [table.units for table in sites.values()] == [{"rain": "mm", "flow": unit} for unit in ("m3/s", "cfs")]
    assert not any(table.errors for table in sites.values())


def test_unit_column_is_read_and_unit_change_raises(read_lines):
    assert read_lines("date,flow,unit", *(f"{day},2.5,cfs" for day in DAYS)).units == {"flow": "cfs"}
    rows = [
        f"{site},{day},{row}"
        for site in "AB"
        for number, day in enumerate(DAYS)
        for row in ("rain,1.5,mm", f"flow,2.5,{'cfs' if site == 'B' and number >= 60 else 'm3/s'}")
    ]
    sites = read_lines("site,date,variable,value,unit", *rows).split_by_site()
    assert (sites["A"].units, sites["A"].errors) == ({"flow": "m3/s", "rain": "mm"}, {})
    with pytest.raises(UserError, match='line 363: the unit of "flow" changes from m3/s to cfs'):
        DataSummary.from_tables([sites["B"]])


@pytest.mark.parametrize("separator", ",;\t|")
def test_extra_cell_raises_with_any_separator(read_lines, separator):
    rows = [separator.join([day, *[""] * (number == 5), "1.5", "2.5"]) for number, day in enumerate(DAYS)]
    with pytest.raises(UserError, match="line 7: more cells than the header's 3"):
        read_lines(separator.join(["date", "rain", "flow"]), *rows)


@pytest.mark.parametrize("separator", ";\t")
def test_possible_thousands_point_is_ambiguous_with_any_separator(read_lines, separator):
    rows = (f"{day}{separator}{'4.290' if number % 2 else '987'}" for number, day in enumerate(DAYS))
    assert "ambiguous" in read_lines(f"date{separator}flow", *rows).errors["flow"].message


@pytest.mark.parametrize("cell", ["", "#VALUE!"])
def test_values_below_last_date_raise(read_lines, cell):
    with pytest.raises(UserError, match=r"line 122: .*Correct the date"):
        read_lines("date,flow", *(f"{day},2.5" for day in [*DAYS, *[cell] * 10]))


def test_site_name_does_not_make_invalid_date_a_total(read_lines):
    rows = (f"Sumter,{day}{'x' * (number == 5)},2.5" for number, day in enumerate(DAYS))
    with pytest.raises(UserError, match=r"line 7: .* is not a date"):
        read_lines("site,date,flow", *rows)


def test_long_integers_keep_all_digits(tmp_path):
    hours = pd.date_range("2020-01-01", periods=50, freq="h")
    timestamps = hours.strftime("%Y%m%d%H%M").astype("int64")
    frame = pd.DataFrame({"site_no": 385123104551201, "date": timestamps, "flow": 2.5})
    frame.to_parquet(tmp_path / "data.parquet")
    frame.to_excel(tmp_path / "data.xlsx", index=False)
    for file in tmp_path.iterdir():
        table = read_table(str(file), ReadOptions())
        assert (table.sites, table.timestamps.tolist()) == (("385123104551201",), hours.tolist())
