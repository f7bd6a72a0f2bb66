"""Bayesian logistic regression, small enough to fit in a millisecond."""

import numpy as np

from roadrank.arrays import Floats

_FLAKY = 0.002


def sigmoid(logit: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.minimum(np.maximum(logit, -30), 30)))


def log_likelihood(logit: Floats, failed: Floats, counts: Floats | float = 1.0) -> float:
    chance = _FLAKY + (1 - 2 * _FLAKY) * sigmoid(logit)
    return float((counts * (failed * np.log(chance) + (1 - failed) * np.log1p(-chance))).sum())


def fit(
    basis: Floats, failed: Floats, mean: Floats, precision: Floats, counts: Floats | float = 1.0
) -> tuple[Floats, float]:
    """The most probable weights under a normal prior, and the log evidence by Laplace's approximation.

    Each row counts `counts` times. A few runs are taken to end the wrong way, so that none can weigh very much.
    """

    def cost(weights: Floats) -> float:
        return float((weights - mean) @ precision @ (weights - mean) / 2) - log_likelihood(
            basis @ weights, failed, counts
        )

    weights, lowest = mean, cost(mean)
    for _ in range(50):
        risk = sigmoid(basis @ weights)
        chance, slope = _FLAKY + (1 - 2 * _FLAKY) * risk, (1 - 2 * _FLAKY) * risk * (1 - risk)
        pull = counts * slope / (chance * (1 - chance))
        gradient = basis.T @ (pull * (chance - failed)) + precision @ (weights - mean)
        curvature = (basis.T * (pull * slope)) @ basis + precision
        step = np.linalg.solve(curvature, gradient)
        if not step @ gradient > 1e-4:
            break
        # The full step overshoots where the model is sure of itself and wrong.
        while (trial := cost(weights - step)) > lowest:
            step = step / 2
        weights, lowest = weights - step, trial
    return weights, -lowest + (
        np.linalg.slogdet(precision)[1] - np.linalg.slogdet(curvature)[1]
    ) / 2


def shift_to_mean(logit: Floats, share: float, counts: Floats) -> float:
    """What to add to each logit so that the mean chance is `share`."""
    low, high = -40.0, 40.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (
            (middle, high)
            if counts @ sigmoid(logit + middle) < share * counts.sum()
            else (low, middle)
        )
    return (low + high) / 2
