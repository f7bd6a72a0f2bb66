"""How much the results of older software versions still count: as far as they look like the newer ones' driver."""

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.ranking import drivers, durations, logistic
from roadrank.ranking.model import Scores
from roadrank.roads.identity import RoadIndex

SAME_DRIVER_LOG_ODDS = 2.0  # beforehand, for one release
_SUPERSEDED = 0.02  # the weight of a run whose road has been run under a newer version
_OTHER_PACE, _PACE_LOG_ODDS = (
    1.3,
    4.0,
)  # runs that take this much more or less time speak against one driver
_NEGLIGIBLE = 0.01


def run_weights(
    scores: Scores, failed: Bools, duration_s: Floats, age: Ints, reference: Floats | None
) -> Floats:
    """[2, runs]: each one's weight for outcomes, and 1 or 0 for whether its duration counts."""
    assert scores.signatures is not None
    road = RoadIndex(scores.signatures).entry_of
    newest_of_road = np.full(road.max() + 1, age.max())
    np.minimum.at(newest_of_road, road, age)
    superseded, weights, weight = age > newest_of_road[road], np.zeros((2, len(age))), 1.0
    seconds = durations.BY_LENGTH if reference is None else reference
    pace = duration_s / durations.expected_s(seconds, scores.duration_terms, failed.astype(float))

    def log_evidence(rows: Bools) -> float:
        _, first, own = np.unique(road[rows], return_index=True, return_inverse=True)
        failing = np.bincount(own, failed[rows]) / np.bincount(own)
        return drivers.fit(
            scores.basis[rows][first], scores.drivers, failing, np.ones(len(first))
        ).log_evidence

    weights[:, age == 0] = 1
    # Older versions are taken in ever larger groups, so that a version for each night stays quick.
    for newest in 2 ** np.arange(int(age.max()).bit_length()):
        newer, older = age < newest, (age >= newest) & (age < 2 * newest)
        if not (newer.any() and older.any()):
            weights[:, older] = weight
            continue
        # A road that both groups hold counts twice in the pooled fit too, or pooling would win by having fewer results.
        road = road + older * (road.max() + 1)
        log_odds = log_evidence(newer | older) - log_evidence(newer) - log_evidence(older)
        paces = [pace[rows & np.isfinite(pace)] for rows in (weights[1] > 0, older)]
        same_pace = (
            not all(map(len, paces))
            or 1 / _OTHER_PACE < np.median(paces[0]) / np.median(paces[1]) < _OTHER_PACE
        )
        weight *= float(
            logistic.sigmoid(
                np.array(log_odds + SAME_DRIVER_LOG_ODDS - _PACE_LOG_ODDS * (not same_pace))
            )
        )
        weights[0, older], weights[1, older] = (
            weight,
            same_pace and (weight > 0.5 or not len(paces[0])),
        )
        if weight < _NEGLIGIBLE:
            break
    weights[0, superseded] *= _SUPERSEDED
    return weights
