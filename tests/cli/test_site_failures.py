"""One invalid site fails alone, sites match by name, and every command shows the warnings about a file."""

import pandas as pd
import pytest

from runoff_cli.config.yaml_text import dump_yaml
from tests import builders

RIVER = builders.make_river()


@pytest.fixture
def write_sites(tmp_path):
    def write_sites(sites, file_name="sites.csv", rows=slice(None), extra_line=""):
        text = pd.concat(dict.fromkeys(sites, RIVER[rows]), names=["station"]).to_csv()
        header, body = text.split("\n", 1)
        (tmp_path / file_name).write_text(f"{header}\n{body}{extra_line}")
        config = builders.make_config(models={"mlr": {}})
        config["data"] |= {"path": "sites.csv", "site_column": "station"}
        (tmp_path / "sites.yaml").write_text(dump_yaml(config))

    return write_sites


def format_line(site, date):
    return ",".join([site, date, *["1"] * len(RIVER.columns)]) + "\n"


def test_invalid_date_and_long_name_fail_only_their_sites(runoff, write_sites, tmp_path):
    write_sites(["A", "B", "C", "x" * 300], extra_line=format_line("B", "1990-02-30"))
    output = " ".join(runoff("run", "sites.yaml", "--out", "run", status=1).output.split())
    assert "is not a date" in output
    assert "longer than 200 bytes" in output
    assert set(pd.read_csv(tmp_path / "run" / "trial" / "metrics.csv")["catchment"]) == {"A", "C"}

    write_sites(["A", "C", "y" * 300], "new.csv", slice(-30, None), format_line("C", "1990-02-30"))
    output = " ".join(runoff("predict", "run/trial", "new.csv", "--output", "out.csv", status=1).output.split())
    assert "is not a date" in output
    assert set(pd.read_csv(tmp_path / "out.csv")["catchment"]) == {"A"}
    assert "is not a date" in " ".join(runoff("check", "new.csv", status=2).stderr.split())


def test_rows_of_similar_site_are_rejected(runoff, write_sites, tmp_path):
    write_sites(["11-2", "2", "A+"])
    runoff("run", "sites.yaml", "--out", "run")
    for site, options in [("1-12", []), ("A-", []), ("1-12", ["--catchment", "11-2"])]:
        write_sites([site], "11-2.csv", slice(-30, None))
        output = " ".join(runoff("predict", "run/trial", "11-2.csv", *options, status=2).stderr.split())
        assert f'the run has no catchment "{site}"' in output
    RIVER[-30:].to_csv(tmp_path / "7-2.csv")
    assert "identifies no catchment" in " ".join(runoff("predict", "run/trial", "7-2.csv", status=2).stderr.split())


@pytest.mark.parametrize("command", [["check", "sites.csv"], ["check", "sites.yaml"], ["run", "sites.yaml"]])
def test_commands_show_warnings_of_one_site(runoff, write_sites, tmp_path, command):
    write_sites(["A", "B"], extra_line="#" + format_line("B", "2030-01-01"))
    lines = (tmp_path / "sites.csv").read_text().split("\n")
    lines[-50] = lines[-50].rpartition(",")[0] + ',"1,002"'
    (tmp_path / "sites.csv").write_text("\n".join(lines))
    output = " ".join(runoff(*command).stderr.split())
    assert '"1,002" is read as' in output
    assert f"the numbers in line {len(lines) - 1} are not used" in output


def test_forecast_archive_of_other_site_is_rejected(runoff, write_sites, tmp_path):
    write_sites(["11-2"])
    (tmp_path / "archive.csv").write_text("station,issued,date,rain_mm\n1-12,2009-01-01,2009-02-01,50\n")
    options = ["--set", "data.forecasts=archive.csv", "--set", "leads=[1]", "--set", "future_inputs=[rain_mm]"]
    assert 'there is no site "11-2"' in " ".join(runoff("check", "sites.yaml", *options, status=2).stderr.split())


def test_header_gives_unit_area_and_latitude(runoff, tmp_path):
    header = "# Latitude (DD): 47.25\n# Catchment area (km²): 2900.0\n# Unit of measure: m³/s\nYYYY-MM-DD;Value\n"
    (tmp_path / "flow.txt").write_text(header + RIVER.iloc[:, -1].to_csv(sep=";", header=False))
    output = runoff("check", "flow.txt").stdout
    assert all(text in output for text in ("flow: Value (m3/s)", "area_km2: 2900, latitude: 47.25"))
    RIVER.iloc[:, :1].to_csv(tmp_path / "rain.csv")
    runoff("init", "flow.txt", "rain.csv")
    config = (tmp_path / "flow.yaml").read_text()
    assert all(f"\n  {line}" in config for line in ("area_km2: 2900", "latitude: 47.25", "target_unit: m3/s"))
