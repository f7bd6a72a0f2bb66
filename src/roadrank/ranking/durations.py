"""Seconds that a run takes: one line through its effort (see `Scores`) if it passes, and another if it fails."""

import numpy as np

from roadrank.arrays import Bools, Floats

# With no durations to learn from, cost is taken to grow with length. It orders tests, and is never shown as seconds.
BY_LENGTH = np.array([[0, 0.1, 0], [0, 0.07, 0]])

_PRIOR_RESULTS = 3.0


def expected_s(seconds: Floats, effort: Floats, risk: Floats) -> Floats:
    passing_s, failing_s = np.maximum(np.einsum("rok,ok->or", effort, seconds), 0.1)
    return passing_s + risk * (failing_s - passing_s)


def fit(effort: Floats, failed: Bools, duration_s: Floats, prior: Floats) -> Floats | None:
    """Rescales the prior to this simulator's pace, then bends it as far as the results warrant."""
    known = np.isfinite(duration_s)
    if not known.any():
        return None
    effort, failed, duration_s = effort[known], failed[known], duration_s[known]
    ratios = duration_s / expected_s(prior, effort, failed.astype(float))
    pace = float(np.median(ratios))
    duration_s = duration_s * np.minimum(1, 3 * pace / np.maximum(ratios, 1e-9))  # a hung run says little of others
    seconds = prior * pace
    for outcome in (0, 1):
        if (rows := failed == outcome).any():
            terms = effort[rows, outcome]
            pull = np.diag(_PRIOR_RESULTS * 0.1 * (terms**2).mean(0) + 1e-9)
            missed_s = duration_s[rows] - terms @ seconds[outcome]
            seconds[outcome] += np.linalg.solve(terms.T @ terms + pull, terms.T @ missed_s)
    return seconds
