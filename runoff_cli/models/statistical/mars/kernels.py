"""Compiled knot search and backward elimination of MARS (Friedman 1991).

A candidate is parent * max(0, x - knot). Friedman's update computes its inner product with a vector for all knots
in one pass over the sorted x. The products are kept between steps, so a step costs one pass per new term instead of
one per term of the model.
"""

from typing import NamedTuple

import numpy as np

from runoff_cli.arrays import Floats, Ints, Mask
from runoff_cli.runtime.jit import compile_kernel, helper

EPSILON = 1e-9  # fraction of a squared norm that is attributed to rounding error
COLLINEARITY_TOLERANCE = 1e-5  # min fraction of a candidate's variance that the current terms leave unexplained


class CandidateHinges(NamedTuple):
    """The candidate hinges of one parent term. The last knot is the minimum of x, where a hinge is a linear term.

    Attributes
    ----------
    order
        For each feature, the rows where the parent is non-zero, in descending order of x.
    n_above
        For each knot, the number of those rows that precede it.
    knots
        The knots. This and the following arrays have shape (features, knots).
    sum_squares
        Sum of squared deviations from the hinge's mean. Infinite for an excluded knot.
    dot_self, dot_line, dot_target
        Inner products of the hinge's component orthogonal to the model with itself, with the linear term and with
        the target.
    """

    order: Ints
    n_above: Ints
    knots: Floats
    sum_squares: Floats
    dot_self: Floats
    dot_line: Floats
    dot_target: Floats


@compile_kernel()
def order_ties(columns: Floats, sort_order: Ints) -> None:
    """Reorder tied values so that the later row comes first, as in earth.

    The order of ties can shift the knot of a product, and NumPy's quicksort makes it depend on the processor.
    NumPy's stable sort takes several times as long as quicksort and this function together.

    Parameters
    ----------
    columns
        Transposed feature matrix, of shape (features, rows).
    sort_order
        For each feature, the row indices in descending order of its values. Modified in place.
    """
    n_rows = columns.shape[1]
    tie_of_row, next_rank = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    for f in range(len(columns)):
        tie, previous = 0, np.inf  # a run of equal values is identified by its first rank
        for rank in range(n_rows):
            row = sort_order[f, rank]
            tie = tie if columns[f, row] == previous else rank
            tie_of_row[row], next_rank[rank], previous = tie, rank, columns[f, row]
        for row in range(n_rows - 1, -1, -1):
            sort_order[f, next_rank[tie_of_row[row]]] = row
            next_rank[tie_of_row[row]] += 1


@compile_kernel()
def assign_knots(hinges: CandidateHinges, parent: Floats, columns: Floats, sort_order: Ints, endspan: int) -> None:
    """Fill `hinges.order` and `hinges.knots`, and mark the excluded knots in `hinges.sum_squares`.

    Parameters
    ----------
    hinges
        The candidates, which are modified in place.
    parent
        The value of the parent term at each row.
    columns
        Transposed feature matrix, of shape (features, rows).
    sort_order
        For each feature, the row indices in descending order of its values.
    endspan
        A knot among this many smallest values of a feature is excluded.
    """
    n_rows, line = len(parent), len(hinges.n_above) - 1
    ranks = np.empty(n_rows + 1, np.uint32)
    for f in range(len(columns)):
        n_active = 0
        for rank in range(n_rows):
            ranks[n_active] = rank  # branchless: overwritten unless the count advances
            n_active += parent[sort_order[f, rank]] > 0
        for i in range(n_active):
            hinges.order[f, i] = sort_order[f, ranks[i]]
        for k in range(line):
            rank = ranks[hinges.n_above[k] - 1] + 1
            hinges.knots[f, k] = columns[f, sort_order[f, rank]]
            hinges.sum_squares[f, k] = 0.0 if rank < n_rows - endspan else np.inf
        hinges.knots[f, line], hinges.sum_squares[f, line] = columns[f, sort_order[f, n_rows - 1]], 0.0


@compile_kernel()
def init_inner_products(hinges: CandidateHinges, parent: Floats, columns: Floats, target: Floats) -> None:
    """Compute the inner products of `hinges` for the intercept-only model.

    Parameters
    ----------
    hinges
        The candidates, which are modified in place.
    parent
        The value of the parent term at each row.
    columns
        Transposed feature matrix, of shape (features, rows).
    target
        The centred target.
    """
    order, n_above, knots = hinges.order, hinges.n_above, hinges.knots
    sums = np.empty(len(n_above))
    for f in range(len(columns)):
        previous, start = knots[f, 0], 0
        weight = total = square_weight = first = second = target_weight = product = 0.0
        for k in range(len(n_above)):
            knot_gap = previous - knots[f, k]
            total += knot_gap * weight
            second += knot_gap * (2 * first + knot_gap * square_weight)
            first += knot_gap * square_weight
            product += knot_gap * target_weight
            for i in range(start, n_above[k]):
                row = order[f, np.uint64(i)]
                value = parent[row] * (columns[f, row] - knots[f, k])
                weight += parent[row]
                total += value
                square_weight += parent[row] * parent[row]
                first += parent[row] * value
                second += value * value
                target_weight += parent[row] * target[row]
                product += value * target[row]
            hinges.dot_self[f, k] = second - total * total / len(parent)
            hinges.dot_line[f, k] = second + (knots[f, k] - knots[f, -1]) * first
            hinges.dot_target[f, k] = product
            sums[k], previous, start = total, knots[f, k], n_above[k]
        for k in range(len(n_above)):
            hinges.dot_line[f, k] -= sums[k] * total / len(parent)
            hinges.sum_squares[f, k] += hinges.dot_self[f, k]


@compile_kernel()
def project_out_basis(
    hinges: CandidateHinges, parent: Floats, columns: Floats, basis: Floats, projections: Floats
) -> None:
    """Update the inner products of `hinges` for new basis vectors of the model.

    Parameters
    ----------
    hinges
        The candidates, which are modified in place.
    parent
        The value of the parent term at each row.
    columns
        Transposed feature matrix, of shape (features, rows).
    basis
        The new orthonormal vectors, of shape (vectors, rows).
    projections
        The target's coordinate on each of those vectors.
    """
    order, n_above, knots = hinges.order, hinges.n_above, hinges.knots
    weights, products = np.empty(len(parent)), np.empty(len(n_above))
    for new in range(len(basis)):
        for row in range(len(parent)):
            weights[row] = parent[row] * basis[new, row]
        for f in range(len(columns)):
            previous, start = knots[f, 0], 0
            weight = product = 0.0
            for k in range(len(n_above)):
                product += (previous - knots[f, k]) * weight
                for i in range(start, n_above[k]):
                    active_row = order[f, np.uint64(i)]
                    weight += weights[active_row]
                    product += weights[active_row] * (columns[f, active_row] - knots[f, k])
                products[k], previous, start = product, knots[f, k], n_above[k]
            for k in range(len(n_above)):
                hinges.dot_self[f, k] -= products[k] * products[k]
                hinges.dot_line[f, k] -= products[k] * product
                hinges.dot_target[f, k] -= products[k] * projections[new]


@compile_kernel(error_model="numpy")
def find_best_knot(
    hinges: CandidateHinges, feature_mask: Mask, tolerance: float, max_gain: float
) -> tuple[float, int, int, bool]:
    """Find the candidate that reduces the squared error most.

    A mirrored pair of hinges spans the same space as the linear term and one hinge, so their gains are added.

    Parameters
    ----------
    hinges
        The candidates.
    feature_mask
        Mask of the features to search.
    tolerance
        Minimum fraction of a hinge's variance that the model and the linear term must leave unexplained.
    max_gain
        A knot with at least this gain is rejected.

    Returns
    -------
    tuple
        The gain, the feature index, the knot index, and whether the linear term is new to the model.
    """
    best = (0.0, 0, 0, False)
    line = len(hinges.n_above) - 1
    for f in range(len(feature_mask)):
        if not feature_mask[f]:
            continue
        is_new = hinges.dot_self[f, line] > COLLINEARITY_TOLERANCE * hinges.sum_squares[f, line]
        inverse_norm = 1 / hinges.dot_self[f, line] if is_new else 0.0
        slope = hinges.dot_target[f, line] * inverse_norm
        line_gain = slope * hinges.dot_target[f, line]
        if line_gain > best[0] * (1 + EPSILON):
            best = (line_gain, f, line, is_new)
        for k in range(line):
            residual = hinges.dot_self[f, k] - hinges.dot_line[f, k] ** 2 * inverse_norm
            gain = line_gain + (hinges.dot_target[f, k] - slope * hinges.dot_line[f, k]) ** 2 / residual
            if best[0] * (1 + EPSILON) < gain < max_gain and residual > tolerance * hinges.sum_squares[f, k]:
                best = (gain, f, k, is_new)
    return best


@compile_kernel(error_model="numpy")
def prune_terms(r_factor: Floats, projections: Floats, squared_error: float) -> tuple[Floats, Floats]:
    """Repeatedly drop the term whose removal increases the squared error least. The intercept is never dropped.

    Every prefix of the remaining terms can be evaluated at no extra cost, so those are candidates too, as in earth.

    Parameters
    ----------
    r_factor
        The terms in an orthonormal basis, as an upper triangular matrix. Overwritten.
    projections
        The target's coordinates in that basis. Overwritten.
    squared_error
        Residual sum of squares of the model with all terms.

    Returns
    -------
    tuple
        Squared errors and coefficients. Entry i of each belongs to the best model with i + 1 terms.
    """
    n_terms = len(projections)
    errors, coefficients = np.empty(n_terms), np.empty((n_terms, n_terms))
    remaining, inverse = np.empty(n_terms, np.int64), np.empty((n_terms, n_terms))
    for i in range(n_terms):
        remaining[i], errors[i] = i, np.inf
    for size in range(n_terms, 0, -1):
        _invert_triangular(r_factor, size, inverse)
        error = squared_error
        for last in range(size - 1, -1, -1):
            if error < errors[last]:
                errors[last] = error
                for i in range(n_terms):
                    coefficients[last, i] = 0.0
                for i in range(last + 1):
                    coefficients[last, remaining[i]] = _compute_dot(inverse[i], projections, i, last + 1)
            error += projections[last] ** 2
        weakest, min_loss = 0, np.inf
        for i in range(1, size):
            loss = _compute_dot(inverse[i], projections, i, size) ** 2 / _compute_dot(inverse[i], inverse[i], i, size)
            if loss < min_loss:
                weakest, min_loss = i, loss
        for i in range(weakest, size - 1):
            remaining[i] = remaining[i + 1]
        _drop_column(r_factor, projections, weakest, size)
        squared_error += projections[size - 1] ** 2
    return errors, coefficients


@helper(error_model="numpy")
def _invert_triangular(r_factor: Floats, size: int, inverse: Floats) -> None:
    for i in range(size - 1, -1, -1):
        for j in range(i, size):
            total = 1.0 if i == j else 0.0
            for k in range(i + 1, j + 1):
                total -= r_factor[i, k] * inverse[k, j]
            inverse[i, j] = total / r_factor[i, i]


@helper(error_model="numpy")
def _drop_column(r_factor: Floats, projections: Floats, column: int, size: int) -> None:
    """Delete `column` of `r_factor`, then restore its triangular form by Givens rotations of the basis."""
    for i in range(size):
        for j in range(column, size - 1):
            r_factor[i, j] = r_factor[i, j + 1]
    for i in range(column, size - 1):
        length = np.hypot(r_factor[i, i], r_factor[i + 1, i])
        cos, sin = r_factor[i, i] / length, r_factor[i + 1, i] / length
        for j in range(i, size - 1):
            upper, lower = r_factor[i, j], r_factor[i + 1, j]
            r_factor[i, j], r_factor[i + 1, j] = cos * upper + sin * lower, cos * lower - sin * upper
        projections[i], projections[i + 1] = (
            cos * projections[i] + sin * projections[i + 1],
            cos * projections[i + 1] - sin * projections[i],
        )


@helper()
def _compute_dot(first: Floats, second: Floats, start: int, stop: int) -> float:
    total = 0.0
    for i in range(start, stop):
        total += first[i] * second[i]
    return total
