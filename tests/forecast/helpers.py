"""Helpers shared by the tests of `predict`, `fill` and `simulate`."""

import runoff_cli
from tests.builders import make_config


def run_from_csv(directory, frame, **settings):
    """Run a scenario on `frame`, written to river.csv in `directory`."""
    frame.to_csv(directory / "river.csv")
    return runoff_cli.run(make_config(directory / "river.csv", **settings), out=directory, jobs=1, report=False)


def get_warnings(result):
    return result.cautions


def get_future_rows(forecast):
    return forecast.coming
