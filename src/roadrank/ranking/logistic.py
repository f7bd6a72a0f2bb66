"""Bayesian logistic regression, small enough to fit in a millisecond."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Floats

# The share of runs that are taken to end the wrong way whatever the road. Set by judgement: it
# limits the log loss of one run to 6.2, so that a flaky run cannot decide a fit.
_FLAKY_SHARE = 0.002

# Numerical limits, which were not tuned.
_MAX_LOGIT = 30  # keeps a chance strictly between 0 and 1
_MAX_NEWTON_STEPS = 50
_CONVERGED_BELOW = 1e-4  # Newton's decrement, which is twice what one more step would gain
_MAX_SHIFT = 40.0
_BISECTIONS = 20  # these find a shift to within 0.0001


class Posterior(NamedTuple):
    weights: Floats  # the most probable ones
    log_evidence: float  # by Laplace's approximation


def sigmoid(logit: Floats) -> Floats:
    bounded = np.minimum(np.maximum(logit, -_MAX_LOGIT), _MAX_LOGIT)  # quicker than np.clip
    return 1 / (1 + np.exp(-bounded))


def log_likelihood(logit: Floats, failed: Floats, counts: Floats | float = 1.0) -> float:
    chance = _with_flaky_runs(sigmoid(logit))
    of_each_row = failed * np.log(chance) + (1 - failed) * np.log1p(-chance)
    return float((counts * of_each_row).sum())


def centred_inputs(columns: Sequence[Floats], counts: Floats) -> tuple[Floats, Floats]:
    """A column of ones, then these columns less their weighted means; and those means.

    The intercept alone then stands for the mean. It makes one copy, since a history can be large.
    """
    inputs = np.column_stack([np.ones(len(counts)), *columns])
    means = counts @ inputs[:, 1:] / counts.sum()
    inputs[:, 1:] -= means
    return inputs, means


def fit(
    inputs: Floats, failed: Floats, mean: Floats, precision: Floats, counts: Floats | float = 1.0
) -> Posterior:
    """Fits weights to `inputs` [rows, weights] by Newton's method.

    The prior on the weights is normal, with this mean and precision matrix. `failed` is each
    row's share of failing runs, and a row counts `counts` times.
    """

    def loss(weights: Floats) -> float:
        offset = weights - mean
        penalty = float(offset @ precision @ offset) / 2
        return penalty - log_likelihood(inputs @ weights, failed, counts)

    scaled = np.empty(inputs.shape, np.float32)
    weights = mean
    current_loss = loss(weights)
    for _ in range(_MAX_NEWTON_STEPS):
        risk = sigmoid(inputs @ weights)
        chance = _with_flaky_runs(risk)
        slope = (1 - 2 * _FLAKY_SHARE) * risk * (1 - risk)  # of the chance, by the logit
        row_weight = counts * slope / (chance * (1 - chance))
        gradient = inputs.T @ (row_weight * (chance - failed)) + precision @ (weights - mean)
        # This takes most of the time. Single precision is enough for the steps and the evidence.
        np.multiply(inputs, np.sqrt(row_weight * slope)[:, None], out=scaled)
        curvature = scaled.T @ scaled + precision
        step = np.linalg.solve(curvature, gradient)
        if not step @ gradient > _CONVERGED_BELOW:
            break

        # The full step overshoots where the model is confident and wrong.
        next_loss = loss(weights - step)
        while next_loss > current_loss:
            step = step / 2
            next_loss = loss(weights - step)
        weights = weights - step
        current_loss = next_loss

    log_volume = (
        np.linalg.slogdet(precision).logabsdet - np.linalg.slogdet(curvature).logabsdet
    ) / 2
    return Posterior(weights, float(log_volume - current_loss))


def shift_to_mean(logit: Floats, mean_chance: float, counts: Floats) -> float:
    """What to add to every logit so that their chances have this weighted mean."""
    low = -_MAX_SHIFT
    high = _MAX_SHIFT
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if counts @ sigmoid(logit + middle) < mean_chance * counts.sum():
            low = middle
        else:
            high = middle
    return (low + high) / 2


def _with_flaky_runs(risk: Floats) -> Floats:
    return _FLAKY_SHARE + (1 - 2 * _FLAKY_SHARE) * risk
