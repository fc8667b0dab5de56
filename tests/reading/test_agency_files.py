"""Files with content that resembles data: dated preambles, repeated headers, time zones and hidden sheets."""

import io
import json
import os
import subprocess
import sys
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

from runoff_cli.data.catchments import find_catchments
from runoff_cli.data.source import DataSource, Thiessen
from runoff_cli.data.thiessen import compute_thiessen_weights

FLOW = pd.Series(np.arange(40) / 4 + 1, pd.date_range("2011-01-01", periods=40, name="date"), name="flow")


def format_lines(template):
    return "".join(template.format(day=day, q=q) + "\n" for day, q in FLOW.items())


@pytest.fixture
def run_check(runoff, tmp_path):
    def run_check(text, *options):
        if text:
            (tmp_path / "file").write_text(text)
        output = runoff("check", "file", "--csv", *options).stdout
        return pd.read_csv(io.StringIO(output), index_col="date", parse_dates=True)

    return run_check


@pytest.mark.parametrize(
    "text",
    [
        "Gauge:;Brook\nZero of the staff:\n01.06.1985;41.5\n01.03.1996;41.9\nValues:\n"
        + format_lines("{day:%d.%m.%Y};{q}"),
        "Brook\nRatings\n1985-06-01,1\n2010-12-01,2\nin cubic metres\nValues:\n" + format_lines("{day:%F},{q}"),
        "Gauge: Brook\nPlace:\n  01.06.1985  12 30 15  45 10 20\nSpan: 01.01.2011 00:00 to 01.04.2011 00:00\n"
        "Values:\n" + format_lines("{day:%d.%m.%Y} 00:00:00   {q}"),
        "# Brook\n" + format_lines("{day:%Y%m%d}/1200 {q}"),
        "ID,Date,Flow\n" + format_lines("09ZZ001,{day:%Y/%m/%d},{q}") + "\nNOTE\nProvisional values.\n",
    ],
)
def test_preamble_and_footer_are_skipped(run_check, text):
    table = run_check(text)
    assert table.index.tolist() == FLOW.index.tolist()
    assert table.to_numpy().T.tolist() == [FLOW.tolist()]


def test_observations_above_remark_are_kept(run_check):
    assert (
        len(
            run_check("date,q\n2009-01-01,5\n2009-01-02,6\nclosed until 2011\n" + format_lines("{day:%F},{q}")).dropna()
        )
        == 42
    )


def test_each_site_uses_own_header(run_check):
    text = "# Site 1\nagency_cd\tsite_no\tdatetime\t11_00060\t11_00060_cd\n5s\t15s\t20d\t14n\t10s\n"
    text += format_lines("X\t0001\t{day:%F}\t{q}\tA")
    text += "# Site 2\nagency_cd\tsite_no\tdatetime\t21_00010\t21_00010_cd\t22_00060\n"
    text += "5s\t15s\t20d\t14n\t10s\t14n\n"
    text += format_lines("X\t0002\t{day:%F}\t7\tA\t{q}")
    assert run_check(text, "--site", "0001").mean().to_dict() == {"11_00060": FLOW.mean()}
    assert run_check(text, "--site", "0002").mean().to_dict() == {"21_00010": 7, "22_00060": FLOW.mean()}


def test_statistic_column_extends_variable_name(run_check):
    text = "monitoring_location_id,parameter_code,statistic_id,time,value\n"
    text += format_lines("X-1,00060,00003,{day:%F},{q}") + format_lines("X-1,00045,00006,{day:%F},2")
    assert run_check(text).mean().to_dict() == {"value_00045": 2, "value_00060": FLOW.mean()}
    assert sorted(run_check(text + format_lines("X-1,00060,00001,{day:%F},50")).mean()) == [2, FLOW.mean(), 50]


@pytest.mark.parametrize("time_format", ["{:%F %H:%M}\t{:%Z}", "{:%F %H:%M %Z}\tA", "{:%F %H:%M}\t{:%z}"])
def test_time_zone_resolves_repeated_hour(run_check, time_format):
    hours = pd.date_range("2019-11-02", periods=48, freq="h", tz="America/New_York")
    rows = "".join(f"{time_format.format(hour, hour)}\t{number}\n" for number, hour in enumerate(hours))
    assert run_check(f"datetime\ttz_cd\tflow\n{rows}")["flow"].tolist() == list(range(48))


def test_repeated_hour_error_mentions_daylight_saving(runoff, tmp_path):
    hours = pd.date_range("2019-11-02", periods=48, freq="h", tz="America/New_York").tz_localize(None)
    pd.Series(range(48), hours, name="flow").to_csv(tmp_path / "file")
    assert "daylight saving" in runoff("check", "file", status=2).stderr


def test_preamble_rate_is_converted_and_not_used_as_second_gauge(runoff, run_check):
    months = ",".join(pd.date_range("2001", periods=12, freq="MS").strftime("%b").str.upper())
    totals = ",".join(map(str, 2 * pd.date_range("2001", periods=12, freq="MS").days_in_month))
    text = f"-BEGIN HEADER-\nPRECTOT    Precipitation (mm/day)\n-END HEADER-\nPARAMETER,YEAR,{months}\n"
    for year in (2001, 2002):
        text += f"PRECTOT,{year}{',2' * 12}\nPRECTOT_SUM,{year},{totals}\nFLOW,{year},{totals}\n"
    table = run_check(text.replace("FLOW,2001,62", "FLOW,2001,5"))
    assert table["PRECTOT"].tolist() == table["PRECTOT_SUM"].tolist()
    assert "precipitation: PRECTOT_SUM;" in runoff("check", "file").stdout


def test_hidden_sheet_is_skipped_and_typed_numbers_are_kept(run_check, tmp_path):
    workbook = openpyxl.Workbook()
    for sheet, flow in ((workbook.active, 1.234), (workbook.create_sheet("old"), 5)):
        for row in [["date", "flow"], *([day, flow] for day in FLOW.index[:-1]), [FLOW.index[-1], "2,5"]]:
            sheet.append(row)
    workbook["old"].sheet_state = "hidden"
    workbook.save(tmp_path / "file")
    assert run_check(None)["flow"].tolist() == [1.234] * 39 + [2.5]
    assert run_check(None, "--sheet", "old")["flow"].iloc[0] == 5


def test_subprocess_reads_parquet_periods_and_prints_utf8_to_cp1252_pipe(tmp_path):
    FLOW.rename("径流").to_frame().to_period("D").to_parquet(tmp_path / "file")
    command = [sys.executable, "-m", "runoff_cli", "check", tmp_path / "file", "--csv"]
    output = subprocess.run(
        command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    ).stdout
    assert output.decode().startswith("date,径流\n2011-01-01,1.0\n")


def test_catchment_name_matches_in_any_unicode_normalization(tmp_path):
    FLOW.to_csv(tmp_path / unicodedata.normalize("NFD", "Ardèche.csv"))
    (tmp_path / "areas.txt").write_text("name,area_km2\nArdèche,2240\nDrôme,1150\n")
    source = DataSource(path=f"{tmp_path}/*.csv", target="flow", attributes=f"{tmp_path}/areas.txt", area_km2=9)
    assert [(catchment.name, catchment.source.area_km2) for catchment in find_catchments(source)] == [("Ardèche", 2240)]


def test_feature_without_geometry_is_skipped(tmp_path):
    square = {"type": "Polygon", "coordinates": [[[0, 0], [400, 0], [400, 400], [0, 400], [0, 0]]]}
    features = [{"type": "Feature", "properties": {}, "geometry": geometry} for geometry in (None, square)]
    (tmp_path / "outline").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    network = Thiessen(outline=str(tmp_path / "outline"), gauges={"a": (0, 0), "b": (200, 0)})
    assert compute_thiessen_weights(network) == pytest.approx({"a": 0.25, "b": 0.75})
