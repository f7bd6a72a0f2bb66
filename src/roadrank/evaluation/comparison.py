"""Whether one ranking of some tests is better than another, beyond chance."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import special

from roadrank.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Comparison:
    """Two rankings of the same tests. A higher score runs earlier, and scores compare only within a fold."""

    failed: Bools
    cluster: Ints  # shared by results that are not independent: the runs of one road, or of one campaign
    fold: Ints
    first: Floats
    second: Floats

    def take(self, rows: Bools | Ints) -> "Comparison":
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})


@dataclass(frozen=True)
class Gain:
    """Of the first ranking over the second, in APFD over suites drawn from these tests."""

    first: float
    second: float
    influence: Floats  # of each cluster on the gain
    degrees_of_freedom: float

    @property
    def apfd(self) -> float:
        return self.first - self.second

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.influence @ self.influence)

    def margin(self, significance: float) -> float:
        """How far chance alone moves the gain in one direction, but for that share of the time."""
        return float(special.stdtrit(self.degrees_of_freedom, 1 - significance)) * self.standard_error


def clusters_of_each_outcome(failed: Bools, cluster: Ints) -> tuple[int, int]:
    return len(np.unique(cluster[failed])), len(np.unique(cluster[~failed]))


def gain(comparison: Comparison) -> Gain | None:
    """The paired difference, with the error that resampling clusters gives (DeLong's method, clustered).

    APFD is 0.5 + (1 - f)(AUC - 0.5), where f is the share of failing tests, and AUC counts well-ordered pairs.
    """
    failed = comparison.failed
    opponents, wins = np.zeros(len(failed)), np.zeros((2, len(failed)))
    for number in np.unique(comparison.fold):
        for side in (True, False):
            own, other = ((comparison.fold == number) & (failed == outcome) for outcome in (side, not side))
            opponents[own] = other.sum()
            for ranking, scores in enumerate((comparison.first, comparison.second)):
                others = np.sort(scores[other])
                below = (others.searchsorted(scores[own]) + others.searchsorted(scores[own], "right")) / 2
                wins[ranking, own] = below if side else len(others) - below
    pairs, paired = opponents[failed].sum(), opponents > 0
    if min(clusters_of_each_outcome(failed[paired], comparison.cluster[paired])) < 2:
        return None
    auc, passing = wins[:, failed].sum(1) / pairs, 1 - float(failed.mean())
    influence = np.bincount(comparison.cluster, wins[0] - wins[1] - (auc[0] - auc[1]) * opponents) / pairs
    # A large cluster pulls the mean towards itself, which hides part of its error, and few clusters need Student's t.
    share = np.bincount(comparison.cluster, opponents) / (2 * pairs)
    degrees_of_freedom = max((share**2).sum() ** 2 / (share**4).sum() - 1, 1)
    first, second = (0.5 + passing * (auc - 0.5)).tolist()
    return Gain(first, second, passing * influence / (1 - share), degrees_of_freedom)


def significance_of_either(first: Gain, second: Gain, overall: float) -> float:
    """At what significance to test two gains on the same clusters, so that luck passes either at `overall`."""
    errors = first.standard_error * second.standard_error
    correlation = float(np.clip(first.influence @ second.influence / errors, 0, 1)) if errors else 0
    each = np.linspace(overall / 2, overall, 200)
    either = each + 2 * special.owens_t(special.ndtri(each), math.sqrt((1 - correlation) / (1 + correlation)))
    return float(np.interp(overall, either, each))
