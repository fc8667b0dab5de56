"""Skill with little or no gauged flow: `simulate` without a gauge or with gaugings, and `fill` from a short record.

`python -m benchmarks.ungauged SUITE OUT [PART...]`. The only part is `little_flow`.
"""

import numpy as np
import pandas as pd

import runoff_cli
from benchmarks.publish import publish_table
from benchmarks.suite import TEST_FROM, Suite, aggregate_months, run_parts
from runoff_cli.scoring.metrics import compute_nse

QUANTILES_BY_STATISTIC = {"mean": None, "q5": 0.95, "q50": 0.5, "q95": 0.05}
MEDIAN_COLUMNS = ["NSE", "steps covered", "top 2% covered", "ends of the mean's range"]
SHORT_RECORDS = {"One year": (1, "hybrid"), "Two years": (2, "hybrid"), "Two years, with gr4j": (2, "gr4j")}


def _select_gauged_flow(record: pd.DataFrame, region: str, years: int) -> pd.Series:
    """Return the flow of the last `years` years before the test period, and NaN at other dates."""
    end = pd.Timestamp(TEST_FROM[region, "daily"])
    return record["q_mm"].where((record.index >= end - pd.DateOffset(years=years)) & (record.index < end))


def _compute_scores(
    table: pd.DataFrame, statistics: pd.DataFrame, observed_flow: pd.Series, region: str
) -> dict[str, float]:
    """Score the time series in `table` on the test period, and `statistics` on all dates with observed flow."""
    table = table.set_index("date").assign(observed=observed_flow).dropna(subset=["observed", "simulated"])
    test, statistics = table[TEST_FROM[region, "daily"] :], statistics.set_index("statistic")
    is_covered = test["observed"].between(test["lower"], test["upper"])
    scores = {
        "NSE": compute_nse(observed=test["observed"].to_numpy(), simulated=test["simulated"].to_numpy()),
        "steps covered": is_covered.mean(),
        "top 2% covered": is_covered[test["simulated"] >= test["simulated"].quantile(0.98)].mean(),
        "ends of the mean's range": statistics.loc["mean", "upper"] / max(statistics.loc["mean", "lower"], 1e-9),
    }
    for name, level in QUANTILES_BY_STATISTIC.items():
        observed_value = table["observed"].quantile(level) if level else table["observed"].mean()
        scores[f"{name} held"] = statistics.loc[name, "lower"] <= observed_value <= statistics.loc[name, "upper"]
    return scores


def _score_ungauged(suite: Suite, region: str, catchment: str) -> list[dict]:
    """Score `simulate` without flow, with twelve mid-month gaugings, and on monthly weather."""
    record, rows = suite.read_record(region, catchment), []
    area_km2, latitude = suite.read_attributes().loc[catchment, ["area_km2", "latitude"]]
    gaugings = _select_gauged_flow(record, region, 1).where(record.index.day == 15)
    cases = {
        "No gauge": (record, None),
        "Twelve gaugings": (record.assign(q_mm=gaugings), "q_mm"),
        "No gauge, monthly": (aggregate_months(record), None),
    }
    for label, (frame, target) in cases.items():
        if target and frame[target].isna().all():
            continue
        result = runoff_cli.simulate(frame, area=area_km2, latitude=latitude, target=target)
        observed_flow = record["q_mm"] * area_km2 / 86.4
        observed_flow = observed_flow.resample("MS").mean() if result.record.step == "monthly" else observed_flow
        scores = _compute_scores(result.table, result.statistics, observed_flow, region)
        rows.append({"flow known": label, "extrapolated": result.table["extrapolated"].any()} | scores)
    return rows


def _score_short_records(suite: Suite, region: str, catchment: str) -> list[dict]:
    """Score `fill` for each of `SHORT_RECORDS` that has at least 300 gauged days per year."""
    record, rows = suite.read_record(region, catchment), []
    for label, (years, model) in SHORT_RECORDS.items():
        if (flow := _select_gauged_flow(record, region, years)).count() < 300 * years:
            continue
        result = suite.fill_gaps(f"short{years}", region, catchment, record.assign(q_mm=flow), model)
        table = result.table.rename(columns={"flow": "simulated"})
        rows.append({"flow known": label} | _compute_scores(table, result.statistics, record["q_mm"], region))
    return rows


def evaluate_scarce_flow(suite: Suite) -> None:
    """Publish the median scores and the coverage of each statistic, by available flow and region."""
    suite.output_directory.mkdir(parents=True, exist_ok=True)
    scores = pd.concat(map(suite.map_catchments, (_score_ungauged, _score_short_records)))
    scores.to_csv(suite.output_directory / "little_flow.csv")
    groups = pd.concat([scores, scores.assign(region="all")]).groupby(["flow known", "region"], sort=False)
    coverage = groups[[f"{name} held" for name in QUANTILES_BY_STATISTIC]].agg(
        lambda column: np.mean(column.astype(float))
    )
    table = groups.size().rename("rivers").to_frame().join([groups[MEDIAN_COLUMNS].median(), coverage])
    publish_table("skill.md", "little flow", table.loc[scores["flow known"].unique()].reset_index())


if __name__ == "__main__":
    run_parts({"little_flow": evaluate_scarce_flow})
