"""From a model and a history to the order of a suite."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from roadrank.arrays import Bools, Floats, Ints, Texts
from roadrank.errors import UserError
from roadrank.ranking.adaptation import Adaptation, adapt, unadapted
from roadrank.ranking.model import Model
from roadrank.ranking.scores import Forecast, Scores
from roadrank.results.conditions import UNKNOWN, SetUp, usual_set_up
from roadrank.results.testset import TestSet
from roadrank.results.versions import version_ages
from roadrank.roads.geometry import UNUSABLE, Roads
from roadrank.text.escaping import counted

log = logging.getLogger(__name__)

# Tests run in order of risk / cost ** exponent. APFD is best at 0 and APFDc at 1.
COST_EXPONENTS = {"apfd": 0.0, "balanced": 0.3, "apfdc": 1.0}
_COST_SHARE = 0.07  # under `balanced`, the most that cost may weigh against risk, by their interquartile ranges
WORTH_RUNNING_FROM = 0.5


@dataclass(frozen=True)
class Ranking:
    """A suite in the order in which to run it. Invalid tests and unusable roads come last, with NaN as figures."""

    ids: list[str]
    rows: Ints  # each test's place in the suite as given
    risk: Floats  # the chance of failing
    duration_s: Floats  # expected; NaN if neither the model nor the history has durations

    def selected(self) -> list[str]:
        """The tests more likely to fail than not, or else the first one."""
        return [
            self.ids[row] for row in np.flatnonzero(self.risk >= WORTH_RUNNING_FROM)
        ] or self.ids[:1]

    def within(self, budget_s: float) -> "Ranking":
        """The tests that fit in these expected seconds, in order. One that does not fit makes way for later ones."""
        if np.isnan(self.duration_s[np.isfinite(self.risk)]).any():
            raise UserError(
                "a budget needs durations, and neither the model nor the history has any"
            )
        kept = []
        for place, duration_s in enumerate(self.duration_s.tolist()):
            if duration_s <= budget_s:
                kept.append(place)
                budget_s -= duration_s
        return Ranking(
            [self.ids[place] for place in kept],
            self.rows[kept],
            self.risk[kept],
            self.duration_s[kept],
        )


@dataclass(frozen=True)
class Ranker:
    model: Model
    adaptation: Adaptation
    objective: str = "balanced"
    set_up: SetUp = UNKNOWN  # as far as the user or the files have stated it

    @classmethod
    def of(cls, model: Model) -> "Ranker":
        return cls(model, unadapted(model))

    @property
    def title(self) -> str:
        """The model, and which of its drivers it predicts for where that was chosen."""
        chosen = self.set_up.stated and len(self.model.card.heads) > 1
        return self.model.title + f" for {self.model.head.set_up}" * bool(chosen)

    @property
    def seconds_label(self) -> str:
        return (
            "your driver's seconds" if self.adaptation.own_seconds else "reference driver's seconds"
        )

    def with_objective(self, objective: str) -> "Ranker":
        if objective not in COST_EXPONENTS:
            raise UserError(
                f"the objective is one of {', '.join(COST_EXPONENTS)}, not {objective!r}"
            )
        return replace(self, objective=objective)

    def with_set_up(
        self,
        risk_factor: float | None = None,
        max_speed_kmh: float | None = None,
        oob_tolerance: float | None = None,
    ) -> "Ranker":
        """A ranker for the nearest driver that the model knows, with no history."""
        return self.under(SetUp(risk_factor, max_speed_kmh, oob_tolerance).checked())

    def for_tests(self, *tests: TestSet) -> "Ranker":
        """With what is not stated yet of the set-up, from these tests' files. A history overrides any set-up."""
        set_up = self.set_up.filled(
            next((own for own in map(usual_set_up, tests) if own.stated), UNKNOWN)
        )
        return self if self.adaptation.size or set_up == self.set_up else self.under(set_up)

    def under(self, set_up: SetUp) -> "Ranker":
        model = self.model.for_set_up(set_up)
        return replace(self, model=model, adaptation=unadapted(model), set_up=set_up)

    def with_history(self, history: TestSet) -> "Ranker":
        """A ranker fitted to these results, in place of any earlier history."""
        results = history.results() if len(history) else history
        base = replace(self, adaptation=unadapted(self.model)).for_tests(results)
        scores, age = (
            base.model.score(results.roads, identify=True),
            version_ages(results.software, results.run_at),
        )
        return base.fitted(scores, results.failed, results.duration_s, age)

    def adapted_to(
        self,
        scores: Scores,
        failed: Bools,
        duration_s: Floats | None = None,
        weight: Floats | None = None,
        road_index: Ints | None = None,
    ) -> "Ranker":
        """A ranker fitted to these runs, in place of any earlier history."""
        if road_index is not None:
            scores = scores.for_runs(road_index)
        usable = scores.usable
        known_s = None if duration_s is None else duration_s[usable]
        known_weight = None if weight is None else weight[usable]
        adaptation = adapt(self.model, scores, failed[usable], known_s, None, known_weight)
        return replace(self, adaptation=adaptation)

    def fitted(
        self,
        scores: Scores,
        failed: Bools,
        duration_s: Floats | None = None,
        age: Ints | None = None,
    ) -> "Ranker":
        known_s = None if duration_s is None else duration_s[scores.usable]
        known_age = None if age is None else age[scores.usable]
        return replace(
            self, adaptation=adapt(self.model, scores, failed[scores.usable], known_s, known_age)
        )

    def rank(self, suite: TestSet | Mapping[str, ArrayLike]) -> Ranking:
        """Orders a set of tests, or a mapping from ids to (x, y) points in metres. Reruns of a test count as one."""
        if isinstance(suite, TestSet):
            if (ranker := self.for_tests(suite)) is not self:
                return ranker.rank(suite)
            ids, roads, valid = suite.ids, suite.roads, suite.valid
        else:
            ids, roads, valid = (
                np.array(list(suite), object),
                Roads.from_xy(list(suite.values())),
                np.ones(len(suite), bool),
            )
        rows = first_rows(ids, roads)
        scores = self.model.score(
            roads if len(rows) == len(roads) else roads.take(rows), self.adaptation.knows_roads
        )
        predicted = self.predict(scores)
        warn_of_unusable(ids[rows[~scores.usable]].tolist())
        if len(invalid := ids[rows[scores.usable & ~valid[rows]]]):
            log.warning(
                "Put %s last, such as %.80r, as marked invalid",
                counted(len(invalid), "test"),
                invalid[0],
            )
        ranking = self.order(
            ids[rows].tolist(), predicted.take(valid[rows]).spread_over(valid[rows])
        )
        return replace(ranking, rows=rows[ranking.rows])

    def predict(self, scores: Scores) -> Forecast:
        """Each road's risk, expected seconds and cost."""
        risk, cost = self.adaptation.predict(scores)
        duration_s = np.full(len(cost), np.nan) if self.adaptation.seconds is None else cost
        return Forecast(risk, duration_s, cost).spread_over(scores.usable)

    def priority(self, forecast: Forecast) -> Floats:
        """Of a whole suite's forecast. A higher one runs earlier."""
        forecast = Forecast(*forecast)
        logs, exponent = np.log([forecast.risk, forecast.cost]), COST_EXPONENTS[self.objective]
        if self.objective == "balanced" and (last := np.isfinite(logs[0]).sum() - 1) > 0:
            # Where the risks lie close together, cost would decide everything and not just near-ties.
            ranked = np.sort(logs)
            risk_spread, cost_spread = (ranked[:, last - last // 4] - ranked[:, last // 4]).tolist()
            exponent = min(exponent, _COST_SHARE * risk_spread / max(cost_spread, 1e-9))
        return logs[0] - exponent * logs[1]

    def order(self, ids: Sequence[str], forecast: Forecast) -> Ranking:
        """Ties go by id, so the order in which the tests came does not decide them."""
        forecast = Forecast(*forecast)
        by_id = np.array(sorted(range(len(ids)), key=ids.__getitem__), np.int64)
        rows = by_id[(-self.priority(forecast)[by_id]).argsort(kind="stable")]  # NaN sorts last
        return Ranking(
            [ids[row] for row in rows.tolist()],
            rows,
            forecast.risk[rows],
            forecast.duration_s[rows],
        )


def first_rows(ids: Texts, roads: Roads) -> Ints:
    """One row for each test of a suite, which may hold reruns."""
    first: dict[str, int] = {}
    for row, test_id in enumerate(ids.tolist()):
        if (
            first.setdefault(test_id, row) != row
            and roads[row].tobytes() != roads[first[test_id]].tobytes()
        ):
            raise UserError(f"the id {test_id!r} stands for more than one test")
    return np.array(list(first.values()), np.int64)


def warn_of_unusable(ids: Sequence[str]) -> None:
    if ids:
        log.warning(
            "Put %s last, such as %.80r, because %s", counted(len(ids), "test"), ids[0], UNUSABLE
        )
