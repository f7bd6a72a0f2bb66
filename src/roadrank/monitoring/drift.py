"""The signs that a model no longer predicts what happens.

No model is calibrated exactly, and a monitor looks every night. So a difference is drift only if
it passes a tolerance plus several standard errors. A rerun mostly repeats the earlier outcome, so
each road counts once.
"""

import numpy as np

from roadrank.arrays import Bools, Ints
from roadrank.evaluation.metrics import auc, log_loss
from roadrank.monitoring.observations import Observed, figures, observe
from roadrank.ranking.model import Model
from roadrank.ranking.scores import Scores
from roadrank.results.target import RARE_FAILURE_SHARE

# The constants below were set by judgement, and are checked together by benchmarks/monitor.py,
# which measures false alarms over 30 nights and how often a change of driver is detected.
WINDOW = 100  # the latest results, in which a change shows before it does in all of them
_FEWEST_ROADS = 20  # below this, the normal approximation behind the standard errors is poor
_STANDARD_ERRORS = 3.0
_FAILURE_SHARE_TOLERANCE = 0.06
_LOG_LOSS_TOLERANCE = 0.1
_MOST_CERTAIN_RISK = 0.97  # risks are clipped to this, since any run may be flaky
_CHANGED_SHARE_TOLERANCE = 0.1  # of the rerun roads that had one outcome
_FLAKY_SHARE_TOLERANCE = 0.03  # of all rerun roads
_PACE_TOLERANCE = 2.0  # a factor on durations
_UNFAMILIAR_SHARE_TOLERANCE = 0.3


def signs_of_drift(observed: Observed) -> list[str]:
    first_rows, latest_rows = _first_and_latest_runs(observed)
    first = observed.take(first_rows)
    latest = observed.take(latest_rows)
    new_roads = latest.take(np.flatnonzero(np.isnan(latest.trained_outcome)))
    signs = [
        _wrong_risks(new_roads.take(slice(-WINDOW, None))) or _wrong_risks(new_roads),
        _changed_outcomes(first, latest, first_rows, latest_rows),
        _changed_pace(observed),
        _unfamiliar_roads(latest.take(slice(-WINDOW, None))),
    ]
    return [sign for sign in signs if sign]


def history_figures(model: Model, scores: Scores, failed: Bools) -> dict[str, float]:
    """Of the results sent to Initialize, which have no durations."""
    observed = observe(model, scores, failed, duration_s=np.full(len(failed), np.nan))
    untimed = {name: value for name, value in figures(observed).items() if not name.endswith("_s")}
    return untimed | {"drift": bool(signs_of_drift(observed))}


def _first_and_latest_runs(observed: Observed) -> tuple[Ints, Ints]:
    """For each road with a counted run, the row of its first run and of its latest counted one.

    They are in the order of the first runs. A suite reruns its failures most, so the roads that ran
    last would be no fair sample.
    """
    roads, first = np.unique(observed.road, return_index=True)
    latest_of_road = np.full(roads.max(initial=0) + 1, -1)
    np.maximum.at(latest_of_road, observed.road[observed.counted], np.flatnonzero(observed.counted))
    first = np.sort(first[latest_of_road[roads] >= 0])
    return first, latest_of_road[observed.road[first]]


def _wrong_risks(roads: Observed) -> str | None:
    if len(roads) < _FEWEST_ROADS:
        return None
    if np.isnan(roads.risk).all():
        return _failures_no_longer_rare(roads)
    risk = roads.risk.clip(1 - _MOST_CERTAIN_RISK, _MOST_CERTAIN_RISK)
    residual = roads.failed - risk
    variance = risk * (1 - risk)
    allowed = _FAILURE_SHARE_TOLERANCE * len(roads) + _STANDARD_ERRORS * np.sqrt(variance.sum())
    if abs(residual.sum()) > allowed:
        return (
            f"{roads.failed.sum()} of {len(roads):,} roads fail, "
            f"where the model expects {roads.risk.sum():.0f}"
        )

    # Spiegelhalter's test, on the log loss beyond what the risks themselves predict.
    logit = np.log(risk / (1 - risk))
    excess_loss = -residual @ logit
    allowed = _LOG_LOSS_TOLERANCE * len(roads) + _STANDARD_ERRORS * np.sqrt(variance @ logit**2)
    if excess_loss > allowed:
        loss = log_loss(roads.failed, logit)
        return (
            f"log loss on {len(roads):,} roads is {loss:.2f}, where the model predicted "
            f"{loss - excess_loss / len(roads):.2f}; its AUC is {auc(roads.failed, risk):.2f}"
        )
    return None


def _failures_no_longer_rare(roads: Observed) -> str | None:
    """For a model of margins, which gives no risks. It was trained where hardly any road failed."""
    allowed = RARE_FAILURE_SHARE * len(roads)
    if roads.failed.sum() <= allowed + _STANDARD_ERRORS * np.sqrt(allowed):
        return None
    return (
        f"{roads.failed.sum()} of {len(roads):,} roads fail, "
        "where the model learned from the margins of a driver that hardly ever did"
    )


def _changed_outcomes(
    first: Observed, latest: Observed, first_rows: Ints, latest_rows: Ints
) -> str | None:
    """Compares each road's latest outcome with that in training, or else in its first run."""
    in_training = np.isin(first.trained_outcome, (0, 1))
    failed_before = np.where(in_training, first.trained_outcome == 1, first.failed)
    rerun = np.flatnonzero(in_training | (latest_rows != first_rows))
    rerun = rerun[latest_rows[rerun].argsort()][-WINDOW:]
    for outcome, words in ((True, "failed before now pass"), (False, "passed before now fail")):
        roads = rerun[failed_before[rerun] == outcome]
        changed = np.count_nonzero(latest.failed[roads] != outcome)
        # A flaky first run puts a road among those of the other outcome, however few they are.
        allowed = _CHANGED_SHARE_TOLERANCE * len(roads) + _FLAKY_SHARE_TOLERANCE * len(rerun)
        if changed > allowed + _STANDARD_ERRORS * np.sqrt(allowed) + 1:
            return f"{changed} of {len(roads)} roads that {words}"
    return None


def _changed_pace(observed: Observed) -> str | None:
    """Compares the latest durations with the earlier ones, or else with the model's.

    A history refits the seconds, so a simulator that has always been slower is not drift.
    """
    paces = observed.duration_s / observed.expected_s
    timed = np.flatnonzero(np.isfinite(paces))
    recent = timed[observed.counted[timed]][-WINDOW:]
    if len(recent) < _FEWEST_ROADS:
        return None
    earlier = timed[timed < recent[0]]
    ratio = np.median(paces[recent])
    reference = "the model expects"
    if len(earlier) >= _FEWEST_ROADS:
        ratio /= np.median(paces[earlier])
        reference = "before"
    if 1 / _PACE_TOLERANCE < ratio < _PACE_TOLERANCE:
        return None
    return f"runs take {ratio:.2g} times as long as {reference}"


def _unfamiliar_roads(roads: Observed) -> str | None:
    if len(roads) < _FEWEST_ROADS:
        return None
    share = roads.unfamiliar.mean()
    if share <= _UNFAMILIAR_SHARE_TOLERANCE:
        return None
    return (
        f"{share:.0%} of the latest roads are unlike any that the model knows; "
        "are their points in metres?"
    )
