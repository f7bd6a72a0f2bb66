"""The competition's metrics, as its report defines them and its evaluator computes them."""

import math
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.roads.geometry import Roads, trace


class Measure(NamedTuple):
    """A metric as reports show it."""

    key: str
    title: str
    decimals: int
    meaning: str
    lower_is_better: bool = False  # it matters only where a table marks the best figure


ORDER_MEASURES = [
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
        lower_is_better=True,
    ),
    Measure("last_fault_s", "Last failure (s)", 0, "Seconds of simulation until its last failure."),
]
TIMING_MEASURES = [
    Measure("initialize_s", "Initialize (s)", 4, "Seconds that the tool took to read the history."),
    Measure("prioritize_s", "Prioritize (s)", 4, "Seconds that the tool took to order a suite."),
]
SELECTION_MEASURES = [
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
MEASURES = [*ORDER_MEASURES, *TIMING_MEASURES, *SELECTION_MEASURES]
TITLES = {measure.key: measure.title for measure in MEASURES}
ORDER_KEYS = tuple(measure.key for measure in ORDER_MEASURES)

# The shares of a suite at which the curve of failures found is taken: one for each per cent.
CURVE = np.linspace(0, 1, 101)

# The organisers' evaluator takes curvature each metre, from chords of this length.
_CHORD_M = 2


def of_order(failed: Bools, duration_s: Floats) -> dict[str, float]:
    """The metrics of tests in the order in which they run.

    Those in seconds are NaN unless every test has a duration. AUC is NaN if no test passes.
    """
    test_count = len(failed)
    fault_count = int(failed.sum())
    elapsed_s = duration_s.cumsum()
    timed = elapsed_s[-1] > 0
    if not fault_count:  # the organisers score such a suite 1.0
        return {"apfd": 1.0, "apfdc": 1.0 if timed else math.nan}

    positions = np.flatnonzero(failed) + 1
    apfd = 1 - float(positions.sum()) / (test_count * fault_count) + 1 / (2 * test_count)
    passing_share = 1 - fault_count / test_count
    figures = dict.fromkeys(ORDER_KEYS, math.nan)
    figures["apfd"] = apfd
    if passing_share:
        figures["auc"] = 0.5 + (apfd - 0.5) / passing_share
    if timed:
        fault_times_s = elapsed_s[failed]
        # As the organisers define it, APFDc can exceed 1 on a small suite.
        figures["apfdc"] = float(1 - fault_times_s.mean() / elapsed_s[-1] + 1 / (2 * fault_count))
        figures["first_fault_s"] = float(fault_times_s[0])
        figures["last_fault_s"] = float(fault_times_s[-1])
    return figures


def failures_found(failed: Bools, duration_s: Floats) -> Floats:
    """The share of an order's failures that have shown at each point of CURVE.

    The points are shares of the suite's seconds, or of its tests if it has no durations.
    """
    timed = duration_s.sum() > 0
    spent = duration_s.cumsum() if timed else np.arange(1.0, len(failed) + 1)
    share_spent_at_failures = spent[failed] / spent[-1]
    return share_spent_at_failures.searchsorted(CURVE, "right") / failed.sum()


def of_selection(failed: Bools, duration_s: Floats, curvatures: Floats) -> dict[str, float]:
    """The metrics of the selected tests, which are given in the suite's order.

    `curvatures` holds their rows of `curvature_statistics`.
    """
    distances_from_first = np.linalg.norm(curvatures - curvatures[0], axis=1)
    return {
        "seconds_per_fault": float(duration_s.sum() / failed.sum()) if failed.any() else math.nan,
        "faults_per_test": float(failed.mean()),
        "diversity": float(distances_from_first.mean()),
    }


def curvature_statistics(roads: Roads) -> Floats:
    """[roads, 2]: the mean and standard deviation of each road's unsigned curvature.

    Two oddities of the organisers' evaluator are kept, so that diversity equals its figure: the
    curvature at the start is 0, and the first chord begins a metre before the road's end.
    """
    traced = trace(roads)
    statistics = []
    for start_m, length_m in zip(traced.start_m, traced.length_m, strict=True):
        along_m = np.append(length_m - 1, np.arange(int(length_m) + _CHORD_M))
        points = traced.at(start_m + np.minimum(along_m, length_m))
        chords = points[_CHORD_M:] - points[:-_CHORD_M]
        # Adding 0 turns -0 into 0, so that a chord of no length makes no turn.
        turn_rad = np.angle(chords[_CHORD_M:] * chords[:-_CHORD_M].conj() + 0)
        curvature = np.append(0, np.abs(turn_rad) / _CHORD_M)
        statistics.append((curvature.mean(), curvature.std()))
    return np.array(statistics)


def auc(failed: Bools, score: Floats, group: Ints | None = None) -> float:
    """The share of pairs of a failing and a passing test in which the failing one scores higher.

    A tie counts half, and without such a pair the result is NaN. With groups that no suite mixes,
    such as set-ups, it is the mean of the groups' AUCs.
    """
    if group is not None and group.any():
        by_group = [auc(failed[group == key], score[group == key]) for key in np.unique(group)]
        defined = [value for value in by_group if not math.isnan(value)]
        return float(np.mean(defined)) if defined else math.nan

    passing = np.sort(score[~failed])
    failing = score[failed]
    pair_count = len(passing) * len(failing)
    if not pair_count:
        return math.nan
    wins = passing.searchsorted(failing, "left").sum()
    wins_and_ties = passing.searchsorted(failing, "right").sum()
    return float((wins + wins_and_ties) / 2 / pair_count)


def log_loss(failed: Bools, logit: Floats) -> float:
    return float(np.logaddexp(0, np.where(failed, -logit, logit)).mean())
