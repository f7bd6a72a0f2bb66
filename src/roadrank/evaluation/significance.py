"""Whether one ranking of some tests is better than another, beyond chance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import special

from roadrank.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Comparison:
    """Two rankings of the same tests. A higher score runs earlier, and scores compare only within a fold."""

    failed: Bools
    cluster: (
        Ints  # shared by results that are not independent: the runs of one road, or of one campaign
    )
    fold: Ints
    first: Floats
    second: Floats

    def take(self, rows: Bools | Ints) -> "Comparison":
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})


@dataclass(frozen=True)
class Gain:
    """Of the first ranking over the second, in APFD or APFDc over suites drawn from these tests."""

    first: float
    second: float
    influence: Floats  # of each cluster on the gain
    degrees_of_freedom: float

    @property
    def difference(self) -> float:
        return self.first - self.second

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.influence @ self.influence)

    def over(self, other: "Gain") -> "Gain":
        """Of this first ranking over the other's, where both have the same second one."""
        influence = np.zeros(max(len(self.influence), len(other.influence)))
        influence[: len(self.influence)] += self.influence
        influence[: len(other.influence)] -= other.influence
        return Gain(
            self.first,
            other.first,
            influence,
            min(self.degrees_of_freedom, other.degrees_of_freedom),
        )

    def margin(self, significance: float) -> float:
        """How far chance alone moves the gain in one direction, but for that share of the time."""
        return (
            float(special.stdtrit(self.degrees_of_freedom, 1 - significance)) * self.standard_error
        )


def clusters_of_each_outcome(failed: Bools, cluster: Ints) -> tuple[int, int]:
    return len(np.unique(cluster[failed])), len(np.unique(cluster[~failed]))


def gain(comparison: Comparison, duration_s: Floats | None = None) -> Gain | None:
    """The paired difference, with the error that resampling clusters gives (DeLong's method, clustered).

    APFD is 0.5 + (1 - f)(AUC - 0.5), where f is the share of failing tests, and AUC counts the pairs in which a failure
    comes before a pass. With durations it is APFDc, which counts the seconds of any test that a failure comes before.
    """
    failed, fold = comparison.failed, np.unique(comparison.fold, return_inverse=True)[1]
    failing, cost = failed * 1.0, ~failed * 1.0 if duration_s is None else duration_s
    fold_failing, fold_cost = np.bincount(fold, failing)[fold], np.bincount(fold, cost)[fold]
    opponents, wins = failing * fold_cost + cost * fold_failing, np.zeros((2, len(failed)))
    for ranking, scores in enumerate((comparison.first, comparison.second)):
        cost_below, failing_below = _sums_below(scores, fold, cost, failing)
        wins[ranking] = failing * cost_below + cost * (fold_failing - failing_below)
    pairs, paired = opponents.sum() / 2, opponents > 0
    if min(clusters_of_each_outcome(failed[paired], comparison.cluster[paired])) < 2:
        return None
    auc, scale = wins.sum(1) / (2 * pairs), 1 - float(failed.mean()) if duration_s is None else 1
    influence = (
        np.bincount(comparison.cluster, wins[0] - wins[1] - (auc[0] - auc[1]) * opponents) / pairs
    )
    # A large cluster pulls the mean towards itself, which hides part of its error, and few clusters need Student's t.
    share = np.bincount(comparison.cluster, opponents) / (2 * pairs)
    degrees_of_freedom = max((share**2).sum() ** 2 / (share**4).sum() - 1, 1)
    first, second = (0.5 + scale * (auc - 0.5)).tolist()
    return Gain(first, second, scale * influence / (1 - share), degrees_of_freedom)


def _sums_below(scores: Floats, fold: Ints, *amounts: Floats) -> Iterator[Floats]:
    """For each test, the sum of each amount over those of its fold that score lower. A tie counts half."""
    levels, level = np.unique(scores, return_inverse=True)
    tie = np.unique(fold * len(levels) + level, return_inverse=True)[1]
    for amount in amounts:
        by_tie, by_fold = np.bincount(tie, amount), np.bincount(fold, amount)
        yield (by_tie.cumsum() - by_tie / 2)[tie] - (by_fold.cumsum() - by_fold)[fold]


def over_seeds(found: Gain, by_seed: Floats) -> tuple[float, float]:
    """The margin of a 95% interval on the mean of `by_seed`, and the two-sided p-value that it is 0.

    The variance between seeds adds to that of resampling clusters, with Satterthwaite's degrees of freedom.
    """
    seeds = len(by_seed)
    variances = np.array([found.standard_error**2, by_seed.var(ddof=1) / seeds if seeds > 1 else 0])
    if (error := math.sqrt(variances.sum())) < 1e-12:
        return 0, float(abs(by_seed.mean()) < 1e-12)
    # A few seeds can agree by luck, and would then hide how few they are. So their variance counts several times here.
    shares = variances * [1, 1 + 6 / max(seeds - 1, 1)]
    freedom = shares.sum() ** 2 / (shares**2 / [found.degrees_of_freedom, max(seeds - 1, 1)]).sum()
    p_value = 2 * special.stdtr(freedom, -abs(by_seed.mean()) / error)
    return float(special.stdtrit(freedom, 0.975)) * error, float(p_value)


def holm(p_values: Floats) -> Floats:
    """Corrected so that luck passes any of them no more often than it would pass one alone."""
    order, corrected = p_values.argsort(), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def significance_of_either(first: Gain, second: Gain, overall: float) -> float:
    """At what significance to test two gains on the same clusters, so that luck passes either at `overall`."""
    errors = first.standard_error * second.standard_error
    correlation = float(np.clip(first.influence @ second.influence / errors, 0, 1)) if errors else 0
    each = np.linspace(overall / 2, overall, 200)
    either = each + 2 * special.owens_t(
        special.ndtri(each), math.sqrt((1 - correlation) / (1 + correlation))
    )
    return float(np.interp(overall, either, each))
