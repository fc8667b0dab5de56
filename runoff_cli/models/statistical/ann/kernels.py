"""Compiled training of a network with two hidden tanh layers.

All weights are in one vector, ordered by layer. A layer has one row per unit, with the bias last. An activation
matrix has one row per unit followed by a row of ones, and one column per sample.
"""

from typing import NamedTuple

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.runtime.jit import compile_kernel, helper

HISTORY_SIZE = 10  # number of recent steps from which L-BFGS approximates the Hessian
SUFFICIENT_DECREASE = 1e-4  # Armijo constant: required fraction of the decrease predicted by the gradient
MAX_LINE_SEARCH_STEPS = 20
# Training converges when the largest absolute gradient, or the relative decrease of the loss, is within tolerance.
GRADIENT_TOLERANCE, LOSS_TOLERANCE = 1e-4, 2e-9
TANH_SATURATION = 20.0  # tanh of any larger value is 1 in double precision

MAX_OPS_PER_CALL = 10**8  # weights x samples x iterations; Ctrl-C is handled only between kernel calls

JIT_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nnan"}}


class TrainingProblem(NamedTuple):
    """The training data and the architecture.

    Attributes
    ----------
    inputs
        The features as an activation matrix, of shape (features + 1, samples).
    target
        The target of each sample.
    penalties
        The L2 penalty of each weight.
    hidden_sizes
        Number of units in each hidden layer.
    """

    inputs: Floats
    target: Floats
    penalties: Floats
    hidden_sizes: tuple[int, int]


class LbfgsHistory(NamedTuple):
    """Ring buffers of the last `HISTORY_SIZE` L-BFGS updates.

    Attributes
    ----------
    weight_deltas, gradient_deltas
        The change of the weights and of the gradient, with one row per update.
    curvatures
        The dot product of the two changes of each update.
    """

    weight_deltas: Floats
    gradient_deltas: Floats
    curvatures: Floats


def train_network(weights: Floats, problem: TrainingProblem, max_iter: int) -> int:
    """Minimise the loss by L-BFGS (Nocedal and Wright 2006, algorithm 7.5).

    Parameters
    ----------
    weights
        The initial weights, which are updated in place.
    problem
        The training data and the architecture.
    max_iter
        Maximum number of iterations.

    Returns
    -------
    int
        Number of iterations run.
    """
    shape = HISTORY_SIZE, len(weights)
    history = LbfgsHistory(np.empty(shape), np.empty(shape), np.empty(HISTORY_SIZE))
    batch_size, n_iter, n_pairs = max(MAX_OPS_PER_CALL // (len(weights) * len(problem.target)), 1), 0, 0
    while n_iter < max_iter:
        limit = min(batch_size, max_iter - n_iter)
        steps, n_pairs, has_converged = _run_lbfgs(weights, problem, history, n_pairs, limit)
        n_iter += steps
        if has_converged:
            break
    return n_iter


@compile_kernel(**JIT_OPTIONS)
def _run_lbfgs(
    weights: Floats, problem: TrainingProblem, history: LbfgsHistory, n_pairs: int, max_iter: int
) -> tuple[int, int, bool]:
    """Return the iterations run, the total number of updates stored in `history`, and whether training converged."""
    size, (s, y, curvatures) = len(weights), history  # s and y as in Nocedal and Wright
    grad, trial, trial_grad = np.empty(size), np.empty(size), np.empty(size)
    alphas, direction = np.empty(HISTORY_SIZE), np.empty(size)
    loss = compute_loss_and_gradient(weights, problem, grad)
    for iteration in range(max_iter):
        max_grad = 0.0
        for i in range(size):
            direction[i], max_grad = -grad[i], max(max_grad, abs(grad[i]))
        if max_grad <= GRADIENT_TOLERANCE:
            return iteration, n_pairs, True
        oldest = max(n_pairs - HISTORY_SIZE, 0)
        for pair in range(n_pairs - 1, oldest - 1, -1):
            slot = pair % HISTORY_SIZE
            alphas[slot] = _compute_dot(s[slot], direction) / curvatures[slot]
            _add_scaled(direction, -alphas[slot], y[slot])
        last = (n_pairs - 1) % HISTORY_SIZE
        scale = curvatures[last] / _compute_dot(y[last], y[last]) if n_pairs else _compute_dot(grad, grad) ** -0.5
        for i in range(size):
            direction[i] *= scale
        for pair in range(oldest, n_pairs):
            slot = pair % HISTORY_SIZE
            _add_scaled(direction, alphas[slot] - _compute_dot(y[slot], direction) / curvatures[slot], s[slot])

        length, derivative = 1.0, _compute_dot(grad, direction)
        for _ in range(MAX_LINE_SEARCH_STEPS):
            for i in range(size):
                trial[i] = weights[i] + length * direction[i]
            gain = loss - compute_loss_and_gradient(trial, problem, trial_grad)
            if gain >= -SUFFICIENT_DECREASE * length * derivative:
                break
            # Backtrack to the minimum of the quadratic interpolant, but to no less than 0.1 of the step length.
            length *= max(length * derivative / (2 * (gain + length * derivative)), 0.1)
        else:
            return iteration, n_pairs, True

        # Skip a step with non-positive curvature, which would make the Hessian approximation indefinite.
        curvature = length * (_compute_dot(trial_grad, direction) - derivative)
        if curvature > 0:
            slot = n_pairs % HISTORY_SIZE
            for i in range(size):
                s[slot, i], y[slot, i] = length * direction[i], trial_grad[i] - grad[i]
            curvatures[slot] = curvature
            n_pairs += 1
        for i in range(size):
            weights[i], grad[i] = trial[i], trial_grad[i]
        loss -= gain
        if gain <= LOSS_TOLERANCE * max(loss, 1.0):
            return iteration + 1, n_pairs, True
    return max_iter, n_pairs, False


@helper(**JIT_OPTIONS)
def compute_loss_and_gradient(weights: Floats, problem: TrainingProblem, gradient: Floats) -> float:
    """Compute the loss and its gradient by backpropagation.

    Parameters
    ----------
    weights
        The network's weight vector.
    problem
        The training data and the architecture.
    gradient
        Output array with the shape of `weights`.

    Returns
    -------
    float
        Half the mean squared error, plus half the sum of penalty * weight^2.
    """
    inputs, target, penalties, hidden = problem
    first, second, last = _split_layers(weights, hidden)
    first_grad, second_grad, last_grad = _split_layers(gradient, hidden)
    lower = _apply_tanh(np.dot(first, inputs))
    upper = _apply_tanh(np.dot(second, lower))
    errors, loss = np.dot(last, upper), 0.0
    _add_scaled(errors[0], -1.0, target)
    upper_errors = _propagate_tanh(np.dot(last.T, errors), upper)
    lower_errors = _propagate_tanh(np.dot(second.T, upper_errors), lower)
    np.dot(errors, upper.T, last_grad)
    np.dot(upper_errors, lower.T, second_grad)
    np.dot(lower_errors, inputs.T, first_grad)
    for i in range(len(weights)):
        gradient[i] = gradient[i] / len(target) + penalties[i] * weights[i]
        loss += penalties[i] * weights[i] ** 2
    return (loss + _compute_dot(errors[0], errors[0]) / len(target)) / 2


@helper(**JIT_OPTIONS)
def _split_layers(flat: Floats, hidden: tuple[int, int]) -> tuple[Floats, Floats, Floats]:
    last = len(flat) - (hidden[1] + 1)
    second = last - hidden[1] * (hidden[0] + 1)
    return flat[:second].reshape(hidden[0], -1), flat[second:last].reshape(hidden[1], -1), flat[last:].reshape(1, -1)


@helper(**JIT_OPTIONS)
def _propagate_tanh(errors: Floats, activations: Floats) -> Floats:
    """Backpropagate `errors` in place from `activations` to the pre-activations, and drop the bias row."""
    for unit in range(len(activations) - 1):
        for sample in range(activations.shape[1]):
            errors[unit, sample] *= 1 - activations[unit, sample] ** 2
    return errors[:-1]


@helper(**JIT_OPTIONS)
def _apply_tanh(sums: Floats) -> Floats:
    """Apply tanh with an error below 1e-12. The library's tanh does not vectorise and would dominate the run time.

    Lambert's continued fraction gives tanh(x / 16), then tanh(2 y) = 2 tanh(y) / (1 + tanh(y)^2) is applied 4
    times.

    Returns
    -------
    Floats
        The activation matrix of the pre-activations `sums`.
    """
    activations = np.empty((len(sums) + 1, sums.shape[1]))
    for unit in range(len(sums)):
        for sample in range(sums.shape[1]):
            scaled = min(max(sums[unit, sample], -TANH_SATURATION), TANH_SATURATION) / 16
            square = scaled * scaled
            numerator = scaled * (10395 + square * (1260 + 21 * square))
            denominator = 10395 + square * (4725 + square * (210 + square))
            for _ in range(4):
                numerator, denominator = 2 * numerator * denominator, denominator * denominator + numerator * numerator
            activations[unit, sample] = numerator / denominator
    for sample in range(sums.shape[1]):
        activations[len(sums), sample] = 1.0
    return activations


@helper(**JIT_OPTIONS)
def _compute_dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@helper(**JIT_OPTIONS)
def _add_scaled(total: Floats, factor: float, addend: Floats) -> None:
    for i in range(len(total)):
        total[i] += factor * addend[i]
