"""`water_balance`: the stores and fluxes of the conceptual models."""

import numpy as np
import pytest

import runoff_cli
from runoff_cli.errors import UserError
from tests.builders import load_sample, make_config

FULDA = load_sample("fulda")[:"1982"]


def run_model(tmp_path, model, **data):
    settings = make_config(models=[model], validation=0, data={"target": "q_m3s", **data})
    return runoff_cli.run(settings, FULDA, out=tmp_path, jobs=1, report=False)


@pytest.mark.parametrize("area", [2976.41, None])
@pytest.mark.parametrize(
    ("model", "step"), [("hybrid", "daily"), ("hybrid", "monthly"), ("gr4j", "daily"), ("gr2m", "monthly")]
)
def test_balance_closes_at_every_step_including_exchange_and_corrections(tmp_path, model, step, area):
    results = run_model(tmp_path, model, step=step, area_km2=area)
    table = runoff_cli.water_balance(results)
    inflow = table.filter(regex="precipitation|exchange|correction").sum(axis=1)
    change = table.filter(like="_store").sum(axis=1).diff()
    np.testing.assert_allclose(change[1:], (inflow - table["evaporation"] - table["flow"])[1:], atol=1e-8)
    assert table["exchange"].abs().sum() > 1
    assert table["snow_store"].max() > 1
    np.testing.assert_allclose(table["precipitation"], results.record().series["precip_mm"])
    simulated = results.predictions().query("model == @model")["simulated"]
    assert np.corrcoef(table["flow"], simulated)[0, 1] > 0.98  # identical, except for hybrid's residual correction
    if area and model != "hybrid":
        np.testing.assert_allclose(table["flow"], simulated * results.record().mm_per_unit)


def test_regression_model_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="mlr has no stores"):
        runoff_cli.water_balance(run_model(tmp_path, "mlr"))
