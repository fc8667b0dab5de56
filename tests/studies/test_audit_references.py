"""The audit scores the baselines, and the models without the decomposition, on the test dates of strict."""

import pandas as pd
import pytest

import runoff_cli
from runoff_cli.scoring.metrics import compute_nse
from tests.builders import make_river

DECOMPOSED = {"inputs": [], "target_lags": "1..2", "leads": 1}
DECOMPOSITION = {"method": "modwt", "modes": 2, "series": ["q_mm"]}


def test_references_equal_the_scores_of_ordinary_runs(runoff, write_config, tmp_path):
    metrics = runoff_cli.run(write_config(**DECOMPOSED), jobs=1, report=False).metrics
    expected = metrics.query("period == 'test'").set_index("model")["nse"]
    output = runoff("audit", write_config(**DECOMPOSED, decomposition=DECOMPOSITION), "--repeats", 1).stdout
    audit = pd.read_csv("results/trial-audit/audit.csv").set_index(["model", "leak"])

    assert audit.loc[("mlr", "no_decomposition"), "nse"] == pytest.approx(expected["mlr"])
    assert audit.loc[("mlr", "no_decomposition"), "gain"] != 0
    assert set(audit["n"]) == {48}
    table = (tmp_path / "results/trial-audit/tables/audit_lead1.md").read_text()
    for name in ("climatology", "persistence"):
        assert audit.loc[name, "nse"].to_dict() == {"none": pytest.approx(expected[name])}
        assert f"| {name} | {expected[name]:.2f} | - |" in table
    assert "| no leak | no decomposition |" in table
    assert f": better than climatology ({expected['climatology']:.2f})" in " ".join(output.split())
    assert f"With no decomposition, mlr scores {expected['mlr']:.2f}" in output


def test_summary_states_that_the_model_is_below_climatology(runoff, write_config):
    path = write_config(**DECOMPOSED, decomposition=DECOMPOSITION, models={"knn": {"k": 1}})
    assert "no better than climatology" in " ".join(runoff("audit", path, "--repeats", 1, "--no-report").stdout.split())


def test_persistence_is_scored_without_target_lags(runoff, write_config):
    assert "do not read" in " ".join(runoff("audit", write_config(), "--repeats", 1, "--no-report").stdout.split())
    audit, flow = pd.read_csv("results/trial-audit/audit.csv").set_index("model"), make_river()["q_mm"].to_numpy()
    assert audit.loc["persistence", "nse"] == pytest.approx(compute_nse(observed=flow[-48:], simulated=flow[-49:-1]))
    assert "no_decomposition" not in set(audit["leak"])


def test_config_that_needs_its_modes_is_audited_with_a_warning(runoff, write_config):
    path = write_config(**DECOMPOSED, decomposition=DECOMPOSITION, models={"knn": {"k": 3, "weights": [1.0] * 6}})
    assert "omits no_decomposition" in " ".join(runoff("audit", path, "--repeats", 1, "--no-report").stderr.split())
    assert "decompose" in set(pd.read_csv("results/trial-audit/audit.csv")["leak"])
