"""Compiled growth of M5 and CART trees on presorted features.

A tree is a set of arrays with one entry per node. Children follow their parent, and the right child directly
follows the left. A row's weight is the number of times that it is in the bootstrap sample.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from runoff_cli.arrays import Floats, Ints
from runoff_cli.models.statistical.fitted.trees import LEAF
from runoff_cli.runtime.jit import compile_kernel, helper

MIN_CHILD_DIVISOR = 5  # each child of an M5 split holds more than 1/5 of its parent's rows
TIE_TOLERANCE = 1e-9  # relative cost difference below which the first of two splits wins, regardless of rounding
VARIANCE_EPSILON = 1e-12  # a child with less than this fraction of its parent's variance counts as constant
TABLE_RESOLUTION = 512  # entries of `TreeConfig.power_table` per unit of relative variance


class TreeConfig(NamedTuple):
    """The split criterion and the stopping rule of a tree.

    Attributes
    ----------
    min_split_size
        Minimum total row weight of a node that is split.
    min_relative_std
        A node is split only if its `TreeArrays.relative_std` exceeds this.
    max_features
        Number of features drawn at each split.
    is_cart
        True for CART's criterion, False for M5's.
    min_leaf_size
        CART only: minimum number of distinct rows in a leaf.
    power
        M5 only: exponent of the variance in the cost of a split.
    power_table
        M5 only: lower bounds from `build_power_table`, which exclude most splits without computing a power.
    """

    min_split_size: int
    min_relative_std: float
    max_features: int
    is_cart: bool
    min_leaf_size: int = 1
    power: float = 1.0
    power_table: Floats = np.empty(0)


class TreeArrays(NamedTuple):
    """An unpruned tree, with one entry per node in each array.

    Attributes
    ----------
    feature
        Index of the split feature, or `LEAF`.
    threshold
        Rows whose feature is at most this value go to the left child.
    left
        Index of the left child.
    size
        Total row weight.
    mean
        Mean of the target.
    relative_std
        Standard deviation of the target, as a fraction of the root's.
    """

    feature: Ints
    threshold: Floats
    left: Ints
    size: Floats
    mean: Floats
    relative_std: Floats


@cache
def build_power_table(power: float) -> Floats:
    """Tabulate `variance ** power` over the relative variances that a child node can have.

    Parameters
    ----------
    power
        The exponent.

    Returns
    -------
    Floats
        Entry i is `(i / TABLE_RESOLUTION) ** power`. Do not modify the result, which is cached.
    """
    return (np.arange((MIN_CHILD_DIVISOR + 1) * TABLE_RESOLUTION) / TABLE_RESOLUTION) ** power


@compile_kernel(error_model="numpy")
def grow_tree(
    columns: Floats, sort_order: Ints, target: Floats, weights: Floats, config: TreeConfig, seed: int
) -> TreeArrays:
    """Grow a tree breadth-first.

    A node's random features depend only on its path, so a stricter stopping rule gives the top of the same tree.

    Parameters
    ----------
    columns
        Transposed feature matrix, of shape (features, rows).
    sort_order
        For each feature, the row indices in ascending order of its values.
    target, weights
        The target and the weight of each row.
    config
        The split criterion and the stopping rule.
    seed
        Seed of the feature draws.

    Returns
    -------
    TreeArrays
        The tree.
    """
    order = _filter_sampled_rows(sort_order, weights)
    n_rows = order.shape[1] - 1
    capacity = 2 * n_rows
    feature, left = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    threshold, size, mean, rel_std = np.empty(capacity), np.empty(capacity), np.empty(capacity), np.empty(capacity)
    starts, stops, keys = np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.empty(capacity, np.uint64)
    moments, drawn = np.empty((len(target), 3)), np.empty(len(columns) + 1, np.int64)
    goes_left, buffer = np.empty(len(target), np.uint8), np.empty(n_rows + 1, np.uint32)
    starts[0], stops[0], keys[0] = 0, n_rows, seed
    node, n_nodes, root_deviation = 0, 1, 0.0
    while node < n_nodes:
        start, stop = starts[node], stops[node]
        size[node], mean[node], deviation = _compute_moments(target, weights, order[0, start:stop], moments)
        if node == 0:
            root_deviation = deviation
        rel_std[node] = deviation / root_deviation if deviation > 0 else 0.0
        feature[node], threshold[node], left[node] = LEAF, 0.0, 0
        if size[node] >= config.min_split_size and rel_std[node] > config.min_relative_std:
            key = _draw_features(keys[node], len(columns), config.max_features, drawn)
            if config.is_cart:
                best, middle = _find_cart_split(columns, order, start, stop, moments, size[node], drawn, config, key)
            else:
                best, middle = _find_m5_split(columns, order, start, stop, moments, size[node], drawn, config)
            if best != LEAF:
                below, above = columns[best, order[best, middle - 1]], columns[best, order[best, middle]]
                midpoint = (below + above) / 2
                feature[node], threshold[node] = best, midpoint if midpoint < above else below
                for i in range(start, stop):
                    goes_left[order[best, i]] = i < middle
                _partition_rows(order, start, stop, goes_left, buffer)
                left[node] = n_nodes
                starts[n_nodes], stops[n_nodes], keys[n_nodes] = start, middle, key
                starts[n_nodes + 1], stops[n_nodes + 1], keys[n_nodes + 1] = middle, stop, ~key
                n_nodes += 2
        node += 1
    return TreeArrays(feature[:node], threshold[:node], left[:node], size[:node], mean[:node], rel_std[:node])


@helper()
def _filter_sampled_rows(sort_order: Ints, weights: Floats) -> Ints:
    """Return `sort_order` without the rows of weight 0, and with one extra column for branchless writes."""
    count = 0
    for weight in weights:
        count += weight > 0
    order = np.empty((len(sort_order), count + 1), np.uint32)
    for f in range(len(sort_order)):
        n_sampled = 0
        for i in range(len(weights)):
            order[f, n_sampled] = sort_order[f, i]  # branchless: overwritten unless the count advances
            n_sampled += weights[sort_order[f, i]] > 0
    return order


@helper(error_model="numpy")
def _compute_moments(target: Floats, weights: Floats, rows: Ints, moments: Floats) -> tuple[float, float, float]:
    """Return a node's size, mean and standard deviation. Write w, w z and w z^2 to `moments`, for z-scores z."""
    origin = target[rows[0]]  # shifting by it gives a constant target a deviation of exactly 0
    size = total = squares = 0.0
    for row in rows:
        size += weights[row]
        total += weights[row] * (target[row] - origin)
    mean = origin + total / size
    for row in rows:
        squares += weights[row] * (target[row] - mean) ** 2
    deviation = np.sqrt(squares / size)
    for row in rows:
        weight, z = weights[row], (target[row] - mean) / deviation
        moments[row, 0], moments[row, 1], moments[row, 2] = weight, weight * z, weight * z * z
    return size, mean, deviation


@helper()
def _draw_features(key: np.uint64, n_features: int, max_features: int, drawn: Ints) -> np.uint64:
    """Fill `drawn` by selection sampling (Knuth 1997, 3.4.2) with Knuth's LCG, and return the LCG's next state."""
    n_drawn = 0
    for f in range(n_features):
        key = key * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        uniform = (key >> np.uint64(32)) / 2.0**32
        drawn[n_drawn] = f
        n_drawn += int(uniform * (n_features - f) < max_features - n_drawn)
    return key


@helper(error_model="numpy")
def _find_m5_split(
    columns: Floats, order: Ints, start: int, stop: int, moments: Floats, size: float, drawn: Ints, config: TreeConfig
) -> tuple[int, int]:
    """Return the feature and position that minimise the sum of size * variance ** power over both children."""
    min_child_size = max(size // MIN_CHILD_DIVISOR, 1.0) + 1
    best, middle, cutoff = LEAF, start, size * (1 - TIE_TOLERANCE)
    powers = config.power_table
    for k in range(config.max_features):
        f = np.uint64(drawn[k])
        n_left = total = squares = 0.0
        for i in range(start, stop - 1):
            row = order[f, np.uint64(i)]
            n_left += moments[row, 0]
            total += moments[row, 1]
            squares += moments[row, 2]
            if n_left < min_child_size:
                continue
            n_right = size - n_left
            if n_right < min_child_size:
                break
            inv_left, inv_right = 1 / n_left, 1 / n_right
            left = abs(squares - total * total * inv_left) * inv_left
            right = abs(size - squares - total * total * inv_right) * inv_right
            left_entry, right_entry = np.uint32(left * TABLE_RESOLUTION), np.uint32(right * TABLE_RESOLUTION)
            bound = n_left * powers[left_entry] + n_right * powers[right_entry]
            if bound < cutoff and columns[f, row] < columns[f, order[f, i + 1]]:
                cost = n_left * left**config.power if left > VARIANCE_EPSILON else 0.0
                cost += n_right * right**config.power if right > VARIANCE_EPSILON else 0.0
                if cost < cutoff:
                    best, middle, cutoff = drawn[k], i + 1, cost - size * TIE_TOLERANCE
    return best, middle


@helper(error_model="numpy")
def _find_cart_split(
    columns: Floats,
    order: Ints,
    start: int,
    stop: int,
    moments: Floats,
    size: float,
    drawn: Ints,
    config: TreeConfig,
    key: np.uint64,
) -> tuple[int, int]:
    """Find the split that minimises the squared error about the means of both children.

    The features are scanned from a random offset, so that ties favour none of them. If no drawn feature can be
    split, such as rain in a dry period, the first other feature that can be split is used.

    Returns
    -------
    tuple
        The feature, or `LEAF` if there is no split, and the position in `order` at which the right child starts.
    """
    best, middle, cutoff, offset = LEAF, start, 0.0, np.int64(key >> np.uint64(16))
    n_drawn, min_leaf_size = config.max_features, config.min_leaf_size
    for k in range(n_drawn + len(columns) if stop - start >= 2 * min_leaf_size else 0):
        if k >= n_drawn and best != LEAF:
            break
        feature = int(drawn[(offset + k) % n_drawn] if k < n_drawn else (offset + k) % len(columns))
        f, n_left, total = np.uint64(feature), 0.0, 0.0
        for i in range(start, stop - min_leaf_size):
            row = order[f, np.uint64(i)]
            n_left += moments[row, 0]
            total += moments[row, 1]
            # The split explains the fraction total^2 / (n_left n_right) of the variance.
            size_product = n_left * (size - n_left)
            if (
                total * total > cutoff * size_product
                and i + 1 - start >= min_leaf_size
                and columns[f, row] < columns[f, order[f, i + 1]]
            ):
                best, middle, cutoff = feature, i + 1, total * total / size_product + TIE_TOLERANCE
    return best, middle


@helper()
def _partition_rows(order: Ints, start: int, stop: int, goes_left: Ints, buffer: Ints) -> None:
    """Stably partition `order[:, start:stop]`, so that the left child's rows come first."""
    for f in range(len(order)):
        n_left, n_right = start, 0
        for i in range(start, stop):
            row = order[f, np.uint64(i)]
            order[f, np.uint64(n_left)] = buffer[np.uint64(n_right)] = row  # branchless: write both
            side = int(goes_left[row])
            n_left, n_right = n_left + side, n_right + 1 - side
        for i in range(n_right):
            order[f, np.uint64(n_left + i)] = buffer[i]
