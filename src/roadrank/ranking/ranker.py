"""From a model and a history to the order of a suite."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from roadrank.arrays import Bools, Floats, Ints
from roadrank.errors import UserError
from roadrank.ranking import durations
from roadrank.ranking.adaptation import Adaptation, adapt, unadapted
from roadrank.ranking.model import Model, Scores
from roadrank.roads.geometry import UNUSABLE, Roads
from roadrank.roads.testset import TestSet

log = logging.getLogger(__name__)

# Tests run in order of risk / cost ** exponent. APFD is best at 0 and APFDc at 1.
COST_EXPONENTS = {"apfd": 0.0, "balanced": 0.3, "apfdc": 1.0}
WORTH_RUNNING_FROM = 0.5


@dataclass(frozen=True)
class Ranking:
    """A suite in the order in which to run it. Unusable roads come last, with NaN for their figures."""

    ids: list[str]
    rows: Ints  # each test's place in the suite as given
    risk: Floats  # the chance of failing
    duration_s: Floats  # expected; NaN if neither the model nor the history has durations

    def selected(self) -> list[str]:
        """The tests more likely to fail than not, or else the first one."""
        return [self.ids[row] for row in np.flatnonzero(self.risk >= WORTH_RUNNING_FROM)] or self.ids[:1]

    def within(self, budget_s: float) -> "Ranking":
        """The first tests whose expected seconds add up to no more than this."""
        if np.isnan(self.duration_s[np.isfinite(self.risk)]).any():
            raise UserError("a budget needs durations, and neither the model nor the history has any")
        count = int((self.duration_s.cumsum() <= budget_s).sum())
        return Ranking(self.ids[:count], self.rows[:count], self.risk[:count], self.duration_s[:count])


@dataclass(frozen=True)
class Ranker:
    model: Model
    adaptation: Adaptation
    objective: str = "balanced"

    @classmethod
    def of(cls, model: Model) -> "Ranker":
        return cls(model, unadapted(model))

    @property
    def seconds_label(self) -> str:
        return "your driver's seconds" if self.adaptation.own_seconds else "reference driver's seconds"

    def with_objective(self, objective: str) -> "Ranker":
        if objective not in COST_EXPONENTS:
            raise UserError(f"the objective is one of {', '.join(COST_EXPONENTS)}, not {objective!r}")
        return replace(self, objective=objective)

    def with_history(self, history: TestSet) -> "Ranker":
        """A ranker fitted to these results, in place of any earlier history."""
        results = history.results() if len(history) else history
        return self.fitted(self.model.score(results.roads, identify=True), results.failed, results.duration_s)

    def fitted(self, scores: Scores, failed: Bools, duration_s: Floats | None = None) -> "Ranker":
        known_s = None if duration_s is None else duration_s[scores.usable]
        return replace(self, adaptation=adapt(self.model, scores, failed[scores.usable], known_s))

    def rank(self, suite: TestSet | Mapping[str, ArrayLike]) -> Ranking:
        """Orders a set of tests, or a mapping from ids to (x, y) points in metres."""
        if isinstance(suite, TestSet):
            ids, roads = suite.ids.tolist(), suite.roads
        else:
            ids, roads = list(suite), Roads.from_xy(list(suite.values()))
        if len(set(ids)) < len(ids):
            raise UserError(f"the id {Counter(ids).most_common(1)[0][0]!r} stands for more than one test")
        return self.order(ids, self.predict(self.model.score(roads, self.adaptation.knows_roads)))

    def predict(self, scores: Scores) -> Floats:
        """[3, roads]: each road's risk, expected seconds and priority, which are NaN for an unusable one."""
        risk, seconds = self.adaptation.risk(scores), self.adaptation.seconds
        cost = durations.expected_s(durations.BY_LENGTH if seconds is None else seconds, scores.effort, risk)
        priority = risk / cost ** COST_EXPONENTS[self.objective]
        predicted = np.full((3, len(scores.usable)), np.nan)
        predicted[:, scores.usable] = risk, cost * np.nan if seconds is None else cost, priority
        return predicted

    @staticmethod
    def order(ids: Sequence[str], predicted: Floats) -> Ranking:
        """Ties go by id, so the order in which the tests came does not decide them."""
        by_id = np.array(sorted(range(len(ids)), key=ids.__getitem__), np.int64)
        rows = by_id[(-predicted[2, by_id]).argsort(kind="stable")]  # NaN sorts last
        ordered, risk = [ids[row] for row in rows.tolist()], predicted[0, rows]
        if ordered and np.isnan(risk[-1]):
            log.warning("Put %d tests last, such as %.80r, because %s", np.isnan(risk).sum(), ordered[-1], UNUSABLE)
        return Ranking(ordered, rows, risk, predicted[1, rows])
