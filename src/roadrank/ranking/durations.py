"""Seconds that a run takes: one line through `Scores.duration_terms` if it passes, and another if it fails."""

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.ranking.scores import DurationTerms

# With no durations to learn from, cost is taken to grow with length. It orders tests, and is never shown as seconds.
BY_LENGTH = np.array([[0, 0.1, 0], [0, 0.07, 0]])

_PRIOR_RESULTS = 3.0
_LOG_PACES = np.arange(-7, 7, 0.02)
_PACE_RUNS = 200  # enough to settle the pace
_PASSING_SCATTER, _FAILING_SCATTER = 0.15, 0.3  # of the log of a run's seconds
_EARLY_SHARE, _EARLY_S = (
    0.12,
    13.0,
)  # of failures, which come as soon as the reference simulator has started
_ODD_SHARE = 0.02  # of runs, which hang or end at once
_LIKE_REFERENCE = 0.2  # of simulators


def expected_s(seconds: Floats, terms: DurationTerms, risk: Floats) -> Floats:
    (a, b, c), (d, e, f) = seconds.tolist()
    passing_s = np.maximum(a + b * terms.length_m + c * terms.passing_drive_s, 0.1)
    failing_s = np.maximum(d + e * terms.length_m + f * terms.failing_drive_s, 0.1)
    return passing_s + risk * (failing_s - passing_s)


def fit(
    terms: DurationTerms, failed: Bools, duration_s: Floats, reference: Floats | None
) -> Floats | None:
    """Rescales the reference driver's lines to this simulator's pace, then bends them as far as the results warrant."""
    known = np.isfinite(duration_s)
    if not known.any():
        return None
    terms, failed, duration_s = (
        terms.take(known),
        failed[known],
        np.maximum(duration_s[known], 1e-3),
    )
    prior = BY_LENGTH if reference is None else reference
    prior_s = expected_s(prior, terms, failed.astype(float))
    some = slice(None, None, len(failed) // _PACE_RUNS + 1)
    pace = _pace(duration_s[some], prior_s[some], failed[some], reference is not None)
    duration_s = np.minimum(duration_s, 3 * pace * prior_s)  # a hung run says little of others
    seconds = prior * pace
    for outcome in (0, 1):
        if (rows := failed == outcome).any():
            drive_s = terms.failing_drive_s if outcome else terms.passing_drive_s
            own = np.column_stack([np.ones(len(drive_s)), terms.length_m, drive_s])[rows]
            gram = own.T @ own
            # The second term leaves a line alone until several runs, and not one, say that it is off.
            pull = (
                np.diag(0.1 * _PRIOR_RESULTS * (own**2).mean(0) + 1e-9)
                + gram * (_PRIOR_RESULTS / len(own)) ** 2
            )
            missed_s = duration_s[rows] - own @ seconds[outcome]
            seconds[outcome] += np.linalg.solve(gram + pull, own.T @ missed_s)
    return seconds


def _pace(duration_s: Floats, prior_s: Floats, failed: Bools, has_reference: bool) -> float:
    """The posterior mean of this simulator's seconds over the reference's, with which a budget holds on average.

    A run may fail at its very start, so one quick failure is weak evidence of a quick simulator.
    """
    miss = np.log(duration_s / prior_s) - _LOG_PACES[:, None]  # [paces, runs]
    early = _normal(miss - np.log(np.minimum(_EARLY_S / prior_s, 0.5)), _PASSING_SCATTER)
    failing = (1 - _EARLY_SHARE) * _normal(miss, _FAILING_SCATTER) + _EARLY_SHARE * early
    likelihood = np.where(failed, failing, _normal(miss, _PASSING_SCATTER))
    alike = _LIKE_REFERENCE * has_reference
    prior = (1 - alike) * _normal(_LOG_PACES, 3.0) + alike * _normal(_LOG_PACES, 0.45)
    log_posterior = np.log(likelihood + _ODD_SHARE * _normal(miss, 2.0) + 1e-12).sum(1) + np.log(
        prior
    )
    posterior = np.exp(log_posterior - log_posterior.max())
    return float(posterior @ np.exp(_LOG_PACES) / posterior.sum())


def _normal(value: Floats, deviation: float) -> Floats:
    return np.exp(-((value / deviation) ** 2) / 2) / (deviation * np.sqrt(2 * np.pi))
