"""From the orders that tools gave to their scores, and to the difference between each two tools."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from roadrank.arrays import Floats, Ints
from roadrank.evaluation import metrics
from roadrank.evaluation.significance import (
    Comparison,
    Gain,
    clusters_of_each_outcome,
    gain,
    holm,
    t_test_over_seeds,
)
from roadrank.results.testset import TestSet

SIGNIFICANCE = 0.05  # the customary level


@dataclass(frozen=True)
class ScoredOrder:
    rows: Ints  # of the pool, in the order in which they run
    figures: dict[str, float]  # by the metric's key


@dataclass(frozen=True)
class ToolScores:
    """One tool's scores over all suites and seeds."""

    label: str
    figures: dict[str, Floats]  # for each metric, a value for each seed and suite
    by_seed: Floats  # the tested metric's mean under each seed; NaN without a valid order
    gain: Gain | None  # over random order; None with too few results to estimate it
    curve: Floats  # the mean share of failures found at each point of `metrics.CURVE`
    least_margin: float = 0.0  # see `Scorer._least_margin`

    @property
    def score(self) -> float:
        """The mean of the tested metric."""
        return float(self.by_seed.mean())

    @property
    def margin(self) -> float:
        """Half the width of the 95% confidence interval around `score`."""
        if not self.gain:
            return math.nan
        return max(t_test_over_seeds(self.gain, self.by_seed).margin, self.least_margin)

    @property
    def half_found(self) -> float:
        """The share of a suite after which half of its failures have shown."""
        return float(np.interp(0.5, self.curve, metrics.CURVE))

    def mean(self, key: str) -> float:
        """Of any metric, over the suites for which it is defined."""
        values = self.figures[key]
        defined = values[np.isfinite(values)]
        return float(defined.mean()) if len(defined) else math.nan


@dataclass(frozen=True)
class Pair:
    """The difference between two tools in the tested metric."""

    first: str  # the tool that is ahead
    second: str
    difference: float
    low: float  # of the 95% confidence interval
    high: float
    p_value: float
    a12: float  # Vargha and Delaney's effect size, over the suites of all seeds

    @property
    def significant(self) -> bool:
        return self.p_value <= SIGNIFICANCE


class Scorer:
    """Scores orders of the rows of one pool of results.

    Suites share roads, so they are not independent. Standard errors therefore go by `cluster`,
    which has a number for each row. `metric` is the one that is tested for significance.
    """

    def __init__(self, pool: TestSet, cluster: Ints, metric: str = "apfd") -> None:
        self.metric = metric
        self.failed = pool.failed
        self.duration_s = pool.duration_s if pool.timed else np.full(len(pool), np.nan)
        self._cluster = cluster

    def score(self, rows: Ints) -> ScoredOrder:
        return ScoredOrder(rows, metrics.of_order(self.failed[rows], self.duration_s[rows]))

    def summarize(self, label: str, by_seed: Sequence[Sequence[ScoredOrder]]) -> ToolScores:
        """Every seed must have the same number of orders."""
        orders = list(itertools.chain.from_iterable(by_seed))
        figures = {
            key: np.array([order.figures.get(key, np.nan) for order in orders])
            for key in metrics.ORDER_KEYS
        }
        with_failure = [order.rows for order in orders if self.failed[order.rows].any()]
        if not with_failure:
            no_means = np.full(len(by_seed), np.nan)
            return ToolScores(label, figures, no_means, None, np.zeros_like(metrics.CURVE))

        means = figures[self.metric].reshape(len(by_seed), -1).mean(axis=1)
        return ToolScores(
            label,
            figures,
            by_seed=means,
            gain=self._gain_over_random(with_failure),
            curve=self._mean_curve(with_failure),
            least_margin=self._least_margin(with_failure, float(means.mean())),
        )

    def _least_margin(self, orders: list[Ints], score: float) -> float:
        """Resampling shows no variation in a perfect order, however few the roads are.

        By the rule of three, 3 in n other roads may yet be unlike all of n that were seen. Ordered
        at random, those of the rarer outcome would cost that share of the gain over random order.
        """
        rows = np.concatenate(orders)
        rarer_count = min(clusters_of_each_outcome(self.failed[rows], self._cluster[rows]))
        return abs(score - 0.5) * 3 / max(rarer_count, 3)

    def _mean_curve(self, orders: list[Ints]) -> Floats:
        total = np.zeros_like(metrics.CURVE)
        for rows in orders:
            total += metrics.failures_found(self.failed[rows], self.duration_s[rows])
        return total / len(orders)

    def _gain_over_random(self, orders: list[Ints]) -> Gain | None:
        rows = np.concatenate(orders)
        comparison = Comparison(
            failed=self.failed[rows],
            cluster=self._cluster[rows],
            fold=np.arange(len(orders)).repeat([len(order) for order in orders]),
            first=-np.arange(len(rows), dtype=float),  # an earlier test scores higher
            second=np.zeros(len(rows)),  # all tied, which is random order on average
        )
        return gain(comparison, self.duration_s[rows] if self.metric == "apfdc" else None)


def best_first(tools: Sequence[ToolScores]) -> list[ToolScores]:
    """The tools that have a score, from the highest."""
    scored = [tool for tool in tools if math.isfinite(tool.score)]
    return sorted(scored, key=lambda tool: -tool.score)


def compare_pairs(tools: Sequence[ToolScores], metric: str, focus: str | None = None) -> list[Pair]:
    """Every pair, or those that include the tool labelled `focus`, starting with the best tool's.

    The p-values have Holm's correction for the number of pairs. The intervals do not.
    """
    pairs = [
        _compare_pair(first, second, metric)
        for first, second in itertools.combinations(best_first(tools), 2)
        if focus in (None, first.label, second.label)
    ]
    corrected = holm(np.array([pair.p_value for pair in pairs]))
    return [
        replace(pair, p_value=p_value)
        for pair, p_value in zip(pairs, corrected.tolist(), strict=True)
    ]


def _compare_pair(first: ToolScores, second: ToolScores, metric: str) -> Pair:
    difference_by_seed = first.by_seed - second.by_seed
    difference = float(difference_by_seed.mean())
    margin = p_value = math.nan
    if first.gain and second.gain:
        margin, p_value = t_test_over_seeds(first.gain.over(second.gain), difference_by_seed)

    # A12 is the AUC of telling the first tool's suites from the second's by their scores.
    suite_scores = np.concatenate([first.figures[metric], second.figures[metric]])
    is_first = np.arange(len(suite_scores)) < len(first.figures[metric])
    return Pair(
        first.label,
        second.label,
        difference,
        low=difference - margin,
        high=difference + margin,
        p_value=p_value,
        a12=metrics.auc(is_first, suite_scores),
    )
