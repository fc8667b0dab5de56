"""The hybrid model: accuracy, causality, robustness, serialization and mass balance."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from runoff_cli.features.inputs import WeatherVariable
from runoff_cli.models.conceptual.columns import RAIN, TEMPERATURE
from runoff_cli.models.conceptual.forcing_arrays import build_weather_table
from runoff_cli.models.conceptual.gr_models import GR4J
from runoff_cli.models.forcing import Forcing
from runoff_cli.models.hybrid import features, stores
from runoff_cli.models.hybrid.model import Hybrid
from runoff_cli.models.hybrid.network import compute_gradients
from runoff_cli.models.hybrid.parameters import build_parameter_space
from runoff_cli.models.hybrid.states import compute_storage, initialize_run
from runoff_cli.runtime.serialization import decode_value, encode_value

FULDA = pd.read_csv(Path(__file__).parents[2] / "data" / "fulda.csv", parse_dates=["date"], index_col="date")
TRAINING_ROW_COUNT = 2200
MM_PER_M3S = 86.4 / 2976.41


def make_forcing(record, *, step="daily", lead=0, past_flow=True, rain_forecast=False):
    def make_variable(name, is_future_input=False):
        return WeatherVariable(record[name].to_numpy(), np.full(len(record), FULDA[name].mean()), is_future_input)

    return Forcing(
        dates=record.index.to_numpy(),
        step=step,
        precipitation=make_variable("precip_mm", rain_forecast),
        pet=None,
        temperature=make_variable("tmean_c"),
        flow=record.q_m3s.to_numpy() if past_flow else None,
        mm_per_unit=np.full(len(record), MM_PER_M3S),
        latitude=50.7,
        lead=lead,
    )


@cache
def fit_hybrid(**settings):
    training = FULDA[:TRAINING_ROW_COUNT]
    return Hybrid().fit(make_forcing(training, **settings), training.q_m3s.to_numpy())


def compute_test_mse(simulated):
    return np.mean((simulated - FULDA.q_m3s.to_numpy())[TRAINING_ROW_COUNT:] ** 2)


def test_hybrid_without_past_flow_outperforms_gr4j_with_low_bias():
    gr4j = GR4J().fit(make_forcing(FULDA[:TRAINING_ROW_COUNT]), FULDA.q_m3s[:TRAINING_ROW_COUNT].to_numpy())
    simulated = fit_hybrid(past_flow=False).predict(make_forcing(FULDA, past_flow=False))
    assert compute_test_mse(simulated) < compute_test_mse(gr4j.predict(make_forcing(FULDA)))
    assert simulated[TRAINING_ROW_COUNT:].sum() == pytest.approx(FULDA.q_m3s[TRAINING_ROW_COUNT:].sum(), rel=0.1)


@pytest.mark.parametrize("lead", [0, 3])
def test_hybrid_outperforms_persistence(lead):
    persistence = FULDA.q_m3s.shift(max(lead, 1)).to_numpy()
    simulated = fit_hybrid(lead=lead).predict(make_forcing(FULDA, lead=lead))
    assert compute_test_mse(simulated) < 0.7 * compute_test_mse(persistence)


@pytest.mark.parametrize("change_index", [0, 2, 300])
@pytest.mark.parametrize(
    "settings",
    [{"lead": 0}, {"lead": 1}, {"lead": 3}, {"lead": 3, "rain_forecast": True}, {"lead": 2, "past_flow": False}],
)
def test_prediction_uses_only_data_available_at_issue_time(settings, change_index):
    record, lead = FULDA[:400], settings["lead"]
    delays = {"precip_mm": 0 if "rain_forecast" in settings else lead, "tmean_c": lead}
    if "past_flow" not in settings:
        delays["q_m3s"] = max(lead, 1)
    before = fit_hybrid(**settings).predict(make_forcing(record, **settings))
    for column, delay in delays.items():
        perturbed = record.assign(**{column: record[column] + 30 * (np.arange(400) >= change_index)})
        after = fit_hybrid(**settings).predict(make_forcing(perturbed, **settings))
        assert np.flatnonzero(after != before)[0] == change_index + delay, column


@pytest.mark.parametrize("length", [1, 2, 40])
def test_truncated_record_gives_prefix_of_full_prediction(length):
    model, record = fit_hybrid(lead=3), FULDA[2500:]
    expected = model.predict(make_forcing(record, lead=3))
    np.testing.assert_allclose(model.predict(make_forcing(record[:length], lead=3)), expected[:length], rtol=1e-9)


def test_prediction_falls_back_to_weather_during_gauge_outage():
    record = FULDA.assign(q_m3s=FULDA.q_m3s.where(np.arange(len(FULDA)) < TRAINING_ROW_COUNT))
    assert compute_test_mse(fit_hybrid(lead=0).predict(make_forcing(record))) < 0.3 * FULDA.q_m3s.var()


@pytest.mark.parametrize("day", [60, 200], ids=["wet catchment", "dry catchment"])
def test_flood_volume_of_extreme_storm_does_not_exceed_rain(day):
    records = (FULDA[:600].assign(precip_mm=FULDA.precip_mm[:600].mask(np.arange(600) == day, mm)) for mm in (0, 600))
    baseline, storm = (fit_hybrid(past_flow=False).predict(make_forcing(record, past_flow=False)) for record in records)
    flood_mm = (storm - baseline).sum() * MM_PER_M3S
    assert 200 < flood_mm <= 600, f"600 mm of rain gave {flood_mm:.0f} mm of flow, including the learners' correction"


@pytest.mark.parametrize(("step", "frequency", "depth_factor"), [("hourly", "h", 0.1), ("monthly", "MS", 30)])
def test_hourly_and_monthly_fits_support_rain_only_and_flow_gaps(step, frequency, depth_factor):
    record = FULDA[100:500].set_axis(pd.date_range("1980-03-01", periods=400, freq=frequency))
    rain = depth_factor * record.precip_mm
    flow = 70 * rain.ewm(alpha=0.3).mean().where(np.arange(400) % 12 < 5)
    forcing = make_forcing(record.assign(precip_mm=rain, q_m3s=flow), step=step)
    forcing = replace(forcing, temperature=None, mm_per_unit=None, latitude=None)
    simulated = Hybrid().fit(forcing, flow.to_numpy()).predict(forcing)
    assert np.isfinite(simulated).all()
    assert np.nanmean((simulated - flow) ** 2) < 0.2 * flow.var()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_area", [True, False])
def test_all_zero_target_gives_near_zero_prediction(has_area):
    forcing = make_forcing(FULDA[:60].assign(q_m3s=0.0))
    forcing = forcing if has_area else replace(forcing, mm_per_unit=None)
    assert Hybrid().fit(forcing, np.zeros(60)).predict(forcing).mean() < 0.1


def test_serialization_round_trip_preserves_predictions():
    arrays, forcing = {}, make_forcing(FULDA)
    encoded = json.loads(json.dumps(encode_value(fit_hybrid(lead=0).export_state(), arrays)))
    np.testing.assert_array_equal(decode_value(encoded, arrays).predict(forcing), fit_hybrid(lead=0).predict(forcing))


def test_fitted_module_does_not_import_scikit_learn():
    code = "import sys, runoff_cli.models.hybrid.fitted; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("module", ["hybrid.model", "conceptual.gr_models"])
def test_spec_module_does_not_import_numba(module):
    code = f"import sys, runoff_cli.models.{module}; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("step", ["hourly", "daily", "monthly"])
def test_the_stores_close_their_balance_for_any_parameters(step):
    forcing = make_forcing(FULDA[:420], past_flow=False, step=step)
    space = build_parameter_space(forcing, assimilate=False)
    points = np.random.default_rng(0).normal(0, 2, (stores.LANES, len(space.free_names)))
    weather = build_weather_table(forcing)
    parameters, state = initialize_run(space.to_values(points), 1.0, weather)
    weather[-30:, TEMPERATURE] = -10
    initial_storage = sum(compute_storage(parameters, state).values())
    flow = stores.run_stores(parameters, state, weather)

    storage = compute_storage(parameters, state)
    gains, losses = (sum(state[name][0] for name in names) for names in (stores.GAIN_FLUXES, stores.LOSS_FLUXES))
    assert min(flow.min(), state["evaporation"].min(), *(depth.min() for depth in storage.values())) >= 0
    np.testing.assert_allclose(
        sum(storage.values()) - initial_storage, weather[:, RAIN].sum() + gains - losses - flow.sum(axis=0), atol=1e-7
    )


def test_free_parameter_count_is_below_lane_count():
    for step in ("hourly", "daily", "monthly"):
        assert len(build_parameter_space(make_forcing(FULDA, step=step), assimilate=True).free_names) < stores.LANES


def test_fitted_model_is_invariant_to_feature_order(monkeypatch):
    forcing, build_context = make_forcing(FULDA[:300]), features._build_context
    before = fit_hybrid(lead=0).predict(forcing)
    monkeypatch.setattr(features, "_build_context", lambda *args: dict(reversed(build_context(*args).items())))
    np.testing.assert_array_equal(fit_hybrid(lead=0).predict(forcing), before)


def test_network_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    layers = [0.3 * rng.normal(size=shape) for shape in ((1, 5, 4), (1, 4, 3))]
    inputs, target, weights = rng.normal(size=(1, 9, 5)), rng.normal(size=(1, 9)), rng.random((1, 9))

    def compute_loss():
        output = ((np.maximum(inputs @ layers[0], 0) @ layers[1]) * inputs[:, :, :3]).sum(axis=2)
        return np.mean(weights * (output - target) ** 2) / 2

    for layer, gradient in zip(layers, compute_gradients(*layers, inputs, target, weights), strict=True):
        for index in np.ndindex(layer.shape):
            before = compute_loss()
            layer[index] += 1e-7
            assert (compute_loss() - before) / 1e-7 == pytest.approx(gradient[index], abs=1e-4)
