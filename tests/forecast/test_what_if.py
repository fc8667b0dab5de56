"""`simulate --run`, and the uncertainty intervals of `fill` for a short record."""

import numpy as np
import pandas as pd
import pytest

import runoff_cli
from runoff_cli.errors import UserError
from runoff_cli.models.conceptual.evaporation import adjust_pet_for_warming, compute_oudin_pet
from runoff_cli.models.hybrid.model import Hybrid
from tests.builders import load_sample, make_config
from tests.forecast.helpers import get_warnings

CAUQUENES = load_sample("cauquenes")[["precip_mm", "pet_mm", "tmean_c", "q_m3s"]]
RECORD = CAUQUENES["1995":"2002"]
DATA_SETTINGS = {"target": "q_m3s", "area_km2": 622.1, "latitude": -36.02}
DRIER = {"precipitation": "-10%", "temperature": 2}


def run_scenario(directory, frame=RECORD, data=DATA_SETTINGS, **settings):
    config = make_config(data=data, **{"models": ["hybrid"]} | settings)
    return runoff_cli.run(config, frame, out=directory, jobs=1, report=False)


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    return run_scenario(tmp_path_factory.mktemp("what_if"))


def compute_mean_change(results, *data, **options):
    return runoff_cli.simulate(*data, run=results, **options).statistics["change_percent"][0]


def test_simulation_without_change_reproduces_run_without_fitting(saved_run, monkeypatch):
    monkeypatch.setattr(Hybrid, "fit", None)
    table = runoff_cli.simulate(run=saved_run).table
    merged = saved_run.predictions().query("model == 'hybrid' and period == 'test'").merge(table, on="date")
    np.testing.assert_allclose(merged["simulated_x"], merged["simulated_y"], rtol=1e-9)
    assert compute_mean_change(saved_run, change={"precipitation": "0%"}) == 0


def test_less_rain_and_warming_each_reduce_flow(saved_run):
    rain, warming, combined = (
        compute_mean_change(saved_run, change=change) for change in (["precipitation=-10%"], ["temperature=+2"], DRIER)
    )
    assert -30 < rain < -10  # the precipitation elasticity of flow is above 1
    assert -15 < warming < -1
    assert combined < min(rain, warming)


def test_pet_adjustment_matches_oudin_formula():
    temperature = np.array([1.0, 12.0, 28.0])
    np.testing.assert_allclose(
        adjust_pet_for_warming(compute_oudin_pet(temperature, 30), temperature, 2),
        compute_oudin_pet(temperature + 2, 30),
    )


def test_file_of_changed_weather_matches_change_argument(saved_run):
    altered = RECORD.eval("precip_mm = 0.9 * precip_mm\ntmean_c = tmean_c + 2")
    by_change = runoff_cli.simulate(run=saved_run, change=DRIER).table
    for frame in (altered, altered.drop(columns=["q_m3s", "pet_mm"])):
        np.testing.assert_allclose(runoff_cli.simulate(frame, run=saved_run).table["simulated"], by_change["simulated"])


def test_warming_raises_pet_only_in_warmed_years(saved_run):
    later = RECORD.drop(columns="pet_mm").assign(tmean_c=RECORD["tmean_c"] + 3 * (RECORD.index.year > 2000))
    pet = runoff_cli.simulate(later, run=saved_run).record.frame["pet_mm"] / RECORD["pet_mm"]
    assert (pet[:"2000"] == 1).all()
    assert pet["2001":].between(1.05, 1.5).all()


def test_change_applies_to_imputed_climatology(saved_run):
    rain = RECORD[["precip_mm"]].set_axis(RECORD.index + pd.DateOffset(years=80))
    expected = compute_mean_change(saved_run, change={"temperature": 4})
    assert compute_mean_change(saved_run, rain, change={"temperature": 4}) == pytest.approx(expected, rel=0.3)


def test_scenario_replaces_run_weather_and_keeps_its_warming(saved_run):
    drier = RECORD.eval("precip_mm = 0.8 * precip_mm")
    with_gap = runoff_cli.simulate(drier.assign(precip_mm=drier["precip_mm"]["1999":]), run=saved_run)
    assert with_gap.table["simulated"][:1400].isna().all()
    with pytest.raises(UserError, match='no column "tmean_c", and the run has no "tas"'):
        runoff_cli.simulate(RECORD.rename(columns={"tmean_c": "tas"}), run=saved_run)
    kelvin = RECORD.eval("tmean_c = tmean_c + 275.15")
    actual = compute_mean_change(saved_run, kelvin, reading={"units": {"temperature": "K"}})
    assert actual == pytest.approx(compute_mean_change(saved_run, change={"temperature": 2}))


def test_subset_of_run_weather_gives_zero_change(saved_run):
    assert compute_mean_change(saved_run, RECORD["1998":"1998"]) == pytest.approx(0)


def test_month_with_two_days_of_weather_is_not_filled(tmp_path):
    results = run_scenario(tmp_path, data=DATA_SETTINGS | {"step": "monthly"})
    table = runoff_cli.fill(results, CAUQUENES["2003":"2003-02-02"].drop(columns="q_m3s"), model="gr2m").table
    assert table["source"].tolist()[-2:] == ["gr2m", ""]


def test_weather_of_another_century_is_simulated_on_its_own_dates(saved_run):
    later = RECORD.drop(columns="q_m3s").set_axis(RECORD.index + pd.DateOffset(years=80))
    simulation = runoff_cli.simulate(later, run=saved_run)
    assert simulation.table["date"].tolist() == later.index.tolist()
    assert abs(simulation.statistics["change_percent"][0]) < 1
    warmer = later.drop(columns="pet_mm").eval("tmean_c = tmean_c + 2")
    expected = compute_mean_change(saved_run, change={"temperature": 2})
    assert compute_mean_change(saved_run, warmer) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    ("settings", "model", "is_fitted"),
    [
        ({"models": ["mlr"], "target_lags": 1}, "gr4j", False),
        ({"models": ["mlr"]}, "gr4j", True),
        ({"models": ["gr4j"], "leads": [1, 2]}, "gr4j", True),
        ({"models": ["hybrid", "mlr"], "data": DATA_SETTINGS | {"step": "monthly"}}, "hybrid", False),
    ],
)
def test_scenario_uses_water_balance_model_for_any_run(tmp_path, settings, model, is_fitted):
    messages = []
    simulation = runoff_cli.simulate(run=run_scenario(tmp_path, **settings), change=DRIER, say=messages.append)
    assert simulation.method[0].startswith(model)
    assert -45 < simulation.statistics["change_percent"][0] < -10
    assert any("run's own record" in message for message in messages) == is_fitted


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("precipitation", "NAME=AMOUNT"),
        ("precipitation=-10", "a percentage"),
        ("precipitation=-150%", "from -100"),
        ("temperature=+2%", "degrees Celsius"),
        ("temprature=2", "temperature"),
        ("q_m3s=10%", "cannot be changed"),
    ],
)
def test_invalid_change_raises_user_error(saved_run, change, message):
    with pytest.raises(UserError, match=message):
        runoff_cli.simulate(run=saved_run, change=[change])


def test_command_prints_change_and_writes_files(saved_run, runoff, tmp_path):
    stdout = runoff("simulate", "--run", saved_run.path, "--change", "rain=-10%", "--out", tmp_path).stdout
    assert "precipitation -10%" in stdout
    assert "baseline" in pd.read_csv(tmp_path / "trial-simulated" / "statistics.csv")


@pytest.mark.parametrize("change", ["precip_mm = 0.9 * precip_mm", "tmean_c = tmean_c + 2"])
def test_fill_rejects_another_climate(saved_run, change):
    with pytest.raises(UserError, match="runoff simulate --run"):
        runoff_cli.fill(saved_run, RECORD.eval(change))


def test_fill_accepts_rounded_weather_with_few_revisions(saved_run):
    revised = RECORD.round(1)
    revised.iloc[200:210, 0] += 5
    assert any("revises" in warning for warning in get_warnings(runoff_cli.fill(saved_run, revised, model="gr4j")))


def fill_short_record(directory, first_year, last_year, model):
    short = CAUQUENES.assign(q_m3s=CAUQUENES["q_m3s"][str(first_year) : str(last_year)])
    return runoff_cli.fill(run_scenario(directory, short, models=["mlr"], validation=0), model=model)


def compute_mean_and_interval(directory, year, model):
    """Return the lower bound, the true value and the upper bound of the mean flow, after filling from two years."""
    result, observed = fill_short_record(directory, year, year + 1, model), CAUQUENES["q_m3s"]
    ratio = observed.mean() / result.table.set_index("date")["flow"][observed.notna()].mean()
    mean = result.statistics.iloc[0]
    return mean["lower"], ratio * mean["value"], mean["upper"]


@pytest.mark.parametrize(
    ("model", "year"),
    [("hybrid", 1982), ("hybrid", 1998), ("hybrid", 2015), *(("gr4j", year) for year in range(1986, 2018, 4))],
)
def test_interval_from_two_years_covers_true_mean(tmp_path, model, year):
    lower, true_mean, upper = compute_mean_and_interval(tmp_path, year, model)
    assert lower < true_mean < upper


@pytest.fixture(scope="module")
def gr4j_mean_from_1982(tmp_path_factory):
    return compute_mean_and_interval(tmp_path_factory.mktemp("gr4j_1982"), 1982, "gr4j")


def test_gr4j_upper_bound_from_1982_is_above_true_mean(gr4j_mean_from_1982):
    _, true_mean, upper = gr4j_mean_from_1982
    assert true_mean < upper


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the true mean is 4% below the lower bound")
def test_gr4j_lower_bound_from_1982_is_below_true_mean(gr4j_mean_from_1982):
    lower, true_mean, _ = gr4j_mean_from_1982
    assert lower < true_mean


def test_negative_flow_has_step_intervals_but_no_statistic_intervals(tmp_path):
    tidal = run_scenario(tmp_path, RECORD[:"2000"].eval("q_m3s = q_m3s - 5"), models=["mlr"], non_negative=False)
    result = runoff_cli.fill(tidal, RECORD.drop(columns="q_m3s"))
    assert result.volume_interval is None
    assert result.statistics["lower"].isna().all()
    assert result.table[-700:].eval("lower < flow < upper").all()


def test_longer_record_gives_narrower_volume_interval(tmp_path):
    short, long = (fill_short_record(tmp_path, 1990, last_year, "gr4j") for last_year in (1991, 2005))
    assert np.ptp(long.volume_interval) < np.ptp(short.volume_interval)
    for result in (short, long):
        assert result.statistics.eval("lower <= value <= upper").all()
        assert result.statistics["value"][0] == pytest.approx(result.table["flow"].mean())
