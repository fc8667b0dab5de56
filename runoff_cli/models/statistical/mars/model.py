"""The MARS estimator and its backward pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import itemgetter
from typing import Annotated, override

import numpy as np
from pydantic import Field, PositiveInt

from runoff_cli.arrays import Floats, Ints
from runoff_cli.models.folds import FoldPredictor, Folds, make_grouped_predictor
from runoff_cli.models.predictors import FeatureTable
from runoff_cli.models.spec import ModelSpec
from runoff_cli.models.statistical.base import TableRegressor
from runoff_cli.models.statistical.fitted.hinges import HingeExpansion
from runoff_cli.search.base import Params
from runoff_cli.search.grid import Grid
lazy from runoff_cli.models.statistical.mars.forward import ForwardPass
lazy from runoff_cli.models.statistical.mars.kernels import prune_terms

MAX_GCV_RATIO = 11  # relative to the GCV of the intercept-only model; reached only with many terms on few rows


@dataclass(kw_only=True, eq=False, repr=False)
class MARS(TableRegressor):
    """Q = b + sum of w B, each B a product of up to `degree` hinges max(0, +-(x - knot)) (Friedman 1991).

    The forward pass adds the best mirrored pair of hinges while `max_terms`, which counts the intercept and two
    terms per step, allows it, R squared rises by 0.001, and the GCV stays under 11 times that of the intercept-only
    model. The backward pass drops one term at a time and keeps the model with the lowest

        GCV = RSS / n / (1 - C / n)^2,  C = M + penalty (M - 1) / 2,

    for M terms and n rows, in the target's units squared. These are the conventions of R's earth. That the Ouahrane
    paper's "maximum base function" and "C" are `max_terms` and `penalty` is inferred.

    The default grid and earth's default settings, on 17 problems, make 340 cases. In 333 the test NSE matches earth
    5.3.2 (`fast.k=0`) to six decimals. In the others no knot improves on a linear term, which is represented here
    as a hinge at the feature's minimum. earth uses the unshifted feature, so its products depend on the feature's
    origin. This changes the NSE by -0.020 to +0.006, and matches earth's `Auto.linpreds=FALSE`.

    Larger models differ from earth more often. A tie among a feature's largest values can shift its knots by one
    row, and earth keeps some nearly collinear terms that are rejected here.

    Parameters
    ----------
    max_terms
        Maximum number of terms in the forward pass, including the intercept.
    penalty
        GCV penalty per knot.
    degree
        Maximum number of hinges in a term.
    """

    max_terms: Annotated[int, Field(ge=3, le=500)] = 21
    penalty: Annotated[float, Field(ge=0)] = 2.0
    degree: PositiveInt = 1

    def _fit_form(self, features: Floats, target: Floats) -> HingeExpansion:
        forward = ForwardPass(features, target, self.degree, _count_steps(self.max_terms))
        size = _count_forward_terms(forward, self.max_terms, self.penalty)
        model, self.gcv_ = BackwardPass(forward, size).select_best_model(self.penalty)
        return model

    @override
    def describe(self, feature_names: Sequence[str]) -> dict[str, float | str]:
        model = self.fitted_
        terms = [f"{'-' if weight < 0 else '+'} {abs(weight):.4g}" for weight in model.coefficients]
        for term, feature, knot, sign in zip(model.term, model.feature, model.knot, model.sign, strict=True):
            name = feature_names[feature]
            shifted = f"{name} {'+' if knot < 0 else '-'} {abs(knot):.4g}"
            terms[term] += f" max(0, {shifted if sign > 0 else f'{knot:.4g} - {name}'})"
        equation = " ".join([f"Q = {model.coefficients[0]:.4g}", *terms[1:]])
        return {"gcv": self.gcv_, "terms": len(terms), "equation": equation}


def _count_steps(max_terms: int) -> int:
    return (max_terms - 1) // 2


def _compute_gcv(errors: Floats, sizes: Ints, n_rows: int, penalty: float) -> Floats:
    """Return the GCV of models with RSS `errors` and `sizes` terms. It is infinite without residual freedom."""
    residual_dof = n_rows - sizes - penalty * (sizes - 1) / 2
    return np.divide(errors * n_rows, residual_dof**2, out=np.full(len(sizes), np.inf), where=residual_dof > 0)


def _count_forward_terms(forward: ForwardPass, max_terms: int, penalty: float) -> int:
    """Return the number of terms at which the forward pass stops under `max_terms` and `penalty`."""
    sizes = np.array(forward.term_counts[: _count_steps(max_terms) + 1])
    gcv = _compute_gcv(np.array([forward.compute_rss(size) for size in sizes]), sizes, len(forward.target), penalty)
    exceeds_limit = gcv > MAX_GCV_RATIO * gcv[0]
    return int(sizes[exceeds_limit.argmax() - 1 if exceeds_limit.any() else -1])


class BackwardPass:
    """Backward elimination (Friedman 1991, algorithm 3), which finds one model of each size.

    Parameters
    ----------
    forward
        The completed forward pass.
    n_terms
        Number of its leading terms to start from.
    """

    def __init__(self, forward: ForwardPass, n_terms: int) -> None:
        self.forward = forward
        r_factor, projections = forward.r_factor[:n_terms, :n_terms].copy(), forward.projections[:n_terms].copy()
        self.rss, self.coefficients = prune_terms(r_factor, projections, forward.compute_rss(n_terms))

    def select_best_model(self, penalty: float) -> tuple[HingeExpansion, float]:
        """Select the model with the lowest GCV.

        Parameters
        ----------
        penalty
            GCV penalty per knot.

        Returns
        -------
        tuple
            The model and its GCV.
        """
        gcv = _compute_gcv(self.rss, np.arange(1, len(self.rss) + 1), len(self.forward.target), penalty)
        coefficients = self.coefficients[gcv.argmin()].copy()
        selected = [0, *(np.flatnonzero(coefficients[1:]) + 1)]
        coefficients[0] += self.forward.mean
        hinges = [(index, *hinge) for index, term in enumerate(selected) for hinge in self.forward.terms[term]]
        term, feature, knot, sign = np.array(hinges).reshape(-1, 4).T
        model = HingeExpansion(coefficients[selected], term.astype(np.int32), feature.astype(np.int32), knot, sign)
        return model, float(gcv.min())


def make_mars_fold_predictor(estimator: MARS, folds: Folds) -> FoldPredictor:
    """Build a fold predictor in which candidates with the same `degree` share one forward pass per fold.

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

    def predict_fold(features: Floats, target: Floats, test_features: Floats, group: list[Params]) -> list[Floats]:
        max_terms = max(params["max_terms"] for params in group)
        forward = ForwardPass(features, target, group[0]["degree"], _count_steps(max_terms))
        run_backward_pass, predicted = cache(partial(BackwardPass, forward)), []
        for params in group:
            backward = run_backward_pass(_count_forward_terms(forward, params["max_terms"], params["penalty"]))
            predicted.append(backward.select_best_model(params["penalty"])[0].predict(test_features))
        return predicted

    return make_grouped_predictor(estimator, folds, itemgetter("degree"), partial(folds.predict_folds, predict_fold))


SPECS = (
    ModelSpec(
        "mars",
        "Multivariate adaptive regression splines",
        MARS,
        Grid(max_terms=(5, 15, 30), penalty=(2.0, 4.0, 6.0), degree=(1, 2)),
        shortcut=make_mars_fold_predictor,
        reads=FeatureTable(raw_units=True),
        cost=0.1,
    ),
)
