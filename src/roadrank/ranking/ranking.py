"""A suite in the order in which to run it, and the parts of it that are worth running."""

import math
from dataclasses import dataclass, replace

import numpy as np

from roadrank.arrays import Floats, Ints
from roadrank.errors import UserError

WORTH_RUNNING_FROM = 0.5  # the risk from which a test is more likely to fail than not
# A nearness has no such threshold, so this share of the suite is selected. Set by judgement: it is
# the room that the benchmarks of `execute` give a night.
_NEAREST_SHARE = 0.2


@dataclass(frozen=True)
class Ranking:
    """Invalid tests and unusable roads come last, with NaN for their figures."""

    ids: list[str]
    rows: Ints  # each test's place in the suite as given
    score: Floats  # the `nearness` if `is_nearness`, and else the `risk`
    duration_s: Floats  # expected; NaN if neither the model nor the history has durations
    is_nearness: bool = False  # whether the model learned from margins alone

    @property
    def risk(self) -> Floats:
        """The chance of failing. NaN if the model learned from margins alone."""
        return np.full(len(self.ids), np.nan) if self.is_nearness else self.score

    @property
    def nearness(self) -> Floats:
        """The share of the training runs that should stay farther from failing than this test.

        NaN unless the model learned from margins alone.
        """
        return self.score if self.is_nearness else np.full(len(self.ids), np.nan)

    def selected(self) -> list[str]:
        """The tests that are more likely to fail than not, or else the first one.

        With no chances to go by, it is the first fifth.
        """
        if self.is_nearness:
            count = math.ceil(_NEAREST_SHARE * np.isfinite(self.score).sum())
            return self.ids[: max(count, 1)]
        places = np.flatnonzero(self.risk >= WORTH_RUNNING_FROM)
        return [self.ids[place] for place in places] or self.ids[:1]

    def within(self, budget_s: float) -> "Ranking":
        """The tests that should fit in this time, in order. One that doesn't fit is skipped."""
        if np.isnan(self.duration_s[np.isfinite(self.score)]).any():
            raise UserError(
                "a budget needs durations, and neither the model nor the history has any"
            )
        kept = []
        left_s = budget_s
        for place, duration_s in enumerate(self.duration_s.tolist()):
            if duration_s <= left_s:
                kept.append(place)
                left_s -= duration_s
        return replace(
            self,
            ids=[self.ids[place] for place in kept],
            rows=self.rows[kept],
            score=self.score[kept],
            duration_s=self.duration_s[kept],
        )
