"""From the orders that tools gave to their figures, and to the difference between each two."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from roadrank.arrays import Floats, Ints
from roadrank.evaluation import metrics
from roadrank.evaluation.significance import Comparison, Gain, gain, holm, t_test_over_seeds
from roadrank.results.testset import TestSet

RANDOM, CEILING = "random order", "ceiling"
SIGNIFICANCE = 0.05
OF_ORDER = ("apfd", "apfdc", "auc", "first_fault_s", "last_fault_s")


@dataclass(frozen=True)
class Standing:
    """One tool over all suites and seeds."""

    label: str
    figures: dict[str, Floats]  # for each metric, of each suite under each seed
    by_seed: Floats  # the mean of the metric that is tested
    gain: Gain | None  # over random order
    curve: Floats  # the mean share of failures found at each of `metrics.CURVE`

    def mean(self, key: str) -> float:
        known = self.figures[key][np.isfinite(self.figures[key])]
        return float(known.mean()) if len(known) else np.nan

    @property
    def margin(self) -> float:
        """Of a 95% interval on the metric that is tested."""
        return t_test_over_seeds(self.gain, self.by_seed)[0] if self.gain else np.nan

    @property
    def half_found(self) -> float:
        """The share of a suite after which half of its failures have shown."""
        return float(np.interp(0.5, self.curve, metrics.CURVE))


@dataclass(frozen=True)
class Pair:
    first: str  # the one that is ahead
    second: str
    difference: float
    low: float
    high: float
    p_value: float  # corrected for the number of pairs
    a12: float


class Judge:
    """Scores orders of one pool's rows. Suites share roads, so chance is judged by resampling clusters of rows."""

    def __init__(self, pool: TestSet, cluster: Ints, metric: str = "apfd") -> None:
        self.pool, self.metric, self._cluster, self._failed = pool, metric, cluster, pool.failed
        self._duration_s = pool.duration_s if pool.timed else np.full(len(pool), np.nan)

    def of_order(self, order: Ints) -> dict[str, float]:
        return metrics.of_order(self._failed[order], self._duration_s[order])

    def best_order(self, suite: Ints) -> Ints:
        return suite[np.lexsort((self._duration_s[suite], ~self._failed[suite]))]

    def standing(self, label: str, by_seed: Sequence[Sequence[Ints]]) -> Standing:
        """Each seed has as many orders as the others."""
        orders = [order for own in by_seed for order in own]
        scored = [self.of_order(order) for order in orders]
        figures = {key: np.array([each.get(key, np.nan) for each in scored]) for key in OF_ORDER}
        failing = [order for order in orders if self._failed[order].any()]
        if not failing:
            return Standing(label, figures, np.full(len(by_seed), np.nan), None, metrics.CURVE * 0)
        curve = sum(
            metrics.failures_found(self._failed[order], self._duration_s[order])
            for order in failing
        )
        rows, suite = (
            np.concatenate(failing),
            np.arange(len(failing)).repeat([len(order) for order in failing]),
        )
        ranked = Comparison(
            self._failed[rows], self._cluster[rows], suite, -np.arange(1.0 * len(rows)), 0.0 * rows
        )
        found = gain(ranked, self._duration_s[rows] if self.metric == "apfdc" else None)
        means = figures[self.metric].reshape(len(by_seed), -1).mean(1)
        return Standing(label, figures, means, found, np.divide(curve, len(failing)))

    def references(self, suites: Sequence[Ints]) -> list[Standing]:
        """The suites as they were drawn, and in the best order that there is."""
        return [
            self.standing(RANDOM, [suites]),
            self.standing(CEILING, [list(map(self.best_order, suites))]),
        ]

    def pairs(self, standings: Sequence[Standing]) -> list[Pair]:
        """The leader's come first. Holm's method corrects the p-values, and each interval stands by itself."""
        answered = (standing for standing in standings if np.isfinite(standing.by_seed).all())
        pairs = []
        for first, second in itertools.combinations(
            sorted(answered, key=lambda own: -own.by_seed.mean()), 2
        ):
            by_seed, margin, p_value = first.by_seed - second.by_seed, np.nan, np.nan
            if first.gain and second.gain:
                margin, p_value = t_test_over_seeds(first.gain.over(second.gain), by_seed)
            values, difference = (
                (first.figures[self.metric], second.figures[self.metric]),
                float(by_seed.mean()),
            )
            a12 = metrics.auc(
                np.repeat([True, False], [len(own) for own in values]), np.concatenate(values)
            )
            pairs.append(
                Pair(
                    first.label,
                    second.label,
                    difference,
                    difference - margin,
                    difference + margin,
                    p_value,
                    a12,
                )
            )
        corrected = holm(np.array([pair.p_value for pair in pairs]))
        return [
            replace(pair, p_value=p_value)
            for pair, p_value in zip(pairs, corrected.tolist(), strict=True)
        ]
