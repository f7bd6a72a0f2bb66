"""Results beside what a model predicts for them, and the figures that compare the two."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.spatial import KDTree

from roadrank.arrays import Bools, Floats, Ints
from roadrank.evaluation.metrics import auc
from roadrank.ranking import durations, logistic
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.ranking.scores import Scores
from roadrank.roads.identity import RoadIndex

# A road is unfamiliar if it is further from every training road than this multiple of this
# percentile of the distances between neighbouring training roads. Set by judgement, so that well
# under 1% of roads like the training roads are unfamiliar.
_FAMILIAR_MULTIPLE = 1.5
_FAMILIAR_PERCENTILE = 99
_FEWEST_TRAINING_ROADS = 20  # by judgement: fewer say nothing of what is familiar
_SAMPLED_TRAINING_ROADS = 2000  # leaves 20 distances beyond the percentile
_FOOT_M = 0.3048


@dataclass(frozen=True)
class Observed:
    """A row for each run, oldest first."""

    failed: Bools
    duration_s: Floats
    risk: Floats  # out of fold on a training road, or NaN where the model has no such score
    model_logit: Floats  # with no history, and out of fold where the model has such a score
    expected_s: Floats
    pace: Floats  # the duration over the one that the model alone expects, given the outcome
    road: Ints  # a number that the runs of one road share
    trained_outcome: Floats  # the share of failing runs on this road in training, or NaN
    unfamiliar: Bools
    seems_in_feet: Bools  # unfamiliar as it is, and familiar if its points are in feet
    counted: Bools  # whether it describes the current software; others are only compared with
    current: Bools  # whether that very software made it
    trained_on_older_software: Bools  # whether the model learned this road from an older version

    def __len__(self) -> int:
        return len(self.failed)

    def take(self, rows: Ints | slice) -> "Observed":
        return Observed(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})


def observe(
    model: Model, scores: Scores, failed: Bools, duration_s: Floats, road_index: Ints | None = None
) -> Observed:
    """Run i was on the road `road_index[i]` of `scores`, or by default on road i."""
    signatures = scores.signatures
    assert signatures is not None
    if road_index is None:
        road_index = np.arange(len(failed))
    trained_outcome = model.trained_outcome(signatures)
    out_of_fold_logit = model.out_of_fold_logit(signatures)
    model_logit = np.where(np.isnan(out_of_fold_logit), scores.logit, out_of_fold_logit)
    logit = np.where(np.isnan(trained_outcome), scores.logit, out_of_fold_logit)
    if model.learned_margins:
        logit = np.full(len(logit), np.nan)  # a nearness is no chance of failing
    passing_s = _expected_s(model, scores, failed=False)
    failing_s = _expected_s(model, scores, failed=True)
    expected_s = np.where(failed, failing_s[road_index], passing_s[road_index])
    unfamiliar, unfamiliar_in_feet = _unfamiliar(
        model, np.array([signatures, signatures * _FOOT_M])
    )
    return Observed(
        failed=failed,
        duration_s=duration_s,
        risk=logistic.sigmoid(logit)[road_index],
        model_logit=model_logit[road_index],
        expected_s=expected_s,
        pace=duration_s / expected_s,
        road=RoadIndex(signatures).first_match(signatures)[road_index],
        trained_outcome=trained_outcome[road_index],
        unfamiliar=unfamiliar[road_index],
        seems_in_feet=(unfamiliar & ~unfamiliar_in_feet)[road_index],
        counted=np.ones(len(failed), bool),
        current=np.ones(len(failed), bool),
        trained_on_older_software=np.zeros(len(failed), bool),
    )


def figures(observed: Observed) -> dict[str, float]:
    """NaN for what cannot be measured."""
    scored = np.isfinite(observed.risk)
    timed = np.isfinite(observed.duration_s) & np.isfinite(observed.expected_s)
    expected_failures = np.where(scored, observed.risk, observed.trained_outcome).sum()
    return {
        "results": len(observed),
        "expected_failures": float(expected_failures),
        "actual_failures": int(observed.failed.sum()),
        "expected_s": float(observed.expected_s[timed].sum()) if timed.any() else np.nan,
        "actual_s": float(observed.duration_s[timed].sum()) if timed.any() else np.nan,
        "auc": auc(observed.failed[scored], observed.risk[scored]),
        "unfamiliar_share": float(observed.unfamiliar.mean()) if len(observed) else np.nan,
    }


def _expected_s(model: Model, scores: Scores, failed: bool) -> Floats:
    """For each road, if its run ends this way. NaN if the model knows no durations."""
    seconds = Ranker.of(model).adaptation.seconds
    road_count = len(scores.logit)
    if seconds is None:
        return np.full(road_count, np.nan)
    return durations.expected_s(seconds, scores.duration_terms, np.full(road_count, float(failed)))


def _unfamiliar(model: Model, signatures: Floats) -> Bools:
    training_roads = np.unique(model.card.seen_signatures.round(), axis=0)
    if len(training_roads) < _FEWEST_TRAINING_ROADS:
        return np.zeros(signatures.shape[:-1], bool)
    tree = KDTree(training_roads)
    sample = training_roads[:: len(training_roads) // _SAMPLED_TRAINING_ROADS + 1]
    neighbour_distance_m, _ = tree.query(sample, k=[2])  # the nearest is the road itself
    reach_m = _FAMILIAR_MULTIPLE * np.percentile(neighbour_distance_m, _FAMILIAR_PERCENTILE)
    distance_m, _ = tree.query(signatures, distance_upper_bound=reach_m)
    return np.isinf(distance_m)
