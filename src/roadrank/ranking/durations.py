"""How many seconds a run takes.

There is one linear function of `DurationTerms` for a run that passes, and one for a run that
fails and so stops early. A model file stores their coefficients as `seconds`: a row for passing
and a row for failing, each with a constant, seconds for each metre and seconds for each second
of driving.
"""

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.ranking.scores import DurationTerms

# With no durations to learn from, cost is taken to grow with length, and a failure to come after
# 70% of the road. Set by judgement. It orders tests, and is never shown as seconds.
BY_LENGTH = np.array([[0, 0.1, 0], [0, 0.07, 0]])

_SHORTEST_EXPECTED_S = 0.1  # keeps every cost positive
_SHORTEST_MEASURED_S = 0.001  # keeps the logarithm of a duration finite

# A simulator's pace is its seconds divided by those of the model's reference simulator. The
# constants of its posterior were chosen for the budgets of benchmarks/histories.py.
_LOG_PACES = np.arange(-7, 7, 0.02)  # the grid: from a thousandth to a thousand times
_LOG_PACE_DEVIATION = 3.0  # of the prior
# The prior gives this share of simulators about the reference's own pace, so that one quick failure
# is read as an early one. Without it, 11 cells of that benchmark miss their bound, and with it 7.
_LIKE_REFERENCE_SHARE = 0.2
_LIKE_REFERENCE_DEVIATION = 0.45
_PASSING_DEVIATION = 0.15  # of the logarithm of a run's seconds
_FAILING_DEVIATION = 0.3
# Some runs fail at their very start on any road, which in SensoDat is after 12 to 14 seconds.
_EARLY_FAILURE_SHARE = 0.12
_EARLY_FAILURE_S = 13.0
# Some runs hang or end at once.
_OUTLIER_SHARE = 0.02
_OUTLIER_DEVIATION = 2.0
# The pace of more runs than this is fitted to a sample, to save time. Set by judgement.
_MAX_RUNS_FOR_PACE = 200

# These were chosen for the same budgets.
_LONGEST_RUN_FACTOR = 3  # a run counts as at most this many times its expected duration
_RIDGE = 0.3  # in runs: how firmly each coefficient is held to the rescaled reference
_RUNS_TO_MOVE_A_LINE = 3  # this many runs move a line halfway to themselves


def expected_s(seconds: Floats, terms: DurationTerms, risk: Floats) -> Floats:
    """The mean duration of a run that fails with this chance."""
    passing_line, failing_line = seconds.tolist()
    passing_s = _evaluate(passing_line, terms.length_m, terms.passing_drive_s)
    failing_s = _evaluate(failing_line, terms.length_m, terms.failing_drive_s)
    return passing_s + risk * (failing_s - passing_s)


def _evaluate(line: list[float], length_m: Floats, drive_s: Floats) -> Floats:
    constant_s, per_metre, per_drive_second = line
    duration_s = constant_s + per_metre * length_m + per_drive_second * drive_s
    return np.maximum(duration_s, _SHORTEST_EXPECTED_S)


def fit(
    terms: DurationTerms, failed: Bools, duration_s: Floats, reference: Floats | None
) -> Floats | None:
    """The `seconds` of the simulator that these runs came from, or None if none has a duration.

    The reference's lines are first rescaled to the simulator's pace, for which one run is enough.
    Then each line is refitted as far as the number of runs allows.
    """
    timed = np.isfinite(duration_s)
    if not timed.any():
        return None
    terms = terms.take(timed)
    failed = failed[timed]
    duration_s = np.maximum(duration_s[timed], _SHORTEST_MEASURED_S)

    like_reference_share = _LIKE_REFERENCE_SHARE
    if reference is None:
        reference = BY_LENGTH
        like_reference_share = 0  # no simulator has those seconds
    reference_s = expected_s(reference, terms, failed.astype(float))
    sample = slice(None, None, len(failed) // _MAX_RUNS_FOR_PACE + 1)
    pace = _pace(duration_s[sample], reference_s[sample], failed[sample], like_reference_share)
    duration_s = np.minimum(duration_s, _LONGEST_RUN_FACTOR * pace * reference_s)

    def refit(line: Floats, rows: Bools, drive_s: Floats) -> Floats:
        inputs = np.column_stack([np.ones(rows.sum()), terms.length_m[rows], drive_s[rows]])
        return _refit_line(line, inputs, duration_s[rows]) if rows.any() else line

    passing_line, failing_line = pace * reference
    passing_line = refit(passing_line, ~failed, terms.passing_drive_s)
    failing_line = refit(failing_line, failed, terms.failing_drive_s)
    return np.array([passing_line, failing_line])


def _refit_line(line: Floats, inputs: Floats, duration_s: Floats) -> Floats:
    """Least squares, with penalties for leaving `line`."""
    gram = inputs.T @ inputs
    ridge = np.diag(_RIDGE * (inputs**2).mean(axis=0) + 1e-9)  # an input can be all zeros
    few_runs_penalty = gram * (_RUNS_TO_MOVE_A_LINE / len(inputs)) ** 2
    residual_s = duration_s - inputs @ line
    return np.asarray(
        line + np.linalg.solve(gram + ridge + few_runs_penalty, inputs.T @ residual_s)
    )


def _pace(
    duration_s: Floats, reference_s: Floats, failed: Bools, like_reference_share: float
) -> float:
    """The posterior mean of the pace, with which a budget holds on average.

    Unlike a plain ratio, it allows that one quick failure may be an early one in a slow simulator.
    """
    log_error = np.log(duration_s / reference_s) - _LOG_PACES[:, None]  # [paces, runs]
    early_log_ratio = np.log(np.minimum(_EARLY_FAILURE_S / reference_s, 0.5))  # halfway at most

    if_passed = _normal_density(log_error, _PASSING_DEVIATION)
    if_failed_early = _normal_density(log_error - early_log_ratio, _PASSING_DEVIATION)
    if_failed_later = _normal_density(log_error, _FAILING_DEVIATION)
    if_failed = if_failed_later + _EARLY_FAILURE_SHARE * (if_failed_early - if_failed_later)
    if_outlier = _normal_density(log_error, _OUTLIER_DEVIATION)
    likelihood = np.where(failed, if_failed, if_passed) + _OUTLIER_SHARE * if_outlier

    any_pace = _normal_density(_LOG_PACES, _LOG_PACE_DEVIATION)
    like_reference = _normal_density(_LOG_PACES, _LIKE_REFERENCE_DEVIATION)
    log_prior = np.log(any_pace + like_reference_share * (like_reference - any_pace))
    log_posterior = log_prior + np.log(likelihood + 1e-12).sum(axis=1)
    posterior = np.exp(log_posterior - log_posterior.max())
    return float(np.average(np.exp(_LOG_PACES), weights=posterior))


def _normal_density(value: Floats, deviation: float) -> Floats:
    return np.asarray(np.exp(-((value / deviation) ** 2) / 2) / (deviation * np.sqrt(2 * np.pi)))
