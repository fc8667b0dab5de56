import numpy as np
import pytest

import runoff_cli
from tests.builders import make_river


def test_each_leak_is_scored_on_the_test_dates_of_strict(write_config, tmp_path):
    protocols = {"strict": {}, "published": {"split": "random", "select": "all_rows"}}
    path = write_config(models={"mlr": {}, "knn": {}}, protocols=protocols)
    audit = runoff_cli.audit(path, out=tmp_path, jobs=1, report=False).table("audit").set_index(["model", "leak"])
    metrics = runoff_cli.run(path, out=tmp_path, jobs=1, report=False).metrics
    strict = metrics.query("protocol == 'strict' and period == 'test'")

    assert list(audit.loc["knn"].index) == ["none", "split", "decompose", "select", "tune", "fit", "published"]
    assert (set(audit["n"]), set(audit["repeats"])) == ({48}, {5})
    assert audit.loc[("mlr", "none"), "nse"] == pytest.approx(strict["nse"].iloc[0])
    assert audit.loc[("mlr", "fit"), "gain"] > 0
    assert audit.loc[("knn", "tune"), "gain"] >= 0
    assert audit.loc[("knn", "split"), "gain_sd"] > 0
    assert audit.loc[("mlr", "decompose"), "gain"] == audit.loc[("mlr", "tune"), "gain"] == 0


def test_random_split_has_no_gain_from_wetter_test_years(write_config, tmp_path):
    frame = make_river(400)
    frame.iloc[320:, 0] *= 0.15
    frame["q_mm"] = (50 + 0.5 * frame["rain_mm"] + np.random.default_rng(0).normal(0, 8, 400)).round(2)
    protocols = {"strict": {}, "shuffled": {"split": "random"}}
    # Without `trust`, a sixfold drop in rain is rejected as a change of unit.
    path = write_config(frame, data={"trust": ["rain_mm"]}, lags=0, inputs=["rain_mm"], protocols=protocols)
    metrics = runoff_cli.run(path, out=tmp_path, jobs=1, report=False).metrics
    scores = metrics.query("model == 'mlr' and period == 'test'")
    audit = runoff_cli.audit(path, out=tmp_path, jobs=1, report=False).table("audit").set_index("leak")
    assert scores["nse"].diff().iloc[1] > 0.25
    assert abs(audit.loc["split", "gain"]) < 0.03
