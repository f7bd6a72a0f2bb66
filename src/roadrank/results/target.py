"""What there is to learn from some results: their outcomes, or else their margins.

A mature driver hardly ever fails. Its results still say which roads came nearest to failing, so
training, sweeps and the gate go by that. `target_of` decides, once for a whole data set.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.results.testset import TestSet

# Failures are too few to learn from if they are below both limits, which were set by judgement.
# The gate needs 15 failing roads outside the validation split, and the first limit leaves it room.
# The second keeps a small set of a driver that often fails from being taken for a mature one's.
_FEW_FAILING_ROADS = 25
RARE_FAILURE_SHARE = 0.1
# Margins take the place of outcomes only if this share of the results has one. By judgement.
_MIN_MEASURED_SHARE = 0.5


class TargetKind(NamedTuple):
    name: str  # as a model's card stores it
    metric_key: str  # as in `validation_auc`
    metric_title: str
    random_score: float  # the metric of a random order


OUTCOME = TargetKind("outcome", "auc", "AUC", 0.5)
MARGIN = TargetKind("margin", "rank_correlation", "rank correlation", 0.0)
TARGET_KINDS = {kind.name: kind for kind in (OUTCOME, MARGIN)}


@dataclass(frozen=True)
class Target:
    """What a model should predict for each result."""

    kind: TargetKind
    values: Floats  # 1 for a failure and 0 for a pass, or else the result's `nearness`

    def score(self, rows: Ints | Bools, predicted: Floats, group: Ints | None = None) -> float:
        """How well `predicted` orders these results, by AUC or by Spearman's rank correlation.

        `predicted` and `group` have a value for each of the rows. With groups that no suite mixes,
        such as set-ups or folds, it is the mean over the groups. It is NaN where it is undefined.
        """
        return order_score(self.kind, self.values[rows], predicted, group)

    def count_of_rarer_side(self, rows: Ints | Bools, cluster: Ints) -> int:
        """How much these results can show, as the clusters of their rarer outcome.

        Margins count as if the nearer half had failed. `cluster` has a value for every result.
        """
        values = self.values[rows]
        sides = (values > 0.5, values <= 0.5)
        return min(len(np.unique(cluster[rows][side])) for side in sides)


def target_of(results: TestSet, counted: Bools | None = None) -> Target:
    """The outcomes, unless too few roads fail and most results have a margin.

    Only the `counted` results decide, and only they get a nearness. By default all are counted.
    """
    if counted is None:
        counted = np.ones(len(results), bool)
    failed = results.failed
    outcomes = Target(OUTCOME, failed.astype(float))
    if not counted.any() or failed[counted].mean() >= RARE_FAILURE_SHARE:
        return outcomes
    if len(np.unique(results.road_number[failed & counted])) >= _FEW_FAILING_ROADS:
        return outcomes

    margin = margins_of(results)
    measured = counted & np.isfinite(margin) & ~failed
    if measured[counted].mean() < _MIN_MEASURED_SHARE or np.ptp(margin[measured]) == 0:
        return outcomes
    values = np.full(len(results), np.nan)
    for index in range(len(results.set_ups)):
        rows = counted & (results.set_up_index == index)
        values[rows] = nearness(margin[rows], failed[rows])
    return Target(MARGIN, values)


def margins_of(results: TestSet) -> Floats:
    """Each run's margin, or NaN. The smaller it is, the nearer the run came to failing."""
    return margins_from(results.min_oob_distance_m, results.max_oob_share)


def margins_from(min_oob_distance_m: Floats, max_oob_share: Floats) -> Floats:
    """Metres to the lane's edge cannot be compared with a share of the car outside the lane.

    So one measure is taken for all runs: that which tells more of them apart.
    """
    measures = [min_oob_distance_m, -max_oob_share]
    return max(measures, key=lambda margin: len(np.unique(margin[np.isfinite(margin)])))


def nearness(margin: Floats, failed: Bools) -> Floats:
    """For each run, the share of the runs that stayed farther from failing. A tie counts half.

    Every failure is nearer than every pass. A pass without a margin gets NaN.
    """
    margin = np.where(failed, -np.inf, margin)
    known = ~np.isnan(margin)
    shares = np.full(len(margin), np.nan)
    shares[known] = percentiles(-margin[known])
    return shares


def percentiles(values: Floats) -> Floats:
    """For each value, the share of the values below it. An equal one counts half."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[place] / len(values))


def order_score(
    kind: TargetKind, values: Floats, predicted: Floats, group: Ints | None = None
) -> float:
    """`Target.score`, for a caller that has only the target's values."""
    if group is None:
        group = np.zeros(len(values), np.int64)
    scores = []
    for key in np.unique(group):
        rows = (group == key) & np.isfinite(values)
        if len(np.unique(values[rows])) > 1:
            metric = _rank_correlation if kind == MARGIN else _auc
            scores.append(metric(values[rows], predicted[rows]))
    return float(np.mean(scores)) if scores else math.nan


def _auc(outcomes: Floats, predicted: Floats) -> float:
    """From the ranks, as in the Mann-Whitney test."""
    ranks = percentiles(predicted)
    return float(0.5 + ranks[outcomes == 1].mean() - ranks[outcomes == 0].mean())


def _rank_correlation(values: Floats, predicted: Floats) -> float:
    if np.ptp(predicted) == 0:
        return MARGIN.random_score
    return float(np.corrcoef(percentiles(values), percentiles(predicted))[0, 1])
