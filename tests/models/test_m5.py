from dataclasses import replace

import numpy as np
import pytest

from benchmarks.oracles.problems import PROBLEMS, build_daily_problem, build_monthly_problem
from benchmarks.oracles.record import load_cases
from runoff_cli.models.folds import Folds
from runoff_cli.models.statistical.m5 import forest as rf_m5
from runoff_cli.models.statistical.m5 import tree as m5
from runoff_cli.models.statistical.m5.forest import M5Forest
from runoff_cli.models.statistical.m5.tree import M5
from runoff_cli.models.tuning import make_refit_predictor
from runoff_cli.search.grid import Grid

MONTHS = build_monthly_problem("cauquenes", 3)
TOLERANCE = 1e-5  # in the flow's units
# Test rows so far outside their leaf's range that M5 clips a feature, which Weka does not.
# Maps "problem [min_leaf_size]" to {row: M5's prediction minus Weka's}.
CLIPPED_ROWS = {
    "leaf daily [4]": {224: -0.084404, 358: 0.00015, 433: 0.186885, 516: 0.270475},
    "leaf daily [16]": {358: 0.000108},
    "fulda daily [4]": {31: 0.008023},
    "fulda daily [16]": {31: 0.008023},
}


def predict_test_rows(model, problem):
    return model.fit(problem.features, problem.target).predict(problem.test_features)


def remove_clipping(fitted):
    terms = fitted.terms.copy()
    terms[:, 1:] = -np.inf, np.inf
    return replace(fitted, terms=terms)


@pytest.mark.parametrize("case", load_cases("weka_m5p"), ids=str)
class TestAgainstWekaM5P:
    def test_predictions_differ_only_in_clipped_rows(self, case):
        problem = PROBLEMS[case.problem]()
        simulated = predict_test_rows(M5(**case.params), problem)
        expected = np.zeros(len(simulated))
        for row, difference in CLIPPED_ROWS.get(str(case), {}).items():
            expected[row] = difference
        np.testing.assert_allclose(simulated - case.first, expected, rtol=0, atol=TOLERANCE)

    def test_predictions_match_without_clipping(self, case):
        problem = PROBLEMS[case.problem]()
        fitted = remove_clipping(M5(**case.params).fit(problem.features, problem.target).export_state())
        np.testing.assert_allclose(fitted.predict(problem.test_features), case.first, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("case", load_cases("weka_bagged_m5p"), ids=str)
def test_bagged_trees_match_weka_nse(case):
    problem = PROBLEMS[case.problem]()
    simulated = predict_test_rows(M5Forest(random_state=1, **case.params), problem)
    assert problem.compute_nse(simulated) == pytest.approx(case.nse, abs=0.02)


@pytest.mark.parametrize(("criterion", "power"), [("sdr", 0.5), ("m5p", 0.2)])
def test_first_split_matches_brute_force_search(criterion, power):
    features, target = MONTHS.features, MONTHS.target
    costs = {}
    for feature, column in enumerate(features.T):
        values = np.unique(column)
        for threshold in (values[1:] + values[:-1]) / 2:
            sides = target[column <= threshold], target[column > threshold]
            if min(map(len, sides)) > len(target) // 5:
                costs[feature, threshold] = sum(len(side) * side.var() ** power for side in sides)
    fitted = M5(criterion=criterion).fit(features, target).export_state()
    assert (fitted.feature[0], fitted.threshold[0]) == min(costs, key=costs.get)


def test_linear_target_gives_a_single_leaf():
    features = np.random.default_rng(0).normal(size=(300, 4))
    target = 1 + 2 * features[:, 0] - 3 * features[:, 2]
    model = M5().fit(features, target)
    assert model.describe("abcd") == {"leaves": 1, "first_split": "none"}
    np.testing.assert_allclose(model.predict(features), target, atol=1e-9)


def test_leaf_model_extrapolates_by_one_range_width():
    x = np.linspace(0, 1, 50)[:, None]
    predicted = M5().fit(x, 3 * x[:, 0]).predict([[-9.0], [1.5], [2.0], [100.0]])
    np.testing.assert_allclose(predicted, [-3, 4.5, 6, 6])


@pytest.mark.parametrize("model", [M5(), M5Forest(n_trees=5, random_state=0)], ids=["m5", "rf_m5"])
class TestBothModels:
    def test_predictions_are_scale_invariant(self, model):
        problem = build_daily_problem("leaf")
        model.fit(problem.features * 1024, problem.target * 1e-6)
        converted = model.predict(problem.test_features * 1024) * 1e6
        np.testing.assert_allclose(converted, predict_test_rows(model, problem), atol=1e-6)

    def test_fit_tolerates_collinear_and_constant_columns(self, model):
        def pad_features(features):
            return np.column_stack([features, 2 * features + 1, np.full(len(features), 0.1)])

        problem = build_daily_problem("leaf")
        simulated = model.fit(pad_features(problem.features), problem.target).predict(
            pad_features(problem.test_features)
        )
        assert problem.compute_nse(simulated) > 0.88

    def test_fit_generalises_with_more_features_than_rows(self, model):
        features = np.random.default_rng(0).normal(size=(430, 600))
        target = 3 * features[:, 7] + np.abs(features[:, 9])
        simulated = model.fit(features[:330], target[:330]).predict(features[330:])
        assert np.mean((simulated - target[330:]) ** 2) < 0.3 * target.var()

    def test_constant_target_is_reproduced(self, model):
        np.testing.assert_allclose(model.fit(MONTHS.features, 0 * MONTHS.target + 0.1).predict(MONTHS.features), 0.1)


@pytest.mark.parametrize(
    ("spec", "extra_values"), [(m5.SPECS[0], {}), (rf_m5.SPECS[0], {"n_trees": (3, 1), "feature_share": (0.2, 1.0)})]
)
def test_shortcut_matches_refitting_on_a_custom_grid(spec, extra_values):
    grid = Grid(min_leaf_size=(500, 1, 20), split_threshold=(0.5, 0), criterion=("sdr", "m5p"), **extra_values)
    arguments = spec.build_estimator({}, 3), Folds(MONTHS.features, MONTHS.target, (3, 100, 200))
    expected = make_refit_predictor(*arguments)(grid.list_candidates())
    np.testing.assert_array_equal(spec.shortcut(*arguments)(grid.list_candidates()), expected)
