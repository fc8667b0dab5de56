"""A run of one site accepts only the rows of the site that its own files name."""

import pytest

import runoff_cli
from runoff_cli.errors import UserError
from tests.builders import make_river
from tests.forecast.helpers import run_from_csv

RIVER = make_river(1210, "daily", 0)


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    return run_from_csv(tmp_path_factory.mktemp("site"), RIVER[:1200].assign(station="Upper"), target_lags=1, leads=1)


@pytest.mark.parametrize("command", [runoff_cli.predict, runoff_cli.fill])
def test_file_of_another_station_is_rejected(saved_run, command):
    with pytest.raises(UserError, match=r'no site "Upper".*"station" names "Lower"'):
        command(saved_run, RIVER[1200:].assign(station="Lower"))


def test_same_station_equals_file_without_site_column(saved_run):
    expected = runoff_cli.predict(saved_run, RIVER[1200:]).table
    assert runoff_cli.predict(saved_run, RIVER[1200:].assign(station="UPPER")).table.equals(expected)


def test_run_without_site_name_accepts_any_station(tmp_path):
    results = run_from_csv(tmp_path, RIVER[:1200], target_lags=1, leads=1)
    expected = runoff_cli.predict(results, RIVER[1200:]).table
    assert runoff_cli.predict(results, RIVER[1200:].assign(station="Lower")).table.equals(expected)
