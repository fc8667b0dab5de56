"""The forward pass of MARS (Friedman 1991, algorithm 2)."""

from dataclasses import dataclass
from math import log, log2
from typing import NamedTuple

import numpy as np

from runoff_cli.arrays import Floats, Ints, Mask
from runoff_cli.models.statistical.mars import kernels

SPAN_ALPHA = 0.05  # Friedman's alpha: the accepted probability that a knot fits a run of noise
MIN_R2_GAIN = 0.001  # the pass stops when a step improves R squared by no more than this
# As in R's earth, the first steps use a stricter collinearity tolerance.
N_INITIAL_STEPS, INITIAL_TOLERANCE = 7, 0.01
MAX_GAIN_RATIO = 10  # as in earth, a knot is rejected if its gain is this many times the previous step's
INTERACTION_ENDSPAN_FACTOR = 3  # a product of hinges near the boundary of the data extrapolates poorly


class Hinge(NamedTuple):
    """The function max(0, sign (x - knot)) of one feature x.

    Attributes
    ----------
    feature
        Index of the feature.
    knot
        Location of the knot, in the feature's units.
    sign
        +1 or -1.
    """

    feature: int
    knot: float
    sign: float


type Term = tuple[Hinge, ...]


@dataclass
class ParentTerm:
    """A term that may still be multiplied by a hinge.

    Attributes
    ----------
    term, values
        The term's hinges, and its value at each row.
    hinges
        The candidate hinges to multiply it by.
    feature_mask
        Mask of the features that the term does not contain yet.
    slot_index
        The term's position in earth's numbering. The intercept has 1, and step s reserves 2s and 2s + 1 even if it
        adds a single hinge.
    n_projected
        Number of basis vectors already projected out of `hinges`.
    """

    term: Term
    values: Floats
    hinges: kernels.CandidateHinges
    feature_mask: Mask
    slot_index: int
    n_projected: int = 1


class ForwardPass:
    """Greedy selection of terms, which the constructor runs. A shorter pass is a prefix of a longer one.

    Parameters
    ----------
    features, target
        Feature matrix of shape (rows, features), and the target of each row.
    degree
        Maximum number of hinges in a term.
    n_steps
        Maximum number of steps, each of which adds up to two terms.

    Attributes
    ----------
    terms
        The terms, in the order of addition.
    term_counts
        The number of terms after each step.
    basis, r_factor
        The QR factorisation of the terms' values, which are `basis.T @ r_factor`.
    projections
        Coordinates of the centred target in the orthonormal `basis`.
    """

    def __init__(self, features: Floats, target: Floats, degree: int, n_steps: int) -> None:
        self.columns = np.array(features.T, dtype=np.float64, order="C")
        self.sort_order = np.argsort(-self.columns, axis=1).astype(np.uint32)
        if degree > 1:
            kernels.order_ties(self.columns, self.sort_order)
        self.mean = float(target.mean())
        self.target = target - self.mean
        self.degree = degree
        max_terms = min(2 * n_steps + 1, len(target))
        self.basis, self.projections = np.empty((max_terms, len(target))), np.empty(max_terms)
        self.r_factor = np.zeros((max_terms, max_terms))
        self.terms: list[Term] = []
        self.parents: list[ParentTerm] = []
        self._add_term((), np.ones(len(target)), slot_index=1)
        self.total_sum_squares = self.last_gain = float(self.target @ self.target)
        self.term_counts = [1]
        while len(self.term_counts) <= n_steps and np.ptp(target) > 0 and self._add_best_pair():
            pass

    def compute_rss(self, n_terms: int) -> float:
        """Compute the residual sum of squares of a least-squares fit to the leading terms.

        Parameters
        ----------
        n_terms
            Number of leading terms, including the intercept.

        Returns
        -------
        float
            The residual sum of squares.
        """
        return max(self.total_sum_squares - float(self.projections[:n_terms] @ self.projections[:n_terms]), 0.0)

    def _add_best_pair(self) -> bool:
        """Add the best pair of hinges.

        As in earth, a parent is eligible only if its `slot_index` is at most the number of terms. After steps that
        added a single hinge, the newest terms therefore become eligible one or more steps late.

        Returns
        -------
        bool
            Whether the pass should continue.
        """
        eligible = [parent for parent in self.parents if parent.slot_index <= len(self.terms)]
        children = [(*self._find_best_child(parent), parent) for parent in eligible]
        gain, feature, index, is_pair, parent = max(children, key=lambda child: child[0])
        if gain <= MIN_R2_GAIN * self.total_sum_squares:
            return False
        knot = float(parent.hinges.knots[feature, index])
        signs = (1.0, -1.0) if is_pair else (1.0,)
        for slot_index, sign in enumerate(signs, start=2 * len(self.term_counts)):
            values = parent.values * np.maximum(sign * (self.columns[feature] - knot), 0.0)
            self._add_term((*parent.term, Hinge(feature, knot, sign)), values, slot_index)
        self.term_counts.append(len(self.terms))
        self.last_gain = gain
        return self.compute_rss(len(self.terms)) > MIN_R2_GAIN * self.total_sum_squares

    def _find_best_child(self, parent: ParentTerm) -> tuple[float, int, int, bool]:
        new = slice(parent.n_projected, len(self.terms))
        kernels.project_out_basis(parent.hinges, parent.values, self.columns, self.basis[new], self.projections[new])
        parent.n_projected = len(self.terms)
        tolerance = INITIAL_TOLERANCE if len(self.term_counts) <= N_INITIAL_STEPS else kernels.COLLINEARITY_TOLERANCE
        return kernels.find_best_knot(parent.hinges, parent.feature_mask, tolerance, MAX_GAIN_RATIO * self.last_gain)

    def _add_term(self, term: Term, values: Floats, slot_index: int) -> None:
        """Add `term` unless the basis already spans it. Gram-Schmidt is applied twice for accuracy."""
        size = len(self.terms)
        basis = self.basis[:size]
        coordinates = basis @ values
        residual = values - coordinates @ basis
        if residual @ residual <= kernels.EPSILON * (values @ values):
            return
        correction = basis @ residual
        residual -= correction @ basis
        norm = np.sqrt(residual @ residual)
        self.r_factor[:size, size], self.r_factor[size, size] = coordinates + correction, norm
        self.basis[size] = residual / norm
        self.projections[size] = self.basis[size] @ self.target
        self.terms.append(term)
        if len(term) < self.degree:
            self.parents.append(self._make_parent(term, values, slot_index))

    def _make_parent(self, term: Term, values: Floats, slot_index: int) -> ParentTerm:
        (n_features, n_rows), n_active = self.columns.shape, int(np.count_nonzero(values))
        n_above, endspan = _compute_knot_spacing(n_rows, n_active, n_features, is_interaction=bool(term))
        order = np.empty((n_features, n_active), np.uint32)
        hinges = kernels.CandidateHinges(order, n_above, *np.empty((5, n_features, len(n_above))))
        kernels.assign_knots(hinges, values, self.columns, self.sort_order, endspan)
        kernels.init_inner_products(hinges, values, self.columns, self.target)
        feature_mask = np.ones(n_features, dtype=bool)
        feature_mask[[hinge.feature for hinge in term]] = False
        return ParentTerm(term, values, hinges, feature_mask, slot_index)


def _compute_knot_spacing(n_rows: int, n_active: int, n_features: int, is_interaction: bool) -> tuple[Ints, int]:
    """Space the candidate knots of a parent term that is non-zero on `n_active` rows.

    Knots are a minspan apart (eq. 43), an endspan from the ends (eq. 45) and centred. The last is the linear term.

    Returns
    -------
    tuple
        The number of the parent's rows above each knot, and the endspan.
    """
    minspan = max(1, int(-log2(-log(1 - SPAN_ALPHA) / (n_features * n_active)) / 2.5))
    endspan = int(3 - log2(SPAN_ALPHA / n_features)) * (INTERACTION_ENDSPAN_FACTOR if is_interaction else 1)
    endspan = max(1, min(endspan, n_rows // 2 - 1))
    n_interior = max(0, n_rows - 2 * endspan)
    margin = min(n_interior, n_interior % minspan or minspan) // 2
    return np.append(np.arange(endspan + margin, n_active, minspan), n_active), endspan
