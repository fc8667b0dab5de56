"""A compiled k-d tree for the Gamma test. Identical rows are merged into one point, and ties share ranks."""

from typing import NamedTuple

import numpy as np
from numba import njit

from runoff_cli.arrays import Floats, Ints
from runoff_cli.runtime.jit import compile_kernel, helper

LEAF_SIZE = 64
NO_CHILD = 0
# Rows of `shells`, which has a column per group of tied neighbours: the squared radius, the number of rows, and the sum
# of their squared target differences.
RADIUS, COUNT, SUM_SQUARES = range(3)


class KDTree(NamedTuple):
    """A k-d tree, as arrays indexed by node or by point.

    Attributes
    ----------
    points
        Shape (inputs, rows). Merging duplicates leaves unused rows after each leaf.
    start, stop
        The half-open range of each node's points.
    left
        Each node's left child, or `NO_CHILD`. The right child is the next node.
    low, high
        Each node's bounding box, as shape (nodes, inputs).
    counts, mean, variance
        The number of rows merged into each point, and the mean and variance of their targets.
    """

    points: Floats
    start: Ints
    stop: Ints
    left: Ints
    low: Floats
    high: Floats
    counts: Floats
    mean: Floats
    variance: Floats


class QueryBuffers(NamedTuple):
    """Scratch arrays for the neighbour query of one point. All distances are squared.

    Attributes
    ----------
    nearest
        The smallest distances so far, in ascending order.
    indices, distances
        The candidate neighbours and their distances.
    stack, box_distances
        The nodes still to visit, and the distances to their bounding boxes.
    leaf_distances
        The distances to the points of the current leaf.
    """

    nearest: Floats
    indices: Ints
    distances: Floats
    stack: Ints
    box_distances: Floats
    leaf_distances: Floats


@compile_kernel(error_model="numpy", nogil=True)
def compute_neighbour_sums(points: Floats, target: Floats, n_neighbours: int, tolerance: float) -> Floats:
    """Compute delta(k) and gamma(k) as sums over the rows.

    Parameters
    ----------
    points
        The inputs, as shape (inputs, rows). The array is overwritten.
    target
        Shape (rows,). The array is overwritten.
    n_neighbours
        The maximum rank k.
    tolerance
        The difference of distance within which neighbours are tied.

    Returns
    -------
    Floats
        Shape (2, n_neighbours): the sums for delta, then those for gamma.
    """
    tree = _build_tree(points, target)
    n_rows, n_nodes = len(target), len(tree.start)
    indices, distances = np.empty(n_rows + 1, np.uint32), np.empty(n_rows + 1)
    stack, box_distances = np.empty(n_nodes + 1, np.uint32), np.empty(n_nodes + 1)
    buffers = QueryBuffers(np.empty(n_neighbours), indices, distances, stack, box_distances, np.empty(LEAF_SIZE))
    shells, totals = np.empty((3, n_neighbours)), np.zeros((2, n_neighbours))
    for leaf in range(n_nodes):
        if tree.left[leaf] == NO_CHILD:
            for point in range(tree.start[leaf], tree.stop[leaf]):
                n_candidates = _find_neighbours(tree, point, tolerance, buffers)
                _accumulate_ranks(tree, point, tolerance, buffers, n_candidates, shells, totals)
    return totals


@helper(error_model="numpy")
def _build_tree(points: Floats, target: Floats) -> KDTree:
    """Build the tree in place. A node splits its widest input at the mean, so identical rows share a leaf."""
    n_inputs, n_rows = points.shape
    max_nodes = 2 * n_rows
    start, stop, left = np.empty(max_nodes, np.int64), np.empty(max_nodes, np.int64), np.empty(max_nodes, np.int64)
    low, high = np.empty((max_nodes, n_inputs)), np.empty((max_nodes, n_inputs))
    count, variance = np.empty(n_rows), np.empty(n_rows)
    start[0], stop[0] = 0, n_rows
    node, n_nodes = 0, 1
    while node < n_nodes:
        first, end = start[node], stop[node]
        axis, max_width, threshold = 0, 0.0, 0.0
        for d in range(n_inputs):
            minimum, maximum, total = np.inf, -np.inf, 0.0
            for value in points[d, first:end]:
                minimum, maximum, total = min(minimum, value), max(maximum, value), total + value
            low[node, d], high[node, d] = minimum, maximum
            if maximum - minimum > max_width:
                axis, max_width, mean = d, maximum - minimum, total / (end - first)
                threshold = mean if minimum <= mean < maximum else minimum
        if max_width == 0 or end - first <= LEAF_SIZE:
            left[node], stop[node] = NO_CHILD, _merge_duplicates(points, target, count, variance, first, end)
        else:
            middle = _partition_rows(points, target, first, end, axis, threshold)
            left[node] = n_nodes
            start[n_nodes], stop[n_nodes], start[n_nodes + 1], stop[n_nodes + 1] = first, middle, middle, end
            n_nodes += 2
        node += 1
    return KDTree(points, start[:n_nodes], stop[:n_nodes], left[:n_nodes], low, high, count, target, variance)


@helper()
def _partition_rows(points: Floats, target: Floats, start: int, stop: int, axis: int, threshold: float) -> int:
    """Move the rows whose input `axis` is at most `threshold` to the front, and return the index after them."""
    middle = start
    for row in range(start, stop):
        i, j = np.uint64(row), np.uint64(middle)
        middle += points[axis, i] <= threshold  # an unconditional swap is faster than a branch
        target[i], target[j] = target[j], target[i]
        for d in range(len(points)):
            points[d, i], points[d, j] = points[d, j], points[d, i]
    return middle


@helper(error_model="numpy")
def _merge_duplicates(points: Floats, mean: Floats, count: Floats, variance: Floats, start: int, stop: int) -> int:
    """Compact a leaf to its distinct points, with Welford's update of their targets, and return its new `stop`."""
    end = start
    for row in range(start, stop):
        value = mean[row]
        for point in range(start, end):
            d = 0
            while d < len(points) and points[d, point] == points[d, row]:
                d += 1
            if d == len(points):
                count[point] += 1
                deviation = value - mean[point]
                mean[point] += deviation / count[point]
                variance[point] += (deviation * (value - mean[point]) - variance[point]) / count[point]
                break
        else:
            for d in range(len(points)):
                points[d, end] = points[d, row]
            count[end], mean[end], variance[end] = 1.0, value, 0.0
            end += 1
    return end


@njit(inline="always")
def _find_neighbours(tree: KDTree, point: int, tolerance: float, buffers: QueryBuffers) -> int:
    """Write a superset of the nearest neighbours of `point` and their ties to `buffers`, and return its size."""
    points, low, high = tree.points, tree.low, tree.high
    nearest, indices, distances, stack, box_distances, leaf_distances = buffers
    for k in range(len(nearest)):
        nearest[k] = 0.0 if k < tree.counts[point] - 1 else np.inf
    radius = (np.sqrt(nearest[-1]) + tolerance) ** 2
    stack[0], box_distances[0] = 0, 0.0
    top, n_candidates = 1, 0
    while top:
        top -= 1
        if box_distances[top] > radius:
            continue
        node = stack[top]
        if tree.left[node] != NO_CHILD:
            left, right = np.uint32(tree.left[node]), np.uint32(tree.left[node] + 1)
            left_distance = right_distance = 0.0
            for d in range(len(points)):
                value = points[d, np.uint64(point)]
                left_distance += (value - min(max(value, low[left, d]), high[left, d])) ** 2
                right_distance += (value - min(max(value, low[right, d]), high[right, d])) ** 2
            near, far = (left, right) if left_distance <= right_distance else (right, left)
            stack[top], box_distances[top] = far, max(left_distance, right_distance)
            stack[top + 1], box_distances[top + 1] = near, min(left_distance, right_distance)
            top += 2
            continue
        start, size = tree.start[node], tree.stop[node] - tree.start[node]
        for i in range(size):
            leaf_distances[i] = 0.0
        for d in range(len(points)):
            value = points[d, np.uint64(point)]
            for i in range(size):
                leaf_distances[i] += (points[d, np.uint64(start + i)] - value) ** 2
        first_new = n_candidates
        for i in range(size):
            indices[np.uint64(n_candidates)], distances[np.uint64(n_candidates)] = start + i, leaf_distances[i]
            n_candidates += (leaf_distances[i] <= radius) & (start + i != point)
        for candidate in range(first_new, n_candidates):
            displaced = distances[np.uint64(candidate)]
            for k in range(len(nearest)):
                nearest[k], displaced = min(nearest[k], displaced), max(nearest[k], displaced)
        radius = (np.sqrt(nearest[-1]) + tolerance) ** 2
    return n_candidates


@njit(inline="always")
def _accumulate_ranks(
    tree: KDTree, point: int, tolerance: float, buffers: QueryBuffers, n_candidates: int, shells: Floats, totals: Floats
) -> None:
    """Add the rows of `point` to the sums for delta and gamma in `totals`. Tied neighbours form one shell."""
    nearest, indices, distances = buffers.nearest, buffers.indices, buffers.distances
    n_ranks, n_rows = len(nearest), tree.counts[point]
    for k in range(n_ranks):
        shells[RADIUS, k], shells[COUNT, k], shells[SUM_SQUARES, k] = (np.sqrt(nearest[k]) + tolerance) ** 2, 0.0, 0.0
    shells[COUNT, 0], shells[SUM_SQUARES, 0] = n_rows - 1, 2 * n_rows * tree.variance[point]
    n_within = 0
    for i in range(n_candidates):
        indices[np.uint64(n_within)], distances[np.uint64(n_within)] = indices[i], distances[i]
        n_within += distances[i] <= shells[RADIUS, n_ranks - 1]
    for i in range(n_within):
        neighbour, shell = indices[i], 0
        for k in range(n_ranks):
            shell += shells[RADIUS, k] < distances[i]
        mean_square = (tree.mean[point] - tree.mean[neighbour]) ** 2 + tree.variance[point] + tree.variance[neighbour]
        shells[COUNT, shell] += tree.counts[neighbour]
        shells[SUM_SQUARES, shell] += tree.counts[neighbour] * mean_square
    shell, n_ranked = 0, shells[COUNT, 0]
    for rank in range(n_ranks):
        while n_ranked <= rank:
            shell += 1
            n_ranked += shells[COUNT, shell]
        totals[0, rank] += n_rows * nearest[shell]
        totals[1, rank] += n_rows * shells[SUM_SQUARES, shell] / shells[COUNT, shell] / 2
