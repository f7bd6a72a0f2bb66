"""Significance tests for the difference between two rankings of the same tests."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from roadrank.arrays import Bools, Floats, Ints
from roadrank.evaluation.jackknife import estimate
from roadrank.results.target import MARGIN, order_score

# A standard error or a mean below this is rounding error.
_NEGLIGIBLE = 1e-12

# A few seeds can agree by luck, and Satterthwaite's formula then gives too many degrees of freedom.
# In that formula their variance therefore counts 1 + this / (seeds - 1) times. Set by judgement;
# benchmarks/significance.py measures the rate of false alarms that results.
_FEW_SEEDS_PENALTY = 6


@dataclass(frozen=True)
class Comparison:
    """Two rankings of the same tests, as scores. A higher score runs earlier."""

    failed: Bools
    cluster: Ints  # shared by results that are not independent, such as the runs of one road
    fold: Ints  # scores are compared only within a fold
    first: Floats
    second: Floats
    nearness: Floats | None = None  # given where margins, and not outcomes, decide which is better

    @property
    def clusters_of_rarer_side(self) -> int:
        """See `Target.count_of_rarer_side`."""
        nearer = self.failed if self.nearness is None else self.nearness > 0.5
        return min(clusters_of_each_outcome(nearer, self.cluster))

    def take(self, rows: Bools | Ints) -> "Comparison":
        return Comparison(
            self.failed[rows],
            self.cluster[rows],
            self.fold[rows],
            self.first[rows],
            self.second[rows],
            None if self.nearness is None else self.nearness[rows],
        )


@dataclass(frozen=True)
class Gain:
    """The expected APFD or APFDc of two rankings, on suites drawn from the same tests."""

    first: float
    second: float
    influence: Floats  # how far each cluster moves the difference
    degrees_of_freedom: float
    metric: str = "APFD"  # as the gate names it; "rank correlation" if margins decide

    @property
    def difference(self) -> float:
        return self.first - self.second

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.influence @ self.influence)

    @property
    def p_value(self) -> float:
        """One-sided: it is small if the first ranking is better."""
        if not self.standard_error:
            return 0.0 if self.difference > 0 else 1.0
        t = self.difference / self.standard_error
        return float(special.stdtr(self.degrees_of_freedom, -t))

    def over(self, other: "Gain") -> "Gain":
        """The gain of this first ranking over the other's. Both must have the same second one."""
        influence = np.zeros(max(len(self.influence), len(other.influence)))
        influence[: len(self.influence)] += self.influence
        influence[: len(other.influence)] -= other.influence
        degrees_of_freedom = min(self.degrees_of_freedom, other.degrees_of_freedom)
        return Gain(self.first, other.first, influence, degrees_of_freedom)

    def margin(self, significance: float) -> float:
        """The one-sided confidence margin of the difference, at this significance level."""
        critical_t = float(special.stdtrit(self.degrees_of_freedom, 1 - significance))
        return critical_t * self.standard_error


class TTest(NamedTuple):
    margin: float  # half the width of the 95% confidence interval
    p_value: float  # two-sided


def clusters_of_each_outcome(failed: Bools, cluster: Ints) -> tuple[int, int]:
    """How many clusters hold a failing test, and how many hold a passing one."""
    return len(np.unique(cluster[failed])), len(np.unique(cluster[~failed]))


def gain(comparison: Comparison, duration_s: Floats | None = None) -> Gain | None:
    """The paired difference in APFD, with its standard error by DeLong's method for clusters.

    APFD is 0.5 + (1 - f)(AUC - 0.5), where f is the share of failing tests, and AUC is the share
    of pairs of a failing and a passing test in which the failing one runs first.

    With durations the metric is APFDc. A failing test is then paired with every test, and a pair
    weighs that test's seconds. The result is None without two clusters of each outcome.

    If the comparison has a nearness, the metric is the rank correlation with that.
    """
    if comparison.nearness is not None:
        return _rank_correlation_gain(comparison, comparison.nearness)
    failed = comparison.failed
    cluster = comparison.cluster
    weight = (~failed).astype(float) if duration_s is None else duration_s
    pairs = _TestPairs(failed, comparison.fold, weight)
    paired = pairs.of_each_test > 0
    if min(clusters_of_each_outcome(failed[paired], cluster[paired])) < 2:
        return None

    auc_to_metric = 1 - float(failed.mean()) if duration_s is None else 1.0
    total = pairs.of_each_test.sum()  # each pair counts twice, once for each of its tests
    first_wins = pairs.won_by(comparison.first)
    second_wins = pairs.won_by(comparison.second)
    first_auc = float(first_wins.sum() / total)
    second_auc = float(second_wins.sum() / total)
    residual = first_wins - second_wins - (first_auc - second_auc) * pairs.of_each_test
    influence = auc_to_metric * np.bincount(cluster, residual) / (total / 2)

    # A large cluster pulls the mean towards itself, which hides part of its error. Dividing by
    # one minus its share corrects that, as the jackknife does.
    share = np.bincount(cluster, pairs.of_each_test) / total
    effective_clusters = (share**2).sum() ** 2 / (share**4).sum()
    return Gain(
        first=0.5 + auc_to_metric * (first_auc - 0.5),
        second=0.5 + auc_to_metric * (second_auc - 0.5),
        influence=influence / (1 - share),
        degrees_of_freedom=max(effective_clusters - 1, 1),
    )


def _rank_correlation_gain(comparison: Comparison, nearness: Floats) -> Gain | None:
    """With its standard error by the jackknife, whose blocks take the place of the clusters."""

    def correlation(scores: Floats, kept: Bools) -> float:
        return order_score(MARGIN, nearness[kept], scores[kept], comparison.fold[kept])

    first = estimate(partial(correlation, comparison.first), comparison.cluster)
    second = estimate(partial(correlation, comparison.second), comparison.cluster)
    difference = first.minus(second)
    if not math.isfinite(difference.standard_error):
        return None
    block_count = len(difference.without_block)
    shifts = np.mean(difference.without_block) - np.array(difference.without_block)
    influence = shifts * math.sqrt((block_count - 1) / block_count)
    return Gain(first.value, second.value, influence, block_count - 1, MARGIN.metric_title)


class _TestPairs:
    """The pairs of a failing test and another test of its fold. A pair has the other's weight."""

    def __init__(self, failed: Bools, fold: Ints, weight: Floats) -> None:
        _, self._fold = np.unique(fold, return_inverse=True)
        self._failing = failed.astype(float)
        self._weight = weight
        self._failing_in_fold = np.bincount(self._fold, self._failing)[self._fold]
        weight_in_fold = np.bincount(self._fold, weight)[self._fold]
        # For each test, the total weight of the pairs that it is in.
        self.of_each_test = self._failing * weight_in_fold + weight * self._failing_in_fold

    def won_by(self, scores: Floats) -> Floats:
        """For each test, the weight of its pairs in which the failing test scores higher."""
        distinct_scores, score_rank = np.unique(scores, return_inverse=True)
        _, rank = np.unique(self._fold * len(distinct_scores) + score_rank, return_inverse=True)
        weight_below = self._sum_below(rank, self._weight)
        failing_above = self._failing_in_fold - self._sum_below(rank, self._failing)
        return self._failing * weight_below + self._weight * failing_above

    def _sum_below(self, rank: Ints, amount: Floats) -> Floats:
        """For each test, the sum of `amount` over the lower-ranked tests of its fold.

        Ranks go by fold first and then by score. A tie counts half.
        """
        by_rank = np.bincount(rank, amount)
        by_fold = np.bincount(self._fold, amount)
        in_lower_ranks = by_rank.cumsum() - by_rank / 2
        in_earlier_folds = by_fold.cumsum() - by_fold
        return in_lower_ranks[rank] - in_earlier_folds[self._fold]


def t_test_over_seeds(pooled: Gain, by_seed: Floats) -> TTest:
    """Tests whether the mean of `by_seed` is 0. `pooled` is the same gain over all seeds' orders.

    The variance between seeds adds to that between clusters, with Satterthwaite's degrees of
    freedom.
    """
    seed_count = len(by_seed)
    distance_from_zero = abs(by_seed.mean())
    cluster_variance = pooled.standard_error**2
    seed_variance = by_seed.var(ddof=1) / seed_count if seed_count > 1 else 0.0
    standard_error = math.sqrt(cluster_variance + seed_variance)
    if standard_error < _NEGLIGIBLE:
        return TTest(margin=0, p_value=float(distance_from_zero < _NEGLIGIBLE))

    seed_freedom = max(seed_count - 1, 1)
    penalised_variance = seed_variance * (1 + _FEW_SEEDS_PENALTY / seed_freedom)
    degrees_of_freedom = (cluster_variance + penalised_variance) ** 2 / (
        cluster_variance**2 / pooled.degrees_of_freedom + penalised_variance**2 / seed_freedom
    )
    critical_t = special.stdtrit(degrees_of_freedom, 0.975)
    p_value = 2 * special.stdtr(degrees_of_freedom, -distance_from_zero / standard_error)
    return TTest(float(critical_t * standard_error), float(p_value))


def holm(p_values: Floats) -> Floats:
    """The p-values with Holm's correction for multiple comparisons."""
    smallest_first = p_values.argsort()
    factors = np.arange(len(p_values), 0, -1)
    corrected = np.empty(len(p_values))
    corrected[smallest_first] = np.maximum.accumulate(p_values[smallest_first] * factors)
    return np.minimum(corrected, 1)


def significance_of_either(first: Gain, second: Gain, overall: float) -> float:
    """The level for each of two one-sided tests, so that their family-wise error is `overall`.

    The gains must be on the same clusters. The level is about half of `overall` for independent
    gains, and rises to all of it as they become the same.
    """
    error_product = first.standard_error * second.standard_error
    correlation = 0.0
    if error_product:
        correlation = float(np.clip(first.influence @ second.influence / error_product, 0, 1))

    # Owen's T gives the chance that either of two correlated normal variables passes a level.
    levels = np.linspace(overall / 2, overall, 200)
    slope = math.sqrt((1 - correlation) / (1 + correlation))
    family_wise_errors = levels + 2 * special.owens_t(special.ndtri(levels), slope)
    return float(np.interp(overall, family_wise_errors, levels))
