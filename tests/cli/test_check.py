import pytest
from typer.testing import CliRunner

from runoff_cli.cli.app import app

SEMICOLON_CSV = "Title\nDate;[red];Débit\n30.01.2000;0,5;2\n31.01.2000;-999;3\n02.02.2000;1;4,25\n"
MULTI_SITE_CSV = "site,date,q\nA,2000-01-01,1\nA,2000-01-02,2\nB,2000-01-01,3\nB,2000-01-02,4\n"


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke_check(files, *arguments):
        for name, content in files.items():
            (tmp_path / name).write_text(content)
        return CliRunner().invoke(app, ["check", *arguments], catch_exceptions=False)

    return invoke_check


def test_csv_prints_only_the_table_with_a_row_for_every_date(run_check):
    result = run_check({"r.csv": SEMICOLON_CSV}, "r.csv", "--csv")
    expected_rows = ["date,[red],Débit", "2000-01-30,0.5,2.0", "2000-01-31,,3.0", "2000-02-01,,", "2000-02-02,1.0,4.25"]
    assert (result.exit_code, result.stdout.splitlines()) == (0, expected_rows)
    assert 'line 4, column "[red]": the missing-value code -999' in result.stderr


def test_csv_escapes_spreadsheet_formulas(run_check):
    assert run_check({"r.csv": SEMICOLON_CSV.replace("[red]", "=1+1")}, "r.csv", "--csv").stdout.startswith(
        "date,'=1+1,"
    )


def test_report_describes_the_detected_format(run_check):
    report = " ".join(run_check({"r.csv": SEMICOLON_CSV}, "r.csv").stdout.split())
    for expected in ("semicolons", "header line 2", "day first", "decimal commas", "daily; 2000-01-30 to 2000-02-02"):
        assert expected in report
    assert "[red] 2000-01-30 2000-02-02 2 2 1 2 0.500 0.750 1.000" in report


def test_multi_site_file_lists_sites_and_requires_one_for_csv(run_check):
    assert "B 2000-01-01 2000-01-02 2" in " ".join(run_check({"s.csv": MULTI_SITE_CSV}, "s.csv").stdout.split())
    assert run_check({}, "s.csv", "--csv", "--site", "B").stdout == "date,q\n2000-01-01,3.0\n2000-01-02,4.0\n"
    without_site = run_check({}, "s.csv", "--csv")
    assert (without_site.exit_code, without_site.stdout) == (2, "")
    assert "A, B" in without_site.stderr


def test_negative_flow_fails_the_report_but_only_warns_with_csv(run_check):
    report = run_check({"r.csv": "date,q\n2000-01-01,1\n2000-01-02,-2\n"}, "r.csv")
    table = run_check({}, "r.csv", "--csv")
    assert (report.exit_code, table.exit_code) == (2, 0)
    assert "line 3" in report.stderr
    assert "line 3" in table.stderr


def test_date_order_option_resolves_ambiguous_dates(run_check):
    assert "--date-order" in run_check({"r.csv": "date,q\n1/2/2000,1\n1/3/2000,2\n"}, "r.csv").stderr
    assert "2000-03-01" in run_check({}, "r.csv", "--csv", "--date-order", "dmy").stdout
    assert run_check({}, "r.csv", "--date-order", "sideways").exit_code == 2


def test_config_argument_checks_every_catchment(run_check):
    files = {
        "a.csv": SEMICOLON_CSV,
        "b.csv": "broken",
        "c.yaml": "data: {path: '*.csv', target: debit}\nmodels: {mlr: {}}",
    }
    result = run_check(files, "c.yaml")
    assert result.exit_code == 2
    assert "1 of 2 catchments" in result.stdout
    assert "b.csv" in result.stderr
    assert run_check({}, "c.yaml", "--site", "a", "--csv", "--set", "data.start=2000-02-02").exit_code == 2
    result = run_check({}, "c.yaml", "--site", "a", "--set", "inputs=['[red]']")
    assert "inputs [red]" in " ".join(result.stdout.split())


def test_units_option_requires_column_and_unit(run_check):
    result = run_check({"r.csv": SEMICOLON_CSV}, "r.csv", "--units", "mm")
    assert result.exit_code == 2
    assert "--units mm: expected COLUMN=UNIT" in result.stderr
