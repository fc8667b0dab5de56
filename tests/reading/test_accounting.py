"""Every row and numeric cell of a file is used, is in a warning, or is an error of its own site."""

import pandas as pd
import pytest

from runoff_cli.errors import UserError
from runoff_cli.reading import read_table
from runoff_cli.reading.options import ReadOptions
from runoff_cli.reading.table import find_site

DAYS = pd.date_range("1990-01-01", periods=20)
MONTHS = "JAN,FEB,MAR,APR,MAY,JUN,JUL,AUG,SEP,OCT,NOV,DEC"


def format_rows(template, days=DAYS):
    return "".join(template.format(day=day, q=index + 0.5) + "\n" for index, day in enumerate(days))


ROWS = format_rows("{day:%F},{q}")


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, default_step=None, **options):
        (tmp_path / "data").write_text(text)
        return read_table(str(tmp_path / "data"), ReadOptions(**options), default_step=default_step)

    return read_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"date,q\n{ROWS}#1990-02-01,5\n# 1990-02-02,6\n", "lines 22-23"),
        (f"date,q\n{ROWS}Total,200\n", "line 22"),
        (f"date,q\nlat,50.1\n{ROWS}", "line 2"),
        (f"Datum\n1985-06-01,41.5\nValues:\n{ROWS}", "line 2"),
        ("Datum\n1985-06-01 41.5\nValues:\n" + ROWS.replace(",", " "), "line 2"),
        ("site,date,q\n" + format_rows("A,{day:%F},{q}") + "#A,1990-02-01,5\n#A,1990-02-02,6\n", "lines 22-23"),
        ("date,q,depth\n" + format_rows("{day:%F},{q},~{q}"), '"depth"'),
        ("date,q,altitude\n" + format_rows("{day:%F},{q},{day.day_of_week}"), '"altitude"'),
        (f"year,{MONTHS},Peak\n1990{',1' * 13}\n1991{',2' * 13}\n", '"Peak"'),
    ],
)
def test_unused_numbers_are_in_a_warning(read_text, text, expected):
    [warning] = read_text(text).file_warnings
    assert f"the numbers in {expected} are not used" in warning


@pytest.mark.parametrize(
    "text",
    [
        f"# On 2024-05-01\n# Gauge 1234\ndate,q\n{ROWS}\nBy an agency\n# In 2020, see page 3 of the report\n",
        f"date,1234\n{ROWS}date,1234\n1990-02-01,5\n",
        "row,site,lat,date,year,q,flag,note\n" + format_rows("{day.day},007,50.5,{day:%F},1990,{q},{day.day}/A,dry"),
    ],
)
def test_comments_labels_and_flags_cause_no_warning(read_text, text):
    assert read_text(text).file_warnings == ()


@pytest.mark.parametrize("label", ["#3", "%x", "!Kung", "//a", "#3 Weir", "# 9"])
@pytest.mark.parametrize(
    "template", ['"{}",{{day:%F}},"{{q}}"', "{}\t{{day:%Y\t%m\t%d}}\t{{q}}", '"{}" {{day:%F}} {{q}}']
)
@pytest.mark.parametrize("other_sites", [[], ["Mill"]])
def test_site_may_start_with_comment_marker(read_text, label, template, other_sites):
    header = "site\tyear\tmonth\tday\tq" if "\t" in template else "site,date,q" if "," in template else "site date q"
    days = pd.date_range("1990-01-01", periods=1100)
    rows = "".join(format_rows(template.format(site), days) for site in [label, *other_sites])
    table = read_text(f"# A comment\n{header}\n{rows}# The end\n")
    assert set(table.sites) == {label, *other_sites}
    assert table.select_site(label).series["q"].tolist() == [index + 0.5 for index in range(1100)]


@pytest.mark.parametrize(
    "header",
    ["date\t\train\tevap\n\t\t(in)\t(mm)", "date\t\t\train\t\tevap\n\t\t\t(in)", "date\t\train\tevap\n\t(in)\t(mm)"],
)
@pytest.mark.parametrize("suffix", ["", "\t"])
def test_repeated_tabs_in_header_do_not_shift_names(read_text, header, suffix):
    table = read_text(f"{header}\n" + format_rows("{day:%F}\t{q}\t7" + suffix))
    assert (table.series["rain"][0], table.series["evap"][0], table.units["rain"]) == (0.5, 7, "in")


@pytest.mark.parametrize(
    ("header", "template", "cause"),
    [
        ("date,time,rain,q", "{day:%F %R},{q},7", "4 names for 3 columns"),
        ("date;;rain;q", "{day:%F};{q};7", "4 names for 3 columns"),
        ("date,rain, mm,q", "{day:%F},{q},7", "4 names for 3 columns"),
        ("date\train\tq", "{day:%F}\t\t{q}\t7", "more cells than the header's 3"),
        ("date;rain;q", "{day:%F};12;{q};7", "more cells than the header's 3"),
    ],
)
def test_header_of_other_width_than_rows_raises(read_text, header, template, cause):
    with pytest.raises(UserError, match=cause):
        read_text(f"{header}\n{format_rows(template)}")


def test_rows_may_omit_trailing_flag(read_text):
    assert read_text(f"date,q,flag\n{ROWS}").series["q"][0] == 0.5


@pytest.mark.parametrize("separator", [",\t", ";\t", "\t|\t", "\t,", ", \t\t"])
def test_tabs_may_pad_another_separator(read_text, separator):
    text = '"date","MEAN","MAX"\n' + format_rows("{day:%F},{q},NA")
    table = read_text(text.replace(",", separator))
    assert (list(table.series), table.series["MEAN"][-1]) == (["MEAN", "MAX"], 19.5)


@pytest.mark.parametrize("prefix", ["A,x,", "A,x,y,z,"])
def test_unclosed_quote_after_text_columns_raises(read_text, prefix):
    text = f"{prefix}date,q,note\n" + format_rows(prefix + "{day:%F},{q},ok")
    with pytest.raises(UserError, match="line 7: a quote"):
        read_text(text.replace(",5.5,ok", ',5.5,"ok'))


@pytest.mark.parametrize("line", ["# a comment", "A title", "key,5", "note 7 of 9"])
def test_error_names_limit_of_lines_above_header(read_text, line):
    with pytest.raises(UserError, match="below the first 1,000 lines"):
        read_text(f"{line}\n" * 1500 + f"date,q\n{ROWS}")


def test_header_below_limit_raises_above_long_table(read_text):
    with pytest.raises(UserError, match="below the first 1,000 lines"):
        read_text("key,5\n" * 1500 + "date,q\n" + format_rows("{day:%F},{q}", pd.date_range("1990", periods=9000)))


@pytest.mark.parametrize(
    ("row", "cause"), [("B,1990-02-30,1", "is not a date"), ("B,,1", "no date"), ("B,1990-02-01,1,234", "more cells")]
)
def test_invalid_row_affects_only_its_site(read_text, row, cause):
    first, second = (format_rows(site + ",{day:%F},{q}") for site in "AB")
    table = read_text(f"site,date,q\n{first}{row}\n{second}")
    assert (list(table.split_by_site()), list(table.select_site("A").series)) == (["A"], ["q"])
    with pytest.raises(UserError, match=f"line 22: .*{cause}"):
        table.select_site("B")


def test_invalid_date_among_utc_offsets_affects_only_its_site(read_text):
    hours = pd.date_range("2020-10-24 22:00", periods=8, freq="h", tz="Europe/Paris")
    first, second = (format_rows(site + ",{day:%FT%R%z},{q}", hours) for site in "AB")
    table = read_text(f"site,time,q\n{first}B,2020-13-01T00:00+0100,1\n{second}")
    assert (list(table.site_errors), len(set(table.select_site("A").timestamps))) == (["B"], 8)


def test_site_without_any_valid_date_is_an_error(read_text):
    rows = format_rows("A,{day:%F},{q}") + "B,31st,1\nB,32nd,2\n" + format_rows("C,{day:%F},{q}")
    assert list(read_text(f"site,date,q\n{rows}").site_errors) == ["B"]


@pytest.mark.parametrize(
    ("site", "expected"),
    [("1-12", None), ("112", None), ("A-", None), ("A", None), ("a+", "A+"), ("7", "007"), ("old_mill", "Old Mill")],
)
def test_site_matches_only_by_name(site, expected):
    assert find_site(site, ("11-2", "A+", "007", "Old Mill")) == expected


def test_site_column_after_dates_may_mix_numbers_and_text(read_text):
    rows = format_rows("{day:%F},7,{q}", DAYS[:10]) + format_rows("{day:%F},A-,{q}", DAYS[10:])
    table = read_text(f"date,station,q\n{rows}")
    assert (table.sites, list(table.series)) == (("7", "A-"), ["q"])


def test_sites_that_differ_in_leading_zeros_stay_separate(read_text):
    table = read_text("site,date,q\n" + format_rows("007,{day:%F},1") + format_rows("7,{day:%F},2"))
    assert {site: part.series["q"][0] for site, part in table.match_sites(("007",)).items()} == {"007": 1, "7": 2}


GRDC_HEADER = "# Latitude (DD):  -7.25\n# Catchment area (km²):  {}\n# Unit of measure:  m³/s\nYYYY-MM-DD;hh:mm;{}\n"


@pytest.mark.parametrize(("area", "expected"), [("81.0", {"area_km2": 81}), ("-999.0", {})])
def test_unit_and_attributes_are_read_above_header(read_text, area, expected):
    table = read_text(GRDC_HEADER.format(area, "Value") + format_rows("{day:%F};--:--; {q}"))
    assert (table.units, table.attributes) == ({"Value": "m³/s"}, expected | {"latitude": -7.25})


def test_unit_line_does_not_apply_to_several_series(read_text):
    assert read_text(GRDC_HEADER.format(1, "Q;P") + format_rows("{day:%F};--:--;{q};1")).units == {}


def test_original_and_calculated_flow_are_one_series(read_text):
    rows = ["1990-01-01;--:--;1.5;-999.0;0", "1990-02-01;--:--;-999.0;2.5;100", "1990-03-01;--:--;3.5;3.6;100"]
    table = read_text(GRDC_HEADER.format(1, "Original;Calculated;Flag") + "\n".join(rows))
    assert (table.series["Value"].tolist(), table.units) == ([1.5, 2.5, 3.5], {"Value": "m³/s"})
    assert '"Calculated" differs from "Original" in 1 rows' in table.file_warnings[0]


def test_usgs_parameter_code_gives_unit(read_text):
    text = "site_no\tdatetime\t9_00060_00003\t9_00060_00003_cd\t8_00045_00006\n15s\t20d\t14n\t10s\t14n\n"
    table = read_text(text + format_rows("0123\t{day:%F}\t{q}\tA\t0"))
    assert table.units == {"9_00060_00003": "cfs", "8_00045_00006": "in"}


def test_sole_variable_names_its_series(read_text):
    rows = "".join(f"PRECTOTCORR,{year}{',2' * 12}\n" for year in (1990, 1991))
    table = read_text(f"PRECTOTCORR  Precipitation (mm/day)\n-END HEADER-\nPARAMETER,YEAR,{MONTHS}\n{rows}")
    assert table.units == {"PRECTOTCORR": "mm/day"}
    assert list(read_text("date,element,value\n" + format_rows("{day:%F},PRCP,{q}")).series) == ["PRCP"]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Station,Hill,Weir\nX,1,2\nSensor,P,Q\nCategory,Rain,Flow\nUnit,mm,l/s\nInterpolation,Linear,Linear", "{} {}"),
        ("Parameter,Rain,Flow\nUnits,mm,l/s\nSite name,Hill,Weir\nElevation,10,20", "{} {}"),
        ("Variable:,Rain,Flow\nUnit:,mm,l/s\nSource:,Agency,Agency", "{1}"),
        ("Station,Hill,Weir\nUnit,mm,l/s\nLatitude,50.1,50.2", "{0}"),
    ],
)
def test_header_block_gives_names_and_units(read_text, header, expected):
    table = read_text(f"{header}\n" + format_rows("{day:%F},{q},7"))
    assert table.units == {expected.format("Hill", "Rain"): "mm", expected.format("Weir", "Flow"): "l/s"}


@pytest.mark.parametrize("date_name", ["time", "date"])
def test_tables_with_different_steps_are_selected(read_text, date_name):
    hourly = format_rows("{day:%FT%R},{q}", pd.date_range("1990", periods=48, freq="h"))
    text = f"time,temperature\n{hourly}\n{date_name},rain,temperature\n" + format_rows("{day:%F},{q},7", DAYS[:2])
    with pytest.raises(UserError, match=r"there are 2 tables .*--sheet"):
        read_text(text)
    assert [len(read_text(text, sheet=number).timestamps) for number in "12"] == [48, 2]
    table = read_text(text, default_step="daily")
    assert table.series["rain"].tolist() == [0.5, 1.5]
    assert "lines 2-49 are not used" in table.file_warnings[0]


def test_second_header_with_other_date_name_starts_new_columns(read_text):
    table = read_text(f"date,rain\n{ROWS}\ntime,flow\n1990-02-01,7\n1990-02-02,8\n")
    assert (table.series["flow"][-1], pd.isna(table.series["rain"][-1])) == (8, True)


@pytest.mark.parametrize(
    ("text", "format_name"),
    [
        ("ZZC00000009199001PRCP" + "   12  7" * 31 + "\n", "GHCN-Daily"),
        ("# A gauge\n:Data PRECIP mm/d\n 1990-01-01 00:00:00 1 2\n1.5\n2.5\n:EndData\n", "Raven"),
    ],
)
def test_unsupported_format_is_named(read_text, text, format_name):
    with pytest.raises(UserError, match=format_name):
        read_text(text)
