"""The competition's metrics, as its report defines them and its evaluator computes them."""

import math
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.roads.geometry import Roads, trace


class Measure(NamedTuple):
    key: str
    title: str
    decimals: int
    meaning: str


MEASURES = [
    Measure(
        "apfd",
        "APFD",
        3,
        "The average percentage of faults detected: how early failures come, counted in tests.",
    ),
    Measure(
        "apfdc",
        "APFDc",
        3,
        "The same, counted in seconds of simulation. On both, random order scores about 0.5.",
    ),
    Measure(
        "auc",
        "AUC",
        3,
        "The share of pairs of a failing and a passing test in which the failing one runs first.",
    ),
    Measure(
        "first_fault_s",
        "First failure (s)",
        0,
        "Seconds of simulation until a suite's first failure.",
    ),
    Measure("last_fault_s", "Last failure (s)", 0, "Seconds of simulation until its last failure."),
    Measure("initialize_s", "Initialize (s)", 4, "Seconds that the tool took to read the history."),
    Measure("prioritize_s", "Prioritize (s)", 4, "Seconds that the tool took to order a suite."),
    Measure(
        "seconds_per_fault",
        "Seconds a failure",
        1,
        "Seconds of simulation for each failure among those selected.",
    ),
    Measure("faults_per_test", "Failures a test", 3, "The share of the selected tests that fail."),
    Measure(
        "diversity",
        "Diversity",
        4,
        "How far the selected roads' curvature is, on average, from the first one's.",
    ),
]
TITLES = {measure.key: measure.title for measure in MEASURES}
CURVE = np.linspace(0, 1, 101)  # shares of a suite


def of_order(failed: Bools, duration_s: Floats) -> dict[str, float]:
    """For tests in the order in which they run. What needs a failure, a pass or every duration is NaN without it."""
    count, faults, spent_s = len(failed), int(failed.sum()), duration_s.cumsum()
    if not spent_s[-1] > 0:
        spent_s = spent_s * np.nan
    if not faults:  # the organisers score such a suite 1.0
        return {"apfd": 1.0, "apfdc": float(spent_s[-1] / spent_s[-1])}
    apfd = 1 - float(np.flatnonzero(failed).sum() + faults) / (count * faults) + 1 / (2 * count)
    at_faults_s = spent_s[failed]
    return {
        "apfd": apfd,
        "apfdc": float(
            1 - at_faults_s.mean() / spent_s[-1] + 1 / (2 * faults)
        ),  # can pass 1 on a small suite
        "auc": 0.5 + (apfd - 0.5) / (1 - faults / count) if faults < count else math.nan,
        "first_fault_s": float(at_faults_s[0]),
        "last_fault_s": float(at_faults_s[-1]),
    }


def failures_found(failed: Bools, duration_s: Floats) -> Floats:
    """Their share at each of CURVE, which is of the suite's seconds, or of its tests if it has no durations."""
    spent = duration_s.cumsum() if duration_s.sum() > 0 else np.arange(1.0, len(failed) + 1)
    return (spent[failed] / spent[-1]).searchsorted(CURVE, "right") / failed.sum()


def of_selection(failed: Bools, duration_s: Floats, bends: Floats) -> dict[str, float]:
    """For the selected tests, in the suite's order. Diversity is their mean distance in `bends` from the first."""
    return {
        "seconds_per_fault": float(duration_s.sum() / failed.sum()) if failed.any() else math.nan,
        "faults_per_test": float(failed.mean()),
        "diversity": float(np.linalg.norm(bends - bends[0], axis=1).mean()),
    }


def bends(roads: Roads) -> Floats:
    """[roads, 2]: the mean and deviation of unsigned curvature, taken each metre over 2 m chords.

    As in the organisers' evaluator, it is 0 at the start, and the chord into the next metre begins near the road's end.
    """
    traced, figures = trace(roads), []
    for start_m, length_m in zip(traced.start_m, traced.length_m, strict=True):
        points = traced.at(
            start_m + np.minimum(np.append(length_m - 1, np.arange(int(length_m) + 2)), length_m)
        )
        chords = points[2:] - points[:-2]
        curvature = np.append(0, np.abs(np.angle(chords[2:] * chords[:-2].conj() + 0)) / 2)
        figures.append((curvature.mean(), curvature.std()))
    return np.array(figures)


def auc(failed: Bools, score: Floats, driver: Ints | None = None) -> float:
    """The share of failing and passing pairs in which the failing test scores higher; a tie counts half.

    With several drivers it is the mean of theirs, since no suite mixes them.
    """
    if driver is not None and driver.any():
        each = [
            own
            for n in np.unique(driver)
            if not math.isnan(own := auc(failed[driver == n], score[driver == n]))
        ]
        return float(np.mean(each)) if each else math.nan
    passing, failing = np.sort(score[~failed]), score[failed]
    pairs = len(passing) * len(failing)
    return (
        float(
            (passing.searchsorted(failing) + passing.searchsorted(failing, "right")).sum()
            / 2
            / pairs
        )
        if pairs
        else math.nan
    )


def log_loss(failed: Bools, logit: Floats) -> float:
    return float(np.logaddexp(0, np.where(failed, -logit, logit)).mean())
