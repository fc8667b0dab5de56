import numpy as np
import pytest

from benchmarks.oracles.problems import MARS_PROBLEMS, build_daily_problem, build_monthly_problem
from benchmarks.oracles.record import load_cases
from runoff_cli import MARS
from runoff_cli.models.folds import Folds
from runoff_cli.models.statistical.mars.forward import ForwardPass
from runoff_cli.models.statistical.mars.model import SPECS
from runoff_cli.models.tuning import make_refit_predictor
from runoff_cli.search.grid import Grid

DAYS, MONTHS = build_daily_problem("leaf"), build_monthly_problem("cauquenes", 3)
EARTH = {str(case): case for case in load_cases("earth") + load_cases("earth_beyond_the_grid")}
TOLERANCE = 1e-6  # the recordings have six decimals

UNSHIFTED_FEATURE = "earth multiplies by the unshifted feature, MARS by a hinge at its minimum"
TIED_MAXIMUM = "earth's spacing of knots skips a parent's top row if the next row has the same value"
NEARLY_COLLINEAR = "earth adds a mirrored hinge whose linear term is collinear within COLLINEARITY_TOLERANCE"
# Maps "problem [max_terms, penalty, degree]" to the test NSE of MARS minus earth's, and the cause.
EXPECTED_DIFFERENCES = {
    "leaf monthly, 1 lag [15, 2.0, 2]": (0.00004, UNSHIFTED_FEATURE),
    "leaf monthly, 1 lag [15, 4.0, 2]": (0.00004, UNSHIFTED_FEATURE),
    "leaf monthly, 1 lag [15, 6.0, 2]": (0.00004, UNSHIFTED_FEATURE),
    "leaf monthly, 1 lag [21, 3.0, 2]": (0.00380, UNSHIFTED_FEATURE),
    "leaf monthly, 1 lag [30, 2.0, 2]": (0.00579, UNSHIFTED_FEATURE),
    "leaf monthly, 1 lag [30, 4.0, 2]": (0.00579, UNSHIFTED_FEATURE),
    "leaf monthly, 1 lag [30, 6.0, 2]": (-0.01981, UNSHIFTED_FEATURE),
    "leaf daily, 2 days of rain [21, 3.0, 3]": (-0.000004, TIED_MAXIMUM),
    "cauquenes monthly, 1 lag, shortened [61, 3.0, 2]": (-0.03685, NEARLY_COLLINEAR),
}


def predict_test_rows(model, problem):
    return model.fit(problem.features, problem.target).predict(problem.test_features)


def simulate_case(case):
    return predict_test_rows(MARS(**case.params), MARS_PROBLEMS[case.problem]())


def assert_matches_recording(case, simulated):
    np.testing.assert_allclose(simulated[: len(case.first)], case.first, rtol=0, atol=TOLERANCE)
    assert MARS_PROBLEMS[case.problem]().compute_nse(simulated) == pytest.approx(case.nse, abs=TOLERANCE)


@pytest.mark.parametrize("case", [case for name, case in EARTH.items() if name not in EXPECTED_DIFFERENCES], ids=str)
def test_predictions_match_earth(case):
    assert_matches_recording(case, simulate_case(case))


@pytest.mark.parametrize("name", EXPECTED_DIFFERENCES)
def test_predictions_match_earth_despite_a_documented_difference(name, request):
    case, (_, cause) = EARTH[name], EXPECTED_DIFFERENCES[name]
    simulated = simulate_case(case)
    request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError, reason=cause))
    assert_matches_recording(case, simulated)


@pytest.mark.parametrize("name", EXPECTED_DIFFERENCES)
def test_documented_difference_has_its_measured_size(name):
    case, (difference, _) = EARTH[name], EXPECTED_DIFFERENCES[name]
    nse = MARS_PROBLEMS[case.problem]().compute_nse(simulate_case(case))
    assert nse - case.nse == pytest.approx(difference, abs=1e-5)


def test_predictions_match_earth_without_auto_linpreds():
    cases = load_cases("earth_auto_linpreds_false")
    assert {name for name, (_, cause) in EXPECTED_DIFFERENCES.items() if cause == UNSHIFTED_FEATURE} <= set(
        map(str, cases)
    )
    for case in cases:
        assert_matches_recording(case, simulate_case(case))


def test_recordings_cover_the_default_grid():
    for problem in MARS_PROBLEMS:
        settings = [case.params for case in EARTH.values() if case.problem == problem]
        assert [params for params in SPECS[0].grid.list_candidates() if params not in settings] == []


def test_tied_rows_are_sorted_latest_first():
    sort_order = ForwardPass(DAYS.features, DAYS.target, degree=2, n_steps=0).sort_order
    np.testing.assert_array_equal(sort_order, np.argsort(DAYS.features.T, kind="stable")[:, ::-1])


def test_coefficients_and_gcv_match_their_definitions():
    model = MARS(degree=2, penalty=3).fit(DAYS.features, DAYS.target)
    expansion, n_rows = model.export_state(), len(DAYS.target)
    terms = np.ones((n_rows, len(expansion.coefficients)))
    for term, feature, knot, sign in zip(
        expansion.term, expansion.feature, expansion.knot, expansion.sign, strict=True
    ):
        terms[:, term] *= np.maximum(sign * (DAYS.features[:, feature] - knot), 0)
    coefficients, (squared_error,), n_terms, _ = np.linalg.lstsq(terms, DAYS.target)
    np.testing.assert_allclose(expansion.coefficients, coefficients, rtol=1e-7)
    diagnostics = model.describe("abcdef")
    assert diagnostics["terms"] == n_terms
    cost = n_terms + 3 * (n_terms - 1) / 2
    assert diagnostics["gcv"] == pytest.approx(squared_error / n_rows / (1 - cost / n_rows) ** 2)


def test_printed_equation_reproduces_predictions():
    features = MONTHS.features - MONTHS.features.mean(axis=0)  # gives knots of both signs
    model, names = MARS(degree=2).fit(features, MONTHS.target), [f"x[{i}]" for i in range(15)]
    formula = model.describe(names)["equation"].removeprefix("Q = ").replace(" max(", " * max(")
    evaluated = [eval(formula, {"x": row}) for row in features]
    np.testing.assert_allclose(evaluated, model.predict(features), atol=0.2)


def test_interaction_requires_degree_two():
    features = np.random.default_rng(0).uniform(-1, 1, (1000, 3))
    target = np.maximum(features[:, 0], 0) * np.maximum(0.3 - features[:, 1], 0)
    scores = [MARS(degree=degree).fit(features, target).score(features, target) for degree in (1, 2)]
    assert scores[0] < 0.8
    assert scores[1] > 0.995


@pytest.mark.parametrize("degree", [1, 2])
def test_fit_tolerates_rescaled_collinear_and_constant_columns(degree):
    def convert_features(features):
        return np.column_stack([features * 1e-6, features * 1.8 + 1e4, np.full(len(features), 0.1)])

    model = MARS(degree=degree).fit(convert_features(DAYS.features), DAYS.target * 1e6)
    nse = DAYS.compute_nse(model.predict(convert_features(DAYS.test_features)) * 1e-6)
    assert nse == pytest.approx(DAYS.compute_nse(predict_test_rows(MARS(degree=degree), DAYS)), abs=0.02)


@pytest.mark.parametrize("degree", [1, 2])
def test_fit_generalises_with_more_features_than_rows(degree):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(430, 600))
    target = 3 * features[:, 7] + np.abs(features[:, 9]) + rng.normal(0, 0.5, 430)
    model = MARS(max_terms=30, degree=degree).fit(features[:330], target[:330])
    assert model.score(features[330:], target[330:]) > 0.9


def test_constant_target_gives_an_intercept_only_model():
    model = MARS().fit(MONTHS.features, np.full(len(MONTHS.target), 0.1))
    assert model.describe([])["equation"] == "Q = 0.1"


def test_shortcut_matches_refitting_on_a_custom_grid():
    candidates = Grid(max_terms=(40, 3, 8), penalty=(0, 5), degree=(3, 1)).list_candidates()
    arguments = MARS(), Folds(MONTHS.features, MONTHS.target, (2, 9, 100, 200))
    expected = make_refit_predictor(*arguments)(candidates)
    np.testing.assert_array_equal(SPECS[0].shortcut(*arguments)(candidates), expected)
