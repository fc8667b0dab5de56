"""Tables of significance tests between models."""

import numpy as np
import pandas as pd

from runoff_cli.scoring.ranking import BASELINES, ENTRY_COLUMNS, build_entry_labels, select_complete_scores
from runoff_cli.scoring.significance import run_friedman_test, run_pairwise_wilcoxon, select_block_rows
from runoff_cli.timeseries.steps import to_water_year

_GROUP_COLUMNS = ("protocol", "lead", "blocks", "n_blocks")
_STATISTIC_COLUMNS = ("chi_square", "f_statistic", "p_value", "critical_difference", "least_p")
FRIEDMAN_COLUMNS = (*_GROUP_COLUMNS, "model", "mean_rank", *_STATISTIC_COLUMNS)
PAIRWISE_COLUMNS = (*_GROUP_COLUMNS, "first", "second", "first_wins", "median_advantage", "p_value", "p_holm")
type Losses = dict[tuple[str, int], pd.DataFrame]  # by protocol and lead: one row per block, one column per model


def compute_catchment_losses(metrics: pd.DataFrame) -> Losses:
    """Compute each model's loss per catchment: the negated test NSE, which unlike RMSE is scale-free.

    Parameters
    ----------
    metrics
        The rows of metrics.csv.

    Returns
    -------
    Losses
        One row per catchment in which every model has a score. Baselines are excluded.
    """
    losses = {}
    for key, scores in metrics[metrics["period"] == "test"].groupby(["protocol", "lead"], sort=False):
        table = select_complete_scores(scores).assign(entry=build_entry_labels)
        losses[key] = -table.pivot(index="catchment", columns="entry", values="nse").dropna()
    return losses


def compute_water_year_losses(predictions: pd.DataFrame, first_month: int) -> Losses:
    """Compute each model's RMSE per water year of the test period.

    Parameters
    ----------
    predictions
        The predictions table of one catchment.
    first_month
        First month of the water year, from 1 to 12.

    Returns
    -------
    Losses
        One row per water year that every model predicted and `select_block_rows` keeps. Baselines are excluded, and
        so is a test period of a year or less.
    """
    rows = predictions[(predictions["period"] == "test") & ~predictions["model"].isin(BASELINES)]
    rows = rows.assign(
        scenario=rows.get("scenario", ""),
        year=to_water_year(rows["date"].to_numpy(), first_month),
        squared_error=(rows["simulated"] - rows["observed"]) ** 2,
    )
    losses = {}
    for key, errors in rows.groupby(["protocol", "lead"], sort=False, observed=True):
        if errors["date"].max() - errors["date"].min() < pd.Timedelta(days=365):
            continue
        blocks = errors[select_block_rows(errors["year"].to_numpy())]
        yearly_mse = blocks.groupby(["year", *ENTRY_COLUMNS], observed=True)["squared_error"].mean().reset_index()
        table = yearly_mse.assign(entry=build_entry_labels)
        losses[key] = table.pivot(index="year", columns="entry", values="squared_error").dropna() ** 0.5
    return losses


def build_significance_tables(losses: Losses) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Run Friedman's test and the pairwise Wilcoxon tests for each protocol and lead.

    Parameters
    ----------
    losses
        The loss tables. A table with fewer than two blocks or two models is skipped.

    Returns
    -------
    friedman : DataFrame
        `FRIEDMAN_COLUMNS`, with one row per model, best first.
    pairwise : DataFrame
        `PAIRWISE_COLUMNS`, with one row per pair of models.
    """
    ranks, pairs = [], []
    for (protocol, lead), table in losses.items():
        if min(table.shape) < 2:
            continue
        block_type = "catchments" if table.index.name == "catchment" else "water years"
        group = {"protocol": protocol, "lead": lead, "blocks": block_type, "n_blocks": len(table)}
        values, models = table.to_numpy().round(12), table.columns
        friedman = run_friedman_test(values)
        for rank, model in sorted(zip(friedman.mean_ranks.tolist(), models, strict=True)):
            ranks.append(group | vars(friedman) | {"model": model, "mean_rank": rank})
        for first, second, p_value, p_holm in run_pairwise_wilcoxon(values):
            advantages = values[:, second] - values[:, first]
            pair = {"first": models[first], "second": models[second], "p_value": p_value, "p_holm": p_holm}
            wins = {"first_wins": int((advantages > 0).sum()), "median_advantage": np.median(advantages)}
            pairs.append(group | pair | wins)
    return pd.DataFrame(ranks, columns=FRIEDMAN_COLUMNS), pd.DataFrame(pairs, columns=PAIRWISE_COLUMNS)
