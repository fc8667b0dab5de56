"""Layouts and names in the exports of national hydrological and meteorological services."""

import numpy as np
import pandas as pd
import pytest

from runoff_cli.reading import read_table
from runoff_cli.reading.names import infer_kind
from runoff_cli.reading.options import ReadOptions

DATES = pd.date_range("2011-01-01", periods=40)
VALUES = np.arange(40) / 4 + 1
DAY_NAMES = ";".join(f"Vazao{day:02}" for day in range(1, 32))


def format_rows(template):
    return "".join(template.format(day=day, value=value) + "\n" for day, value in zip(DATES, VALUES, strict=True))


def format_month(month, value):
    return ";".join([str(value)] * month.days_in_month + [""] * (31 - month.days_in_month))


@pytest.fixture
def read_text(tmp_path):
    def read_text(text):
        (path := tmp_path / "file").write_text(text)
        return read_table(str(path), ReadOptions())

    return read_text


def test_sparse_summary_column_of_wide_table_is_reported_and_not_melted(read_text):
    months = pd.date_range("2001-01-01", periods=120, freq="MS")
    rows = [f"{month:%F};{'7.5' * (i == 3)};{format_month(month, 1.5)}\n" for i, month in enumerate(months)]
    table = read_text(f"Data;MediaAnual;{DAY_NAMES}\n{''.join(rows)}")
    assert list(table.series) == ["vazao"]
    assert len(table.timestamps) == 3652
    assert '"MediaAnual" are not used' in table.file_warnings[0]


def test_reviewed_row_supersedes_raw_row_of_its_station_and_month(read_text):
    rows = [(701, 1, 1), (701, 1, 2), (701, 2, 2), (701, 2, 3), (702, 1, 1), (702, 1, 2), (702, 1, 3)]
    text = f"EstacaoCodigo;NivelConsistencia;Data;{DAY_NAMES}\n"
    for station, level, month in rows:
        date = pd.Timestamp(2001, month, 1)
        text += f"{station};{level};{date:%d/%m/%Y};{format_month(date, level + 0.5)}\n"
    table = read_text(text)
    assert table.select_site("701").series["vazao"].tolist() == [1.5] * 31 + [2.5] * 59
    assert table.select_site("702").series["vazao"].tolist() == [1.5] * 90
    assert "line 3 are not used" in table.file_warnings[0]


@pytest.mark.parametrize(
    ("comments", "expected"),
    [
        ("#OPER smith\n#TIME 20160217/0808\n########\n", "column_2"),
        ("#SANR123|*|SNAMEBrook|*|\n#RINVAL-777.0|*|\n", "column_2"),
        ("# when flow\n", "flow"),
        ("# day brook\n", "brook"),
        ("# date brook\n", "brook"),
    ],
)
def test_comment_names_sole_series_only_with_known_name(read_text, comments, expected):
    table = read_text(comments + format_rows("{day:%Y%m%d}1200 {value}"))
    assert table.series[expected].tolist() == VALUES.tolist()


def test_spanish_year_without_tilde_is_date_part(read_text):
    table = read_text("agno, mes, dia, valor\n" + format_rows("{day:%Y,%m,%d},{value}"))
    assert pd.DatetimeIndex(table.timestamps).tolist() == DATES.tolist()


@pytest.mark.parametrize(
    "header", ["dataType,units,m3/s\ndata,first,2011-01-01\n", "Fecha,Valor [m3/seg]\n", "date,value (m3/sec)\n"]
)
def test_stated_unit_identifies_flow(runoff, tmp_path, header):
    (tmp_path / "file").write_text(header + format_rows("{day:%F},{value}"))
    assert " (m3/s); precipitation" in runoff("check", "file").stdout


def test_legend_unit_may_precede_more_text(read_text):
    legend = "T = Temperature (in 0.1 degrees Celsius) at 1.50 m\nN = Cloud cover (total) by eye\n\n"
    table = read_text(f"{legend}date,T,N\n" + format_rows("{day:%F},{value},4"))
    assert table.units == {"T": "in 0.1 degrees Celsius"}


@pytest.mark.parametrize(("name", "expected"), [("maxtp", "tmax"), ("mintp", "tmin"), ("wdsp", "wind")])
def test_irish_abbreviations_are_weather(name, expected):
    assert infer_kind(name) == expected


def test_radiation_named_q_is_not_flow(runoff, tmp_path):
    text = "Q = Global radiation (in J/cm2) per day\n\ndate,Q,discharge\n" + format_rows("{day:%F},{day.day},{value}")
    (tmp_path / "file").write_text(text)
    assert "flow: discharge" in runoff("check", "file").stdout
