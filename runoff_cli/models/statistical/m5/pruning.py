"""Compiled linear models and pruning of a grown M5 tree (Wang and Witten 1997).

A model is one coefficient per feature, followed by the intercept.
"""

from typing import NamedTuple

import numpy as np

from runoff_cli.arrays import Floats, Ints
from runoff_cli.models.statistical.fitted.trees import LEAF
from runoff_cli.runtime.jit import compile_kernel, helper

PARAMETER_PENALTY = 2.0
OVERFIT_PENALTY = 10.0  # error multiplier for a node with no more rows than parameters
COLLINEARITY_THRESHOLD = 1.5  # a larger standardised coefficient indicates collinear features
VARIANCE_EPSILON = 1e-10  # fraction of a variance that is attributed to rounding error


class RegressionState(NamedTuple):
    """Work arrays for one node's regression. Entry 0 is the target, and entries 1 to `n_terms` are the terms.

    Attributes
    ----------
    feature
        The feature index of each term.
    mean, norm
        The weighted mean of each variable, and its norm after centring.
    products
        The correlation matrix. After sweeping, column 0 holds the unexplained fraction of the variance, followed by
        the standardised coefficients.
    """

    feature: Ints
    mean: Floats
    norm: Floats
    products: Floats


@compile_kernel(error_model="numpy")
def prune_tree(
    columns: Floats, target: Floats, weights: Floats, feature: Ints, threshold: Floats, left: Ints, size: Floats
) -> tuple[Floats, Ints, Ints]:
    """Fit a linear model at each node, and prune each subtree whose estimated error is not below that model's.

    Parameters
    ----------
    columns
        Transposed feature matrix, of shape (features, rows).
    target, weights
        The target and the weight of each row.
    feature, threshold, left, size
        The tree's arrays, as in `TreeArrays`. `feature` is set to `LEAF` in place at each pruned node.

    Returns
    -------
    tuple
        Each node's model, the indices of the sampled rows, and each node's (start, stop) in those indices.
    """
    n_features, n_nodes = len(columns), len(feature)
    rows, spans = _group_rows(columns, weights, feature, threshold, left)
    models, is_tested = np.empty((n_nodes, n_features + 1)), np.empty((n_nodes, n_features), np.bool_)
    squared_error, n_parameters = np.empty(n_nodes), np.empty(n_nodes)
    width = min(n_features, n_nodes // 2) + 1
    state = RegressionState(np.empty(width, np.int64), np.empty(width), np.empty(width), np.empty((width, width)))
    centred = np.empty((width + 1, len(rows)))
    for node in range(n_nodes - 1, -1, -1):
        if spans[node, 1] == 0:
            continue
        child, is_split, n_terms = left[node], feature[node] != LEAF, 0
        for f in range(n_features):
            is_tested[node, f] = is_split and (f == feature[node] or is_tested[child, f] or is_tested[child + 1, f])
            if is_tested[node, f]:
                n_terms += 1
                state.feature[n_terms] = f
        _compute_correlations(columns, target, weights, rows[spans[node, 0] : spans[node, 1]], state, n_terms, centred)
        n_terms = _select_terms(state, n_terms, size[node])
        _write_model(state, n_terms, models[node])
        unexplained = max(state.products[0, 0], 0.0)
        squared_error[node], n_parameters[node] = unexplained * state.norm[0] ** 2, n_terms + 1
        if is_split:
            subtree_rss = squared_error[child] + squared_error[child + 1]
            n_subtree_params = n_parameters[child] + n_parameters[child + 1] + 1
            leaf_error = _estimate_error(squared_error[node], size[node], n_parameters[node])
            subtree_error = _estimate_error(subtree_rss, size[node], n_subtree_params)
            if unexplained < VARIANCE_EPSILON or leaf_error <= subtree_error:
                feature[node] = LEAF
            else:
                squared_error[node], n_parameters[node] = subtree_rss, n_subtree_params
    return models, rows, spans


@helper(error_model="numpy")
def _estimate_error(squared_error: float, size: float, n_parameters: float) -> float:
    factor = (size + PARAMETER_PENALTY * n_parameters) / (size - n_parameters)
    return np.sqrt(squared_error) * (factor if size > n_parameters else OVERFIT_PENALTY)


@helper()
def _group_rows(columns: Floats, weights: Floats, feature: Ints, threshold: Floats, left: Ints) -> tuple[Ints, Ints]:
    """Return the sampled rows, ordered to be contiguous per node, and each node's span: (0, 0) below a leaf."""
    rows, spans = np.empty(len(weights), np.uint32), np.empty((len(feature), 2), np.int64)
    for node in range(len(feature)):
        spans[node, 0] = spans[node, 1] = 0
    for row in range(len(weights)):
        rows[spans[0, 1]] = row
        spans[0, 1] += weights[row] > 0
    for node in range(len(feature)):
        start, stop = spans[node, 0], spans[node, 1]
        if feature[node] != LEAF and stop > 0:
            middle = start
            for i in range(start, stop):
                moved = rows[i]
                rows[i], rows[middle] = rows[middle], moved
                middle += columns[feature[node], moved] <= threshold[node]
            spans[left[node], 0], spans[left[node], 1] = start, middle
            spans[left[node] + 1, 0], spans[left[node] + 1, 1] = middle, stop
    return rows, spans


@helper(error_model="numpy", fastmath={"reassoc"})
def _compute_correlations(
    columns: Floats, target: Floats, weights: Floats, rows: Ints, state: RegressionState, n_terms: int, centred: Floats
) -> None:
    """Fill `state` with the weighted means, norms and correlations of the target and the terms over `rows`."""
    weight_index, size = len(centred) - 1, 0.0  # the last row of `centred` holds sqrt(weight)
    for r in range(len(rows)):
        centred[weight_index, r] = np.sqrt(weights[rows[r]])
        size += weights[rows[r]]
    for i in range(n_terms + 1):
        total = 0.0
        for r in range(len(rows)):
            centred[i, r] = columns[state.feature[i], rows[r]] if i else target[rows[r]]
            total += weights[rows[r]] * centred[i, r]
        state.mean[i] = mean = total / size
        for r in range(len(rows)):
            centred[i, r] = (centred[i, r] - mean) * centred[weight_index, r]
        for j in range(i + 1):
            total = 0.0
            for r in range(len(rows)):
                total += centred[i, r] * centred[j, r]
            state.products[i, j] = total
        state.norm[i] = np.sqrt(total) if total > 0 else 1.0
        for j in range(i + 1):
            state.products[i, j] = state.products[j, i] = state.products[i, j] / (state.norm[i] * state.norm[j])


@helper(error_model="numpy")
def _select_terms(state: RegressionState, n_terms: int, size: float) -> int:
    """Fit least squares, drop collinear terms, then drop the weakest while Akaike's criterion improves."""
    products, term = state.products, 1
    while term <= n_terms:
        if products[term, term] > VARIANCE_EPSILON:
            _apply_sweep(products, term, n_terms)
            term += 1
        else:
            n_terms = _remove_term(state, term, n_terms)
    while n_terms:
        term = _find_extreme_term(products, n_terms, 1.0)
        if abs(products[term, 0]) <= COLLINEARITY_THRESHOLD:
            break
        _apply_sweep(products, term, n_terms)
        n_terms = _remove_term(state, term, n_terms)
    noise = max(products[0, 0], VARIANCE_EPSILON) / (size - n_terms - 1)
    while n_terms:
        term = _find_extreme_term(products, n_terms, -1.0)
        if products[term, 0] ** 2 / -products[term, term] >= 2 * noise:
            break
        _apply_sweep(products, term, n_terms)
        n_terms = _remove_term(state, term, n_terms)
    return n_terms


@helper()
def _find_extreme_term(products: Floats, n_terms: int, sign: float) -> int:
    """Return the term with the largest (`sign` 1) or smallest (`sign` -1) absolute standardised coefficient."""
    extreme = 1
    for term in range(2, n_terms + 1):
        if sign * abs(products[term, 0]) > sign * abs(products[extreme, 0]):
            extreme = term
    return extreme


@helper(error_model="numpy")
def _apply_sweep(products: Floats, term: int, n_terms: int) -> None:
    """Add `term` to the regression, or remove it, with the sweep operator (Goodnight 1979)."""
    inverse_pivot = 1 / products[term, term]
    for i in range(n_terms + 1):
        if i != term:
            factor = products[i, term] * inverse_pivot
            for j in range(n_terms + 1):
                products[i, j] -= factor * products[term, j]
            products[i, term] = factor
    for j in range(n_terms + 1):
        products[term, j] *= inverse_pivot
    products[term, term] = -inverse_pivot


@helper()
def _remove_term(state: RegressionState, term: int, last: int) -> int:
    """Overwrite `term`, which is not in the regression, with the term `last`. Return the new number of terms."""
    state.feature[term], state.mean[term], state.norm[term] = state.feature[last], state.mean[last], state.norm[last]
    for j in range(last + 1):
        state.products[term, j] = state.products[last, j]
    for i in range(last):
        state.products[i, term] = state.products[i, last]
    return last - 1


@helper(error_model="numpy")
def _write_model(state: RegressionState, n_terms: int, model: Floats) -> None:
    for f in range(len(model)):
        model[f] = 0.0
    model[-1] = state.mean[0]
    for term in range(1, n_terms + 1):
        slope = state.products[term, 0] * state.norm[0] / state.norm[term]
        model[state.feature[term]] = slope
        model[-1] -= slope * state.mean[term]
