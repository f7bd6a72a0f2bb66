"""Fitting the stand-in driver to a set of real results.

A failure is a cliff in the driver's parameters, so there is no gradient to follow. Each round instead drives every road
with a cloud of drivers, regresses the results on their parameters, and takes a Gauss-Newton step on that smoothed view.
The cloud takes the shape of what is still uncertain, and the last one is the answer.
"""

from collections.abc import Callable

import numpy as np

from roadrank.arrays import Floats
from roadrank.roads.testset import TestSet
from roadrank.simulation.drivers import REFERENCE
from roadrank.simulation.driving import Runs, drive

_CLOUD = 64
_ROADS_PER_ROUND = 1000
_BLUR_M = 0.5  # a car this far past the limit in the stand-in fails 73% of the time in truth
_ODD_SHARE = 0.02  # results that no driver explains
_DURATION_DEVIATION = 0.12


def fit_drivers(results: TestSet, rounds: int, rng: np.random.Generator, advance: Callable[[], None]) -> Floats:
    """Drivers that would give results like these."""
    centre, precision = REFERENCE, np.eye(len(REFERENCE)) * 8
    for number in range(rounds):
        sample = results.take(rng.permutation(len(results))[:_ROADS_PER_ROUND])
        shifts = _cloud(precision, rng)
        runs = drive(sample.roads, (centre + shifts).repeat(len(sample), 0), np.tile(np.arange(len(sample)), _CLOUD))
        observed, pull, weight = _observe(runs, sample)
        slopes = np.linalg.lstsq(shifts, observed, rcond=None)[0]  # [parameters, observations]
        rate = 0.6 if number < 0.75 * rounds else 0.2
        precision += 0.3 * ((slopes * weight) @ slopes.T + np.eye(len(centre)) * 4 - precision)
        centre = centre + rate * np.linalg.solve(precision, slopes @ pull - centre)
        advance()
    return centre + _cloud(precision, rng)


def _cloud(precision: Floats, rng: np.random.Generator) -> Floats:
    """[_CLOUD, parameters], summing to zero, with exactly the covariance asked for."""
    draws = rng.normal(size=(_CLOUD, len(precision)))
    even = np.linalg.qr(draws - draws.mean(0))[0] * np.sqrt(_CLOUD)
    return np.linalg.solve(np.linalg.cholesky(precision).T, even.T).T


def _observe(runs: Runs, results: TestSet) -> tuple[Floats, Floats, Floats]:
    """[drivers, observations], then for each observation the log likelihood's slope and curvature."""
    shape = (_CLOUD, len(results), -1)
    logit, time_s = np.nan_to_num(runs.beyond_m, nan=-9).reshape(shape) / _BLUR_M, runs.time_s.reshape(shape)
    logit = logit.clip(None, 5)
    passed = ~results.failed
    # The real clock runs at its own pace, which may differ between campaigns.
    ratio = np.log(np.maximum(results.duration_s, 0.1) / np.fmax.reduce(time_s, 2))
    pace = np.full((_CLOUD, len(results)), np.nan)
    for campaign in set(results.campaign):
        rows = results.campaign == campaign
        if (timed := rows & passed & np.isfinite(results.duration_s)).sum() >= 5:
            pace[:, rows] = np.median(ratio[:, timed], 1, keepdims=True)
    timed = np.isfinite(ratio - pace).all(0)

    # A failing run stops where it fails: the car was in its lane until shortly before, and out of it about then.
    placed = timed & results.failed
    failure_s = (results.duration_s / np.exp(pace))[:, placed, None]
    early, late = time_s[:, placed] < 0.8 * failure_s, time_s[:, placed] > 1.25 * failure_s + 0.5
    before, about = (np.where(cells, logit[:, placed], -10).max(2) for cells in (early, ~early & ~late))
    # Each of these logits should be high.
    logits = np.hstack([logit.max(2) * np.where(passed, -1, 1), -before, about])
    share = np.concatenate([np.where(placed, 0.5, 1), np.full(2 * placed.sum(), 0.5)])
    chance = 1 / (1 + np.exp(-logits))
    trust = chance / (chance + _ODD_SHARE)
    pull, weight = share * (trust * (1 - chance)).mean(0), share * (chance * (1 - chance)).mean(0)

    misses = (pace - ratio)[:, timed & passed] / _DURATION_DEVIATION
    damping = 1 / (1 + misses**2 / 4)
    return (
        np.hstack([logits, misses]),
        np.concatenate([pull, -(misses * damping).mean(0)]),
        np.concatenate([weight, damping.mean(0)]),
    )
