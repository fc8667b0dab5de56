"""Tables 1 and 3 to 6 of Anaraki et al. (2023)."""

from collections.abc import Iterator, Mapping

import pandas as pd

from runoff_cli.papers.statistics import describe_series
from runoff_cli.report.context import ReportContext
from runoff_cli.report.tables import PBIAS_NOTE, build_parameter_table
from runoff_cli.report.text_table import TextTable
from runoff_cli.store.results import Results

SCENARIOS = [f"ouahrane_s{number}" for number in range(1, 6)]
SOURCE_RUNS = dict.fromkeys(SCENARIOS, "run") | {"ouahrane": "comparison"}  # the kind of each directory
PRINTED_TABLES = ("table6_bias",)
METRICS = ["mae", "rmse", "rrmse", "r", "nse", "kge", "kge_r2"]
KGE_NOTE = "kge is the usual one; kge_r2, with R squared in place of R, is what the paper prints."


def build_tables(sources: Mapping[str, Results]) -> Iterator[TextTable]:
    """Build the paper's tables from completed runs.

    Parameters
    ----------
    sources
        The results named in `SOURCE_RUNS`.

    Yields
    ------
    TextTable
        Tables 1, 3, 4, 5 and 6.
    """
    runs, comparison = {name: sources[name] for name in SCENARIOS}, sources["ouahrane"]
    record = runs["ouahrane_s1"].record()
    statistics = describe_series(record.frame[[record.target, *record.inputs]])
    yield TextTable.from_frame("table1_statistics", "Table 1. Statistics of the record", statistics)

    parameters = {name: build_parameter_table(ReportContext(run)) for name, run in runs.items()}
    rows = [[name, *row] for name, table in parameters.items() for row in table.rows if row[2] != "mlr"]
    header = ["scenario", *parameters["ouahrane_s1"].header]
    yield TextTable("table3_parameters", "Table 3. Parameters chosen", header, rows)

    keys = ["protocol", "scenario", "model"]
    means = comparison.metrics.groupby(["period", *keys], sort=False)[METRICS].mean()
    ranks = comparison.ranking.groupby(keys)["mean_rank"].first()
    note = f"On the dates that the five scenarios share. {KGE_NOTE}"
    title = "Table 4. Training period"
    yield TextTable.from_frame("table4_training", title, _sort_by_protocol(means.loc["train"]), note)
    title = "Table 5. Test period, with the mean rank over all scenario-model rows of a protocol"
    yield TextTable.from_frame("table5_test", title, _sort_by_protocol(means.loc["test"].join(ranks)), note)

    bias = runs["ouahrane_s4"].metrics.pivot_table("pbias", ["protocol", "model"], "period", sort=False)
    bias = bias[["train", "test", "all"]].reset_index()
    note = f"{PBIAS_NOTE} The paper's sign is the opposite."
    yield TextTable.from_frame("table6_bias", "Table 6. Bias in scenario 4", bias, note)


def _sort_by_protocol(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index().sort_values("protocol", ascending=False, kind="stable")
