"""Bayesian logistic regression, small enough to fit in a millisecond."""

import numpy as np

from roadrank.arrays import Floats


def sigmoid(logit: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.minimum(np.maximum(logit, -30), 30)))


def fit(basis: Floats, failed: Floats, mean: Floats, precision: Floats) -> tuple[Floats, float]:
    """The most probable weights under a normal prior, and the log evidence by Laplace's approximation."""

    def cost(weights: Floats) -> float:
        logit, shift = basis @ weights, weights - mean
        return float(np.logaddexp(0, logit).sum() - logit @ failed + shift @ precision @ shift / 2)

    weights, lowest = mean, cost(mean)
    for _ in range(50):
        risk = sigmoid(basis @ weights)
        gradient = basis.T @ (risk - failed) + precision @ (weights - mean)
        curvature = (basis.T * (risk * (1 - risk))) @ basis + precision
        step = np.linalg.solve(curvature, gradient)
        if not step @ gradient > 1e-5:
            break
        # Newton's full step overshoots where the model is sure of itself and wrong.
        while (trial := cost(weights - step)) > lowest:
            step = step / 2
        weights, lowest = weights - step, trial
    return weights, -lowest + (np.linalg.slogdet(precision)[1] - np.linalg.slogdet(curvature)[1]) / 2
