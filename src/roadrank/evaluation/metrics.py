"""The competition's metrics, as its report defines them and its evaluator computes them."""

import math

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.roads.geometry import Roads, trace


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
        "apfdc": float(1 - at_faults_s.mean() / spent_s[-1] + 1 / (2 * faults)),  # can pass 1 on a small suite
        "auc": 0.5 + (apfd - 0.5) / (1 - faults / count) if faults < count else math.nan,
        "first_fault_s": float(at_faults_s[0]),
        "last_fault_s": float(at_faults_s[-1]),
    }


def of_selection(failed: Bools, duration_s: Floats, bends: Floats) -> dict[str, float]:
    """For the selected tests, in the suite's order. Diversity is their mean distance in `bends` from the first."""
    return {
        "seconds_per_fault": float(duration_s.sum() / failed.sum()) if failed.any() else math.nan,
        "faults_per_test": float(failed.mean()),
        "diversity": float(np.linalg.norm(bends - bends[0], axis=1).mean()),
    }


def bends(roads: Roads) -> Floats:
    """[roads, 2]: the mean and deviation of unsigned curvature, taken each metre over 2 m chords."""
    traced, figures = trace(roads), []
    for start_m, end_m, length_m in zip(traced.start_m, traced.end_m, traced.length_m, strict=True):
        points = traced.at(np.clip(start_m + np.arange(-2, int(length_m) + 2), start_m, end_m))
        chords = points[2:] - points[:-2]
        curvature = np.abs(np.angle(chords[2:] * chords[:-2].conj() + 0)) / 2
        figures.append((curvature.mean(), curvature.std()))
    return np.array(figures)


def auc(failed: Bools, score: Floats) -> float:
    """The share of failing and passing pairs in which the failing test scores higher; a tie counts half."""
    passing, failing = np.sort(score[~failed]), score[failed]
    pairs = len(passing) * len(failing)
    return (
        float((passing.searchsorted(failing) + passing.searchsorted(failing, "right")).sum() / 2 / pairs)
        if pairs
        else math.nan
    )


def log_loss(failed: Bools, logit: Floats) -> float:
    return float(np.logaddexp(0, np.where(failed, -logit, logit)).mean())
