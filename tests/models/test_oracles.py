"""The kernel, neighbour, network and forest models against independent reference implementations."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from runoff_cli import ANN, KNN, MNLR, SVR, RandomForest
from runoff_cli.models.folds import Folds
from runoff_cli.models.statistical import lssvm
from runoff_cli.models.statistical.ann import kernels as ann_kernels
from runoff_cli.models.statistical.fitted.trees import TreeEnsemble
from runoff_cli.models.statistical.sorted_rows import SortedRows
from runoff_cli.models.statistical.tree_kernels import TreeConfig
from runoff_cli.models.tuning import make_refit_predictor


def make_dataset(n_samples, seed=0, n_features=3):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(n_samples, n_features))
    return features, 10 + 3 * np.sin(2 * features[:, 0]) + features[:, 1] ** 2 + rng.normal(0, 0.2, n_samples)


X, Y = make_dataset(150)
X_TEST, Y_TEST = make_dataset(300, seed=1)


@pytest.mark.parametrize(("gamma", "sigma"), [(0.1, 0.3), (10, 2), (1000, 20)])
def test_lssvm_solves_the_bordered_system(gamma, sigma):
    def compute_kernel(rows):
        return np.exp(-cdist(rows, X, "sqeuclidean") / (2 * sigma**2))

    ones = np.ones((len(Y), 1))
    system = np.block([[np.zeros((1, 1)), ones.T], [ones, compute_kernel(X) + np.eye(len(Y)) / gamma]])
    bias, *alpha = np.linalg.solve(system, np.r_[0, Y])
    predicted = lssvm.LSSVM(gamma=gamma, sigma=sigma).fit(X, Y).predict(X_TEST)
    np.testing.assert_allclose(predicted, compute_kernel(X_TEST) @ alpha + bias, rtol=1e-7)


def test_lssvm_shortcut_matches_refitting_for_narrow_and_wide_kernels():
    folds, model = Folds(X, Y, (50, 100, 150)), lssvm.LSSVM()
    candidates = [{"gamma": gamma, "sigma": sigma} for gamma in (0.1, 1000) for sigma in np.geomspace(1e-3, 3, 25)]
    fast, expected = (
        make_predictor(model, folds)(candidates)
        for make_predictor in (lssvm.make_lssvm_fold_predictor, make_refit_predictor)
    )
    np.testing.assert_allclose(fast, expected, rtol=1e-7)
    np.testing.assert_allclose(fast[0], np.repeat([Y[:50].mean(), Y[:100].mean()], 50))


def test_fixed_size_lssvm_approximates_the_exact_solution(monkeypatch):
    features, target = make_dataset(1200)
    exact = lssvm.LSSVM(sigma=1.5).fit(features, target).predict(X_TEST)
    monkeypatch.setattr(lssvm, "MAX_EXACT_ROWS", 1000)
    monkeypatch.setattr(lssvm, "N_NYSTROEM_CENTRES", 300)
    fixed = lssvm.LSSVM(sigma=1.5).fit(features, target)
    assert len(fixed.export_state().centres) == 300
    assert np.abs(fixed.predict(X_TEST) - exact).mean() < 0.01


@pytest.mark.parametrize(("n_rows", "k"), [(150, 1), (150, 7), (2500, 5)])
def test_knn_matches_scikit_learn(n_rows, k):
    features, target, weights = *make_dataset(n_rows), (1.0, 0.5, 0.1)
    expected = KNeighborsRegressor(k, weights="distance").fit(features * weights, target).predict(X_TEST * weights)
    np.testing.assert_allclose(KNN(k=k, weights=weights).fit(features, target).predict(X_TEST), expected)


def test_knn_predicts_training_rows_by_leave_one_out():
    expected = cross_val_predict(KNeighborsRegressor(4, weights="distance"), X, Y, cv=LeaveOneOut())
    np.testing.assert_allclose(KNN(k=4).fit(X, Y).predict_fitted_rows(), expected)


def test_knn_gives_exact_matches_all_the_weight():
    fitted = KNN(k=3).fit([[0.0], [0.0], [0.1]], [1.0, 3.0, 100.0])
    assert fitted.predict([[0.0]]) == [2.0]
    assert fitted.predict_fitted_rows().tolist() == [3.0, 1.0, 2.0]


def test_mnlr_recovers_a_quadratic():
    def compute_quadratic(rows):
        return 2 + rows @ [1, 0, -3] + rows**2 @ [0.5, 4, 0]

    np.testing.assert_allclose(
        MNLR().fit(X, compute_quadratic(X)).predict(X_TEST), compute_quadratic(X_TEST), atol=1e-9
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "reference"),
    [(SVR(C=3, gamma=0.3), svm.SVR(C=3, gamma=0.3)), (SVR(kernel="linear"), svm.SVR(kernel="linear"))],
)
def test_svr_matches_scikit_learn(model, reference):
    expected = reference.fit(X, (Y - Y.mean()) / Y.std()).predict(X_TEST) * Y.std() + Y.mean()
    np.testing.assert_allclose(model.fit(X, Y).predict(X_TEST), expected, rtol=1e-8)


def fit_reference_network(alpha, max_iter, seed):
    settings = {"activation": "tanh", "solver": "lbfgs", "alpha": alpha, "max_iter": max_iter}
    network = MLPRegressor(hidden_layer_sizes=(10, 7), random_state=seed, **settings)
    return network.fit(X, (Y - Y.mean()) / Y.std())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_ann_loss_matches_scikit_learn_and_gradient_matches_finite_differences():
    reference = fit_reference_network(alpha=2.0, max_iter=5, seed=0)
    layers = [np.vstack(pair).T for pair in zip(reference.coefs_, reference.intercepts_, strict=True)]
    weights = np.concatenate([layer.ravel() for layer in layers])
    penalties = np.concatenate(
        [np.c_[np.ones_like(matrix.T), np.zeros(len(matrix.T))].ravel() for matrix in reference.coefs_]
    )
    problem = ann_kernels.TrainingProblem(
        np.vstack([X.T, np.ones(len(X))]), (Y - Y.mean()) / Y.std(), 2.0 * penalties / len(X), (10, 7)
    )

    def compute_loss(weights, gradient=None):
        return ann_kernels.compute_loss_and_gradient(
            weights, problem, np.empty_like(weights) if gradient is None else gradient
        )

    gradient = np.empty_like(weights)
    assert compute_loss(weights, gradient) == pytest.approx(reference.loss_, rel=1e-10)
    np.testing.assert_allclose(gradient, approx_fprime(weights, compute_loss), atol=1e-6)


def test_ann_training_is_independent_of_iterations_per_call(monkeypatch):
    expected = ANN(max_iter=30, random_state=0).fit(X, Y).predict(X_TEST)
    monkeypatch.setattr(ann_kernels, "MAX_OPS_PER_CALL", 1)
    predicted = ANN(max_iter=30, random_state=np.random.RandomState(0)).fit(X, Y).predict(X_TEST)
    np.testing.assert_allclose(predicted, expected, rtol=1e-6)


@pytest.mark.parametrize("model", [RandomForest(min_leaf_size=0), KNN(k=0), ANN(hidden=(8,))], ids=repr)
def test_invalid_hyperparameter_raises_value_error(model):
    with pytest.raises(ValueError, match="is invalid"):
        model.fit(X, Y)


def test_numpy_scalars_are_valid_hyperparameters():
    assert KNN(k=np.int64(3), weights=np.float64(2)).fit(X, Y).score(X, Y) == 1


def test_ann_tanh_matches_numpy():
    sums = np.r_[np.linspace(-30, 30, 6001), 1e-300, 1e300][None]
    np.testing.assert_allclose(ann_kernels._apply_tanh(sums)[0], np.tanh(sums[0]), rtol=1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("alpha", [0.1, 1.0, 25.0])
def test_ann_reaches_scikit_learn_loss_in_equal_iterations(alpha):
    def compute_training_loss(seed):
        layers = ANN(alpha=alpha, random_state=seed).fit(X, Y).export_state()
        *hidden, last = layers.weights
        squares = sum((matrix**2).sum() for matrix in (*hidden, last / Y.std()))
        return (((layers.predict(X) - Y) ** 2).mean() / Y.var() + alpha * squares / len(Y)) / 2

    ratios = [compute_training_loss(seed) / fit_reference_network(alpha, 100, seed).loss_ for seed in range(9)]
    assert np.median(ratios) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("min_leaf_size", [1, 3, 20])
def test_cart_tree_matches_scikit_learn(min_leaf_size):
    """Compare only sampled rows: in a small node, several features can partition those identically."""
    features = np.c_[X, np.maximum(X[:, 0] * X[:, 2], 0).round(1)].astype(np.float32)
    rows = SortedRows(features, Y)
    weights, seed = next(rows.iter_bootstraps(0))
    tree = rows.grow_tree(
        TreeConfig(2 * min_leaf_size, 0.0, 4, is_cart=True, min_leaf_size=min_leaf_size), weights, seed
    )
    value = np.where(tree.feature < 0, tree.mean, tree.threshold)
    model = TreeEnsemble.from_node_arrays([(tree.feature, value, tree.left, tree.left + 1)])
    reference = DecisionTreeRegressor(min_samples_leaf=min_leaf_size, random_state=0).fit(features, Y, weights)
    np.testing.assert_allclose(model.predict(features[weights > 0]), reference.predict(features[weights > 0]))


def test_forest_splits_on_another_feature_when_drawn_features_are_constant():
    features = np.c_[np.zeros((len(X), 9)), X[:, 0]]
    forest = RandomForest(n_trees=20, max_features=1, random_state=0).fit(features, X[:, 0])
    assert forest.score(features, X[:, 0]) > 0.95


def test_converted_forest_matches_scikit_learn():
    forest = RandomForestRegressor(10, random_state=0).fit(X, Y)
    np.testing.assert_allclose(TreeEnsemble.from_forest(forest.estimators_).predict(X_TEST), forest.predict(X_TEST))


def test_forest_score_matches_scikit_learn():
    model = RandomForest(n_trees=150, max_features=2, random_state=0).fit(X, Y)
    reference = RandomForestRegressor(150, max_features=2, min_samples_leaf=3, random_state=0).fit(X, Y)
    assert model.score(X_TEST, Y_TEST) == pytest.approx(reference.score(X_TEST, Y_TEST), abs=0.02)
