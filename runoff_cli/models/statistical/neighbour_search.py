"""Nearest-neighbour search and inverse-distance weighting."""

import numpy as np
lazy from scipy.spatial import KDTree

from runoff_cli.arrays import Floats, Ints
from runoff_cli.runtime.jit import compile_kernel

# A k-d tree is faster than brute force only with many points in few dimensions.
MIN_KD_TREE_POINTS = 2000
MAX_KD_TREE_FEATURES = 10
MAX_BATCH_QUERIES, MAX_BATCH_PAIRS = 64, 256  # a pair is one query under one weighting
FLOAT32_TOLERANCE = 4e-7  # bounds the relative error that each feature adds in single precision


def find_neighbours(queries: Floats, points: Floats, k: int, train_sizes: Ints | None = None) -> tuple[Floats, Ints]:
    """Find the `k` nearest points to each query, by Euclidean distance.

    Parameters
    ----------
    queries, points
        Shapes (queries, features) and (points, features).
    k
        Number of neighbours. It is capped at the number of points.
    train_sizes
        For each query, the number of leading points to search. None means all.

    Returns
    -------
    tuple
        Distances and indices, each of shape (queries, k), nearest first. If a query has fewer than `k` points to
        search, the remaining distances are infinite.
    """
    k, train_sizes = min(k, len(points)), np.full(len(queries), len(points)) if train_sizes is None else train_sizes
    if not should_use_kd_tree(points):
        unit_weights = np.ones((1, points.shape[1]))
        return BruteForceIndex(points).find_neighbours(queries, train_sizes, unit_weights, np.array([k]))
    distances, indices = np.empty((len(queries), k)), np.empty((len(queries), k), dtype=np.int64)
    for count in np.unique(train_sizes):
        rows = train_sizes == count
        distances[rows], indices[rows] = KDTree(points[:count]).query(queries[rows], k=np.arange(1, k + 1))
    return distances, np.where(np.isinf(distances), 0, indices)


def should_use_kd_tree(points: Floats) -> bool:
    """Choose between a k-d tree and brute force.

    Parameters
    ----------
    points
        Shape (points, features).

    Returns
    -------
    bool
        True if a k-d tree is expected to be faster.
    """
    return len(points) >= MIN_KD_TREE_POINTS and points.shape[1] <= MAX_KD_TREE_FEATURES


class BruteForceIndex:
    """Exhaustive neighbour search under several weightings of the features at once.

    Parameters
    ----------
    points
        Shape (points, features).
    """

    def __init__(self, points: Floats) -> None:
        self.points = np.array(points, dtype=np.float64, order="C")
        self.points_float32 = self.points.astype(np.float32)
        self.half_squares = self.points_float32**2 / 2

    def find_neighbours(
        self, queries: Floats, train_sizes: Ints, weights: Floats, k_values: Ints
    ) -> tuple[Floats, Ints]:
        """Find the nearest points to each query under each weighting.

        A float32 pass shortlists a few points, whose distances are then computed in float64. That pass scores each
        point p by |p|^2 / 2 - p.q, which has the same order as its distance from the query q. The scores are one
        matrix product: p is extended by its half squared norms under all weightings, and q by a one-hot vector that
        selects its weighting.

        Parameters
        ----------
        queries
            Shape (queries, features).
        train_sizes
            For each query, the number of leading points to search.
        weights
            Feature weights, of shape (weightings, features).
        k_values
            Number of neighbours for each weighting.

        Returns
        -------
        tuple
            Distances and indices, each of shape (queries * weightings, max(k_values)), ordered by query and then by
            weighting. Unused entries have an infinite distance.
        """
        n_weightings, n_features = weights.shape
        queries, squared = np.array(queries, dtype=np.float64, order="C"), (weights**2).astype(np.float32)
        half_norms = self.half_squares @ squared.T
        margins = FLOAT32_TOLERANCE * (n_features + 4) * (half_norms.max(axis=0) + queries**2 @ squared.T)
        augmented = np.concatenate([self.points_float32, half_norms], axis=1)
        distances = np.full((len(queries) * n_weightings, k_values.max()), np.inf)
        indices = np.zeros(distances.shape, dtype=np.int64)
        batch_size = min(max(MAX_BATCH_PAIRS // n_weightings, 1), MAX_BATCH_QUERIES)
        for start in range(0, len(queries), batch_size):
            rows = slice(start, start + batch_size)
            pairs = slice(rows.start * n_weightings, rows.stop * n_weightings)
            batch, sizes, outputs = queries[rows], train_sizes[rows], (distances[pairs], indices[pairs])
            scores = augmented[: sizes.max()] @ _build_pair_matrix(batch, squared).T
            limits = _estimate_kth_smallest(scores, sizes, k_values) + margins[rows].ravel()
            _select_nearest(batch, self.points, sizes, weights, k_values, scores, limits, *outputs)
        return distances, indices


@compile_kernel()
def _build_pair_matrix(queries: Floats, squared_weights: Floats) -> Floats:
    """Return a row for each query q and weighting w: -q w^2, followed by the one-hot encoding of the weighting."""
    n_weightings, n_features = squared_weights.shape
    pairs = np.empty((len(queries) * n_weightings, n_features + n_weightings), dtype=np.float32)
    for pair in range(len(pairs)):
        query, weighting = pair // n_weightings, pair % n_weightings
        for feature in range(n_features):
            pairs[pair, feature] = -queries[query, feature] * squared_weights[weighting, feature]
        for column in range(n_weightings):
            pairs[pair, np.uint64(n_features + column)] = column == weighting
    return pairs


@compile_kernel(fastmath={"nnan", "nsz"})
def _estimate_kth_smallest(scores: Floats, train_sizes: Ints, k_values: Ints) -> Floats:
    """Bound each column's k-th smallest score from above, by the k-th smallest minimum of interleaved row groups.

    Scores beyond a query's `train_sizes` are set to infinity. With a column per pair, every inner loop vectorises.

    Returns
    -------
    Floats
        The bound for each column.
    """
    max_k, width = 1, scores.shape[1]
    for pair in range(width):
        max_k = max(max_k, k_values[pair % len(k_values)])
        for excluded in range(train_sizes[pair // len(k_values)], len(scores)):
            scores[excluded, pair] = np.inf
    n_groups = 3 * max_k
    minima, bounds = np.empty((n_groups, width), dtype=np.float32), np.empty(width, dtype=np.float32)
    for group in range(n_groups):
        for pair in range(width):
            minima[group, pair] = np.inf
        for point in range(group, len(scores), n_groups):
            for pair in range(width):
                minima[group, pair] = min(minima[group, pair], scores[point, pair])
    for rank in range(max_k):
        for group in range(rank + 1, n_groups):
            for pair in range(width):
                low, high = minima[rank, pair], minima[group, pair]
                minima[rank, pair], minima[group, pair] = min(low, high), max(low, high)
    for pair in range(width):
        bounds[pair] = minima[k_values[pair % len(k_values)] - 1, pair]
    return bounds


@compile_kernel(fastmath={"reassoc"})
def _select_nearest(
    queries: Floats,
    points: Floats,
    train_sizes: Ints,
    weights: Floats,
    k_values: Ints,
    scores: Floats,
    limits: Floats,
    distances: Floats,
    indices: Ints,
) -> None:
    """Insertion-sort the points with `scores` within `limits` into `distances` and `indices`, earlier points first.

    The query and the point are weighted before subtraction, as in a fitted model, so that ties break identically.
    """
    shortlist, weighted = np.empty(len(scores) + 1, dtype=np.int64), np.empty(points.shape[1])
    for pair in range(len(limits)):
        query, weighting = pair // len(k_values), pair % len(k_values)
        count, limit, last = 0, limits[pair], k_values[weighting] - 1
        for point in range(train_sizes[query]):  # branchless, because a branch would often be mispredicted
            shortlist[np.uint64(count)] = point
            count += not scores[point, pair] > limit
        for feature in range(points.shape[1]):
            weighted[feature] = queries[query, feature] * weights[weighting, feature]
        for index in range(count):
            point, total = shortlist[index], 0.0
            for feature in range(points.shape[1]):
                total += (weighted[feature] - points[point, feature] * weights[weighting, feature]) ** 2
            distance = np.sqrt(total)
            if distance < distances[pair, last]:
                rank = min(index, last)
                while rank > 0 and distances[pair, rank - 1] > distance:
                    distances[pair, rank] = distances[pair, rank - 1]
                    indices[pair, rank] = indices[pair, rank - 1]
                    rank -= 1
                distances[pair, rank], indices[pair, rank] = distance, point


@compile_kernel()
def compute_idw_mean(distances: Floats, indices: Ints, targets: Floats) -> Floats:
    """Compute the inverse-distance-weighted mean target of each query's neighbours.

    Parameters
    ----------
    distances, indices
        The neighbours, each of shape (queries, k).
    targets
        The target of each point.

    Returns
    -------
    Floats
        One mean per query. If some neighbours are at distance 0, it is the unweighted mean of those.
    """
    means = np.empty(len(distances))
    for query in range(len(distances)):
        weighted = weight = matched = matches = 0.0
        for rank in range(distances.shape[1]):
            distance, target = distances[query, rank], targets[indices[query, rank]]
            if distance == 0:
                matched, matches = matched + target, matches + 1
            else:
                weighted, weight = weighted + target / distance, weight + 1 / distance
        means[query] = matched / matches if matches else weighted / weight
    return means
