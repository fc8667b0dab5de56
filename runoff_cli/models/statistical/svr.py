"""Epsilon-insensitive support vector regression."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat
lazy from sklearn import svm

from runoff_cli.arrays import Floats
from runoff_cli.models.folds import FoldPredictor, Folds, make_grouped_predictor, sample_rows_evenly
from runoff_cli.models.spec import ModelSpec
from runoff_cli.models.statistical.base import TableRegressor, standardise_target
from runoff_cli.models.statistical.fitted.kernel import KernelExpansion
from runoff_cli.models.statistical.fitted.linear import Linear
from runoff_cli.models.tuning import make_refit_predictor
from runoff_cli.search.base import Params
from runoff_cli.search.grid import Grid

MAX_TRAINING_ROWS = 20_000


@dataclass(kw_only=True, eq=False, repr=False)
class SVR(TableRegressor):
    """Vapnik's support vector regression on the standardised flow.

    Training time is quadratic in the number of rows, so it fits at most 20,000 evenly spaced rows.

    Parameters
    ----------
    kernel
        "rbf" for exp(-gamma d^2), or "linear".
    C
        Inverse of the regularisation strength.
    gamma
        Coefficient of the RBF kernel. The linear kernel ignores it.
    epsilon
        Largest error that incurs no loss, in standard deviations of the target.
    """

    kernel: Literal["rbf", "linear"] = "rbf"
    C: PositiveFloat = 1.0
    gamma: PositiveFloat = 0.1
    epsilon: NonNegativeFloat = 0.1

    def _fit_form(self, features: Floats, target: Floats) -> KernelExpansion | Linear:
        rows = sample_rows_evenly(len(target), MAX_TRAINING_ROWS)
        scaled, mean, std = standardise_target(target[rows])
        regressor = svm.SVR(kernel=self.kernel, C=self.C, gamma=self.gamma, epsilon=self.epsilon)
        regressor.fit(features[rows], scaled)
        weights, bias = regressor.dual_coef_[0] * std, float(regressor.intercept_[0]) * std + mean
        if self.kernel == "linear":
            return Linear(weights @ regressor.support_vectors_, bias)
        return KernelExpansion(regressor.support_vectors_, weights, bias, sigma=(2 * self.gamma) ** -0.5)


def make_svr_fold_predictor(estimator: SVR, folds: Folds) -> FoldPredictor:
    """Build a fold predictor in which linear-kernel candidates that differ only in `gamma` share one fit.

    Parameters
    ----------
    estimator
        Supplies the hyperparameters that a candidate omits.
    folds
        The cross-validation folds.

    Returns
    -------
    FoldPredictor
        A function from candidates to their predictions of the held-out rows.
    """

    def get_key(params: Params) -> tuple[tuple[str, Any], ...]:
        return tuple(({**params, "gamma": None} if params["kernel"] == "linear" else params).items())

    refit = make_refit_predictor(estimator, folds)
    return make_grouped_predictor(estimator, folds, get_key, lambda group: refit(group[:1]))


SPECS = (
    ModelSpec(
        "svr",
        "Support vector regression, RBF or linear kernel",
        SVR,
        Grid(C=(1.0, 10.0, 100.0), gamma=(0.003, 0.03)),
        shortcut=make_svr_fold_predictor,
        max_tuning_rows=4000,
        cost=1.0,
    ),
)
