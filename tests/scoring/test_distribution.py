import numpy as np
import pytest
from scipy import stats

from runoff_cli.scoring.distribution import QUANTILE_LEVELS, PredictiveDistribution
from runoff_cli.scoring.error_model import ErrorModel
from runoff_cli.scoring.events import score_events
from runoff_cli.scoring.intervals import compute_interval_score


def make_normal(*means):
    return PredictiveDistribution(stats.norm.ppf(QUANTILE_LEVELS) + np.array(means)[:, None])


def test_crps_and_exceedance_probability_match_the_normal_distribution():
    z = np.array([-3, -0.4, 0, 1.3, 6])
    expected = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
    np.testing.assert_allclose(make_normal(0, 0, 0, 0, 0).compute_crps(z), expected, atol=0.008)
    np.testing.assert_allclose(make_normal(*z).compute_exceedance_probability(0), stats.norm.cdf(z), atol=0.003)
    assert make_normal(0).compute_quantile(0.93) == pytest.approx(stats.norm.ppf(0.93))


def test_members_mix_with_equal_weight():
    mixture = make_normal(0, 0, 1, 4).mix_members(4)
    for flow in (-1, 0.5, 3.5):
        expected = stats.norm.sf(flow, [0, 0, 1, 4]).mean()
        assert mixture.compute_exceedance_probability(flow) == pytest.approx(expected, abs=0.015)


def test_interval_score_is_minimal_at_the_true_quantiles():
    observed = np.random.default_rng(0).normal(size=50_000)
    scores = [compute_interval_score(observed=observed, lower=-z, upper=z, level=0.9) for z in (1.3, 1.645, 2.0)]
    assert np.mean(scores, axis=1).argmin() == 1


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_interval_width_follows_the_covariates_with_conditional_coverage(level):
    rng = np.random.default_rng(0)
    simulated, is_wet = rng.gamma(1, 5, 9000) + 1, rng.random(9000) < 0.2
    observed = simulated * rng.lognormal(0, np.where(is_wet, 0.4, 0.05))
    covariates, train = np.column_stack([np.log(simulated), is_wet]), np.arange(9000) < 3000
    rows = {"observed": observed[train], "simulated": simulated[train], "error_covariates": covariates[train]}
    model = ErrorModel.fit(**rows, held_out=train[train], floor=0)
    lower, upper = model.predict_distribution(simulated, covariates).compute_interval(level, simulated)
    is_covered = (lower <= observed) & (observed <= upper)
    for subset in (is_wet, ~is_wet, simulated > np.quantile(simulated, 0.9)):
        assert is_covered[subset & ~train].mean() == pytest.approx(level, abs=0.07)
    assert (lower > 0).all()
    assert np.median((upper / lower - 1)[is_wet]) > 4 * np.median((upper / lower - 1)[~is_wet])


def test_interval_of_a_zero_prediction_covers_flow_after_rain():
    rng = np.random.default_rng(0)
    is_wet = rng.random(3000) < 0.1
    observed, simulated = is_wet * (rng.random(3000) < 0.5) * rng.gamma(1, 3, 3000), np.zeros(3000)
    covariates = is_wet[:, None].astype(float)
    model = ErrorModel.fit(
        observed=observed, simulated=simulated, error_covariates=covariates, held_out=simulated == 0, floor=0
    )
    _, upper = model.predict_distribution(simulated, covariates).compute_interval(0.9, simulated)
    assert (observed <= upper)[is_wet].mean() > 0.85
    assert upper[~is_wet].max() < upper[is_wet].min()


def test_event_scores_detect_a_late_and_low_peak():
    observed, simulated = np.array([1, 2, 10, 6, 1, 1.0]), np.array([1, 1, 3, 8, 6, 1.0])
    steps, probability = np.arange(6), simulated / 10
    scores = score_events(
        steps=steps, observed=observed, simulated=simulated, probability=probability, threshold=5, base_rate=0.1
    )
    assert [scores[name] for name in ("hits", "misses", "false_alarms", "floods", "peak_time_error")] == [1] * 5
    assert scores["peak_error_percent"] == pytest.approx(-20)
