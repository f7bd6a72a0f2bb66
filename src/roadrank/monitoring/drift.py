"""Whether a model still predicts what happens.

No model is calibrated exactly, and a monitor looks every night. So each sign of drift must pass a tolerance, and then
chance by several standard errors. A rerun mostly repeats itself, so a road counts once.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from roadrank.arrays import Bools, Floats, Ints
from roadrank.evaluation.metrics import auc
from roadrank.ranking import durations, logistic
from roadrank.ranking.adaptation import unadapted
from roadrank.ranking.model import Model, Scores
from roadrank.roads.identity import RoadIndex

WINDOW = 100  # the latest results, in which a change shows before it does in all of them
_FEWEST = 20
_STANDARD_ERRORS = 3.0
_LEVEL_TOLERANCE = 0.06  # in the share of failures
_SURPRISE_TOLERANCE = 0.1  # in log loss a road
_CHANGE_TOLERANCE, _FLAKY_TOLERANCE = 0.1, 0.03  # shares of the roads that were rerun
_PACE_TOLERANCE = 2.0
_UNFAMILIAR_TOLERANCE = 0.3


@dataclass(frozen=True)
class Observed:
    """Runs on usable roads, oldest first, beside the model's predictions."""

    failed: Bools
    duration_s: Floats
    risk: Floats  # out of fold on a training road, or NaN where the model has no such score
    expected_s: Floats  # given the outcome
    road: Ints
    trained_outcome: Floats  # the share of failing runs on this road in training, or NaN
    unfamiliar: Bools


def observe(model: Model, scores: Scores, failed: Bools, duration_s: Floats) -> Observed:
    assert scores.signatures is not None
    signatures, seconds = scores.signatures, unadapted(model).seconds
    trained_outcome = model.trained_outcome(signatures)
    logit = np.where(
        np.isnan(trained_outcome), scores.basis[:, 1], model.out_of_fold_logit(signatures)
    )
    expected_s = (
        duration_s * np.nan
        if seconds is None
        else durations.expected_s(seconds, scores.duration_terms, failed * 1.0)
    )
    road = RoadIndex(signatures).first_match(signatures)
    return Observed(
        failed,
        duration_s,
        logistic.sigmoid(logit),
        expected_s,
        road,
        trained_outcome,
        _unfamiliar(model, signatures),
    )


def figures(observed: Observed, rows: Ints | slice = slice(None)) -> dict[str, float]:
    """NaN for what cannot be measured."""
    failed, risk, duration_s = observed.failed[rows], observed.risk[rows], observed.duration_s[rows]
    scored, timed = np.isfinite(risk), np.isfinite(duration_s + observed.expected_s[rows])
    return {
        "results": len(failed),
        "expected_failures": float(np.where(scored, risk, observed.trained_outcome[rows]).sum()),
        "actual_failures": int(failed.sum()),
        "expected_s": float(observed.expected_s[rows][timed].sum()) if timed.any() else np.nan,
        "actual_s": float(duration_s[timed].sum()) if timed.any() else np.nan,
        "auc": auc(failed[scored], risk[scored]),
        "unfamiliar_share": float(observed.unfamiliar[rows].mean()) if len(failed) else np.nan,
    }


def signs_of_drift(observed: Observed) -> list[str]:
    _, first, inverse = np.unique(observed.road, return_index=True, return_inverse=True)
    latest = np.zeros(len(first), np.int64)
    latest[inverse] = np.arange(len(inverse))
    # In the order of their first runs: a suite reruns its failures most, so the latest runs would be no fair sample.
    latest = latest[first.argsort()]
    new = latest[np.isnan(observed.trained_outcome[latest])]
    signs = [
        _wrong_risks(observed, new[-WINDOW:]) or _wrong_risks(observed, new),
        _changed_outcomes(observed),
        _other_pace(observed),
    ]
    if (
        len(latest) >= _FEWEST
        and (share := observed.unfamiliar[latest[-WINDOW:]].mean()) > _UNFAMILIAR_TOLERANCE
    ):
        signs.append(
            f"{share:.0%} of the latest roads are unlike any that the model knows; are their points in metres?"
        )
    return [sign for sign in signs if sign]


def history_figures(model: Model, scores: Scores, failed: Bools) -> dict[str, float]:
    """Of the results sent to Initialize, which have no durations."""
    observed = observe(model, scores, failed, np.full(len(failed), np.nan))
    found = {name: value for name, value in figures(observed).items() if not name.endswith("_s")}
    return found | {"drift": bool(signs_of_drift(observed))}


def _wrong_risks(observed: Observed, rows: Ints) -> str | None:
    if len(rows) < _FEWEST:
        return None
    failed, risk = observed.failed[rows], observed.risk[rows].clip(0.03, 0.97)
    missed, variance, logit = failed - risk, risk * (1 - risk), np.log(risk / (1 - risk))
    if abs(missed.sum()) > _LEVEL_TOLERANCE * len(rows) + _STANDARD_ERRORS * np.sqrt(
        variance.sum()
    ):
        return f"{failed.sum()} of {len(rows):,} roads fail, where the model expects {observed.risk[rows].sum():.0f}"
    # Spiegelhalter's test, for the log loss beyond what the risks themselves promise.
    if -missed @ logit > _SURPRISE_TOLERANCE * len(rows) + _STANDARD_ERRORS * np.sqrt(
        variance @ logit**2
    ):
        return f"other roads fail than the model expects: its AUC on {len(rows):,} is {auc(failed, risk):.2f}"
    return None


def _changed_outcomes(observed: Observed) -> str | None:
    """Against how each road ended in training, or else in its first run."""
    first_outcome: dict[int, bool] = {}
    latest: dict[int, bool] = {}
    for row, road in enumerate(observed.road.tolist()):
        trained = observed.trained_outcome[row]
        if road in first_outcome or trained in (0, 1):
            latest.pop(road, None)
            latest[road] = observed.failed[row]
        first_outcome.setdefault(road, trained if trained in (0, 1) else observed.failed[row])
    roads = list(latest)[-WINDOW:]
    for before, words in ((True, "failed before now pass"), (False, "passed before now fail")):
        changed = np.array(
            [latest[road] != before for road in roads if first_outcome[road] == before], bool
        )
        # A flaky first run puts a road among those of the other outcome, however few they are.
        allowed = _CHANGE_TOLERANCE * len(changed) + _FLAKY_TOLERANCE * len(roads)
        if changed.sum() > allowed + _STANDARD_ERRORS * np.sqrt(allowed) + 1:
            return f"{changed.sum()} of {len(changed)} roads that {words}"
    return None


def _other_pace(observed: Observed) -> str | None:
    """A history refits the seconds, so a simulator that has always been slower is drift only until there is one."""
    ratios = observed.duration_s / observed.expected_s
    earlier, recent = np.split(ratios[np.isfinite(ratios)], [-WINDOW])
    if len(recent) < _FEWEST:
        return None
    ratio = np.median(recent) / (np.median(earlier) if len(earlier) >= _FEWEST else 1)
    than = "before" if len(earlier) >= _FEWEST else "the model expects"
    return (
        None
        if 1 / _PACE_TOLERANCE < ratio < _PACE_TOLERANCE
        else f"runs take {ratio:.2g} times as long as {than}"
    )


def _unfamiliar(model: Model, signatures: Floats) -> Bools:
    """Further from every training road than nearly any of those is from the others."""
    known = np.unique(model.card.seen_signatures.round(), axis=0)
    if len(known) < _FEWEST:
        return np.zeros(len(signatures), bool)
    tree = KDTree(known)
    reach_m = 1.5 * np.percentile(tree.query(known[:: len(known) // 2000 + 1], k=2)[0][:, 1], 99)
    return np.isinf(tree.query(signatures, distance_upper_bound=reach_m)[0])
