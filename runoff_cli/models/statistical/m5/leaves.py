"""Compiled post-processing of an M5 tree: smoothing, and the clipping limits of the leaf models."""

import numpy as np

from runoff_cli.arrays import Floats, Ints
from runoff_cli.models.statistical.fitted.trees import LEAF
from runoff_cli.runtime.jit import compile_kernel

SMOOTHING_CONSTANT = 15.0  # k in the smoothing formula
EXTRAPOLATION_MARGIN = 1.0  # how far a leaf model extrapolates a feature, as a multiple of its range in the leaf


@compile_kernel(error_model="numpy")
def smooth_leaf_models(feature: Ints, left: Ints, size: Floats, models: Floats) -> tuple[Ints, Ints, Floats]:
    """Blend each leaf's model with the models of its ancestors.

    At each step towards the root, a prediction p becomes (n p + k q) / (n + k), where n is the size of the child
    and q is the parent's prediction. This is linear, so it is applied once, to the coefficients.

    Parameters
    ----------
    feature, left, size
        The pruned tree's arrays, as in `TreeArrays`.
    models
        Each node's coefficients, with the intercept last.

    Returns
    -------
    tuple
        The indices of the nodes that remain after pruning, their `ModelTrees.link`, and the smoothed leaf models.
    """
    nodes, link = np.empty(len(feature), np.int64), np.empty(len(feature), np.int32)
    weight, inherited = np.empty(len(feature)), np.empty(models.shape)
    nodes[0], weight[0] = 0, 1.0
    for j in range(models.shape[1]):
        inherited[0, j] = 0.0
    leaves = np.empty(((len(feature) + 1) // 2, models.shape[1]))
    index, n_nodes, n_leaves = 0, 1, 0
    while index < n_nodes:
        node = nodes[index]
        if feature[node] == LEAF:
            link[index] = n_leaves
            for j in range(models.shape[1]):
                leaves[n_leaves, j] = inherited[index, j] + weight[index] * models[node, j]
            n_leaves += 1
        else:
            link[index] = n_nodes
            for child in range(left[node], left[node] + 2):
                nodes[n_nodes], weight[n_nodes] = (
                    child,
                    weight[index] * size[child] / (size[child] + SMOOTHING_CONSTANT),
                )
                for j in range(models.shape[1]):
                    inherited[n_nodes, j] = inherited[index, j] + (weight[index] - weight[n_nodes]) * models[node, j]
                n_nodes += 1
        index += 1
    return nodes[:n_nodes], link[:n_nodes], leaves[:n_leaves]


@compile_kernel()
def extract_leaf_terms(models: Floats, columns: Floats, rows: Ints, spans: Ints) -> tuple[Ints, Ints, Floats]:
    """Convert dense leaf models to sparse terms with clipping limits.

    Parameters
    ----------
    models
        Each leaf's coefficients, with the intercept last.
    columns
        Transposed feature matrix, of shape (features, rows).
    rows, spans
        Row indices, and each leaf's (start, stop) in them.

    Returns
    -------
    tuple
        `n_terms`, `term_feature` and `terms` of `ModelTrees`.
    """
    n_terms = np.empty(len(models), np.int32)
    feature, terms = np.empty(models.size, np.int32), np.empty((models.size, 3))
    term = 0
    for leaf in range(len(models)):
        n_terms[leaf] = 0
        for f in range(len(columns)):
            if models[leaf, f] != 0:
                low, high = np.inf, -np.inf
                for i in range(spans[leaf, 0], spans[leaf, 1]):
                    low, high = min(low, columns[f, rows[i]]), max(high, columns[f, rows[i]])
                margin = EXTRAPOLATION_MARGIN * (high - low)
                feature[term] = f
                terms[term, 0], terms[term, 1], terms[term, 2] = models[leaf, f], low - margin, high + margin
                n_terms[leaf] += 1
                term += 1
    return n_terms, feature[:term], terms[:term]
