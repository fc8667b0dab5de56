"""Rows that have too few cells, an empty site or only a note."""

import numpy as np
import pytest

from runoff_cli.errors import UserError
from runoff_cli.reading import read_table
from runoff_cli.reading.options import ReadOptions


@pytest.fixture
def read_lines(tmp_path):
    def read_lines(lines):
        (tmp_path / "data").write_text("\n".join(lines))
        return read_table(str(tmp_path / "data"), ReadOptions())

    return read_lines


def build_rows(prefix=""):
    return [f"{prefix}1990-01-{day:02},1.5,2.5" for day in range(1, 21)]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_short_row_is_padded_with_a_warning(read_lines, separator):
    table = read_lines(line.replace(",", separator) for line in ["date,rain,q", *build_rows(), "1990-01-21,7.5"])
    [warning] = table.file_warnings
    assert "fewer cells in line 22 than in the header" in warning
    np.testing.assert_equal([table.series["rain"][-1], table.series["q"][-1]], [7.5, np.nan])


@pytest.mark.parametrize("row", ["1990-01-21,7.5,", "1990-01-21", "1990-01-21,7.5,1,E", "End of file,"])
def test_omitted_flags_and_rows_without_values_give_no_warning(read_lines, row):
    assert read_lines(["date,rain,q,flag", *build_rows(), row]).file_warnings == ()


def test_only_months_of_31_days_need_31_cells(read_lines):
    header = "year,month," + ",".join(map(str, range(1, 32)))
    rows = [f"1990,{month}" + ",1.5" * day_count for month, day_count in enumerate([31, 28, 31, 30, 30], 1)]
    [warning] = read_lines([header, *rows]).file_warnings
    assert "fewer cells in line 6 " in warning


@pytest.mark.parametrize("date", ["1990-01-21", "1990-01-32"])
def test_row_with_empty_site_is_dropped_with_a_warning(read_lines, date):
    table = read_lines(["site,date,rain,q", *build_rows("A,"), f",{date},7.5,9.5", *build_rows("B,")])
    assert {site: part.series["q"].sum() for site, part in table.split_by_site().items()} == {"A": 50, "B": 50}
    [warning] = table.file_warnings
    assert "line 22 are not used" in warning


def test_empty_site_in_table_of_one_site_is_rejected(read_lines):
    with pytest.raises(UserError, match='line 22: column "site" names no site'):
        read_lines(["site,date,rain,q", *build_rows("A,"), ",1990-01-21,7.5,9.5"])


def test_note_between_consecutive_rows_drops_no_observation(read_lines):
    rows = build_rows()
    assert len(read_lines(["Upper gauge", *rows[:3], "Sensor replaced", *rows[3:]]).timestamps) == len(rows)
