"""Model ranking and recommendation.

The ranking is the mean rank over six metrics, which Anaraki et al. (2023) call the Friedman ranking.
An entry is a model of one scenario.
"""

import pandas as pd

LOWER_IS_BETTER = ("mae", "rmse", "rrmse")
HIGHER_IS_BETTER = ("r", "nse", "kge")
RANKED_METRICS = (*LOWER_IS_BETTER, *HIGHER_IS_BETTER)
BASELINES = ("climatology", "persistence")
ENTRY_COLUMNS = ["scenario", "model"]
RANKING_COLUMNS = ("scenario", "protocol", "lead", "model", "mean_rank", "position", "catchments", *RANKED_METRICS)


def compute_mean_ranks(scores: pd.DataFrame) -> pd.Series:
    """Rank the rows of `scores` by each of `RANKED_METRICS`, and average the ranks.

    Parameters
    ----------
    scores
        One row per entry, with a column for each metric.

    Returns
    -------
    Series
        Each row's mean rank. 1 is best, tied rows get their average rank, and NaN ranks last.
    """
    # Rounded, so that models that differ only by floating-point error tie.
    losses = pd.concat([scores[list(LOWER_IS_BETTER)], -scores[list(HIGHER_IS_BETTER)]], axis=1).round(12)
    return losses.rank(na_option="bottom").mean(axis=1)


def select_complete_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Average `scores` over repeats, for the catchments in which every entry completed every repeat.

    Parameters
    ----------
    scores
        The test metrics of one protocol and lead.

    Returns
    -------
    DataFrame
        `RANKED_METRICS`, with one row per catchment and entry. Baselines are excluded.
    """
    grouped = scores[~scores["model"].isin(BASELINES)].groupby(["catchment", *ENTRY_COLUMNS], sort=False)
    means = grouped[list(RANKED_METRICS)].mean()[grouped.size() == scores["repeat"].nunique()].reset_index()
    entry_count = len(means.drop_duplicates(ENTRY_COLUMNS))
    return means[means.groupby("catchment")["model"].transform("size") == entry_count]


def rank_models(metrics: pd.DataFrame) -> pd.DataFrame:
    """Rank the entries by their test metrics, separately for each protocol and lead.

    Parameters
    ----------
    metrics
        The rows of metrics.csv.

    Returns
    -------
    DataFrame
        `RANKING_COLUMNS`, best entry first. Each metric is the median over catchments.
    """
    rankings = []
    for (protocol, lead), scores in metrics[metrics["period"] == "test"].groupby(["protocol", "lead"], sort=False):
        if (complete_scores := select_complete_scores(scores)).empty:
            continue
        ranks = pd.concat(compute_mean_ranks(rows) for _, rows in complete_scores.groupby("catchment"))
        entries = complete_scores.assign(rank=ranks).groupby(ENTRY_COLUMNS, sort=False)
        table = entries[list(RANKED_METRICS)].median().assign(protocol=protocol, lead=lead)
        table["mean_rank"], table["catchments"] = entries["rank"].mean(), entries.size()
        table["position"] = table["mean_rank"].rank(method="min").astype(int)
        rankings.append(table.sort_values("mean_rank", kind="stable").reset_index())
    return pd.concat(rankings)[list(RANKING_COLUMNS)] if rankings else pd.DataFrame(columns=RANKING_COLUMNS)


def compute_validation_errors(metrics: pd.DataFrame) -> pd.Series:
    """Compute each entry's mean validation RMSE over leads and repeats.

    Parameters
    ----------
    metrics
        One catchment's rows of metrics.csv. Only a protocol without leaks has validation rows.

    Returns
    -------
    Series
        The RMSE by entry label. An entry that failed at any lead or repeat is omitted.
    """
    rows = metrics.assign(entry=build_entry_labels)[metrics["period"] == "validation"]
    errors = rows.pivot_table("rmse", "entry", ["lead", "repeat"], sort=False, observed=True)
    return errors.dropna().mean(axis=1)


def recommend_model(metrics: pd.DataFrame) -> str | None:
    """Select the entry with the lowest validation RMSE, excluding the baselines.

    Parameters
    ----------
    metrics
        One catchment's rows of metrics.csv.

    Returns
    -------
    str or None
        The entry's label, or None if no entry has complete validation scores.
    """
    errors = compute_validation_errors(metrics).drop(index=list(BASELINES), errors="ignore")
    return None if errors.empty else str(errors.idxmin())


def build_entry_labels(table: pd.DataFrame) -> pd.Series:
    """Build the label of each row's entry.

    Parameters
    ----------
    table
        Rows with a `model` column, and optionally a `scenario` column.

    Returns
    -------
    Series
        `scenario/model` if `table` has several scenarios and the model is not a baseline, otherwise the model's name.
    """
    models = table["model"].astype(str)
    if "scenario" not in table or table["scenario"].nunique() < 2:
        return models
    return (table["scenario"].astype(str) + "/" + models).where(~models.isin(BASELINES), models)
