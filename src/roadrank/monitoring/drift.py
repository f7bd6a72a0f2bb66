"""Whether results depart from what was predicted, and whether the model or the software is why.

No model is calibrated exactly, and a monitor looks every night. So a difference counts only if it
passes a tolerance plus several standard errors. A rerun mostly repeats the earlier outcome, so each
road counts once.
"""

from dataclasses import dataclass, field, replace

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
FEWEST_ROADS = 20  # below this, the normal approximation behind the standard errors is poor
_STANDARD_ERRORS = 3.0
_FAILURE_SHARE_TOLERANCE = 0.06
_LOG_LOSS_TOLERANCE = 0.1  # there, 0.05 caught 3% more changes and tripled the false alarms
_MOST_CERTAIN_RISK = 0.97  # risks are clipped to this, since any run may be flaky
_CHANGED_SHARE_TOLERANCE = 0.1  # of the rerun roads that had one outcome
_FLAKY_SHARE_TOLERANCE = 0.03  # of all rerun roads
_PACE_TOLERANCE = 2.0  # a factor on durations
# By judgement: about two standard errors of an AUC on 20 roads of each outcome.
_AUC_LOSS_TOLERANCE = 0.15
# By judgement: a wrong unit makes nearly every road unfamiliar, and the right one hardly any.
_IN_FEET_SHARE = 0.8


@dataclass
class Diagnosis:
    """Sentences, by what they point to."""

    sample: Observed  # the runs that the figures describe
    sample_is_first_runs: bool = False  # and not simply the latest results
    outdated_model: list[str] = field(default_factory=list)  # retraining can help
    software_changes: list[str] = field(default_factory=list)  # a named version explains them
    unexplained: list[str] = field(default_factory=list)  # retraining cannot help

    @property
    def drift(self) -> list[str]:
        return self.outdated_model + self.unexplained


@dataclass(frozen=True)
class _Roads:
    """Two runs of each road that has a counted one, in the order of the roads' first runs.

    A suite reruns its failures most, so the roads that ran last would be no fair sample.
    """

    first: Observed
    latest: Observed
    latest_row: Ints
    was_rerun: Bools

    @property
    def in_training(self) -> Bools:
        return np.isin(self.first.trained_outcome, (0, 1))

    @property
    def failed_before(self) -> Bools:
        """In training, or else in its first run."""
        return np.where(self.in_training, self.first.trained_outcome == 1, self.first.failed)


def diagnose(observed: Observed) -> Diagnosis:
    diagnosis = Diagnosis(observed.take(np.flatnonzero(observed.counted)[-WINDOW:]))
    roads = _first_and_latest_runs(observed)
    outcomes_changed = _check_reruns(roads, diagnosis)

    # Only a first run was predicted by the model alone. After a change, older ones are outdated.
    first_runs = replace(roads.first, failed=roads.latest.failed)
    is_fair = np.isnan(first_runs.trained_outcome) & (roads.first.counted | (not outcomes_changed))
    _check_first_runs(first_runs.take(np.flatnonzero(is_fair)), diagnosis)

    _check_pace(observed, diagnosis)
    latest = roads.latest.take(slice(-WINDOW, None))
    if len(latest) >= FEWEST_ROADS and latest.seems_in_feet.mean() > _IN_FEET_SHARE:
        diagnosis.outdated_model.clear()  # it was given the wrong roads
        diagnosis.unexplained.append(
            "the latest roads are like the model's training roads only if their points are in "
            "feet; give them in metres"
        )
    return diagnosis


def history_figures(model: Model, scores: Scores, failed: Bools) -> dict[str, float]:
    """Of the results sent to Initialize, which have no durations."""
    observed = observe(model, scores, failed, duration_s=np.full(len(failed), np.nan))
    untimed = {name: value for name, value in figures(observed).items() if not name.endswith("_s")}
    return untimed | {"drift": bool(diagnose(observed).drift)}


def _first_and_latest_runs(observed: Observed) -> _Roads:
    roads, first = np.unique(observed.road, return_index=True)
    latest_of_road = np.full(roads.max(initial=0) + 1, -1)
    np.maximum.at(latest_of_road, observed.road[observed.counted], np.flatnonzero(observed.counted))
    first = np.sort(first[latest_of_road[roads] >= 0])
    latest = latest_of_road[observed.road[first]]
    return _Roads(observed.take(first), observed.take(latest), latest, latest != first)


def _check_reruns(roads: _Roads, diagnosis: Diagnosis) -> bool:
    """Whether more roads than flakiness explains have changed their outcome."""
    rerun = np.flatnonzero(roads.in_training | roads.was_rerun)
    rerun = rerun[roads.latest_row[rerun].argsort()]
    # The latest of each outcome, since a night can run all its known failures before the others.
    failed_before = roads.failed_before[rerun]
    recent = np.append(rerun[failed_before][-WINDOW:], rerun[~failed_before][-WINDOW:])
    sentence = _changed_outcomes(roads.failed_before[recent], roads.latest.failed[recent])
    if sentence is None:
        return False

    changed = recent[roads.failed_before[recent] != roads.latest.failed[recent]]
    in_training = roads.in_training[changed]
    before_was_older_software = np.where(
        in_training, roads.first.trained_on_older_software[changed], ~roads.first.current[changed]
    )
    if before_was_older_software.mean() > 0.5:
        diagnosis.software_changes.append(sentence)
    elif in_training.mean() > 0.5:
        diagnosis.outdated_model.append(f"compared with the model's training results, {sentence}")
    else:
        diagnosis.unexplained.append(f"{sentence}, though the version and set-up are the same")

    auc_before = auc(roads.failed_before[rerun], roads.latest.model_logit[rerun])
    auc_now = auc(roads.latest.failed[rerun], roads.latest.model_logit[rerun])
    if auc_before - auc_now > _AUC_LOSS_TOLERANCE:
        diagnosis.outdated_model.append(
            f"it ranks the new outcomes worse than the earlier ones, by {auc_before - auc_now:.2f} "
            "of AUC"
        )
    return True


def _changed_outcomes(failed_before: Bools, failed_now: Bools) -> str | None:
    for outcome, words in ((False, "passed before now fail"), (True, "failed before now pass")):
        now = failed_now[failed_before == outcome]
        changed = np.count_nonzero(now != outcome)
        # A flaky first run puts a road among those of the other outcome, however few they are.
        allowed = _CHANGED_SHARE_TOLERANCE * len(now) + _FLAKY_SHARE_TOLERANCE * len(failed_now)
        if changed > allowed + _STANDARD_ERRORS * np.sqrt(allowed) + 1:
            return f"{changed} of {len(now)} roads that {words}"
    return None


def _check_first_runs(first_runs: Observed, diagnosis: Diagnosis) -> None:
    """The runs that raise the alarm become the sample, so that its figures are the only ones."""
    for sample in (first_runs.take(slice(-WINDOW, None)), first_runs):
        sentence = _wrong_risks(sample)
        if sentence is not None:
            diagnosis.outdated_model.append(sentence)
            diagnosis.sample = sample
            diagnosis.sample_is_first_runs = True
            return


def _wrong_risks(roads: Observed) -> str | None:
    if len(roads) < FEWEST_ROADS:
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
            f"{loss - excess_loss / len(roads):.2f}"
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


def _check_pace(observed: Observed, diagnosis: Diagnosis) -> None:
    """Compares the latest durations with the earlier ones.

    A history refits the seconds, so no pace is a fault of the model's.
    """
    timed = np.flatnonzero(np.isfinite(observed.pace))
    recent = timed[observed.counted[timed]][-WINDOW:]
    earlier = timed[timed < recent.min(initial=len(observed))]
    if min(len(recent), len(earlier)) < FEWEST_ROADS:
        return
    ratio = np.median(observed.pace[recent]) / np.median(observed.pace[earlier])
    if 1 / _PACE_TOLERANCE < ratio < _PACE_TOLERANCE:
        return
    sentence = f"runs take {ratio:.2g} times as long as before"
    if observed.current[earlier].mean() < 0.5:
        diagnosis.software_changes.append(sentence)
    else:
        diagnosis.unexplained.append(f"{sentence}, though the version and set-up are the same")
