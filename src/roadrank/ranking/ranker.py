"""From a model and a history to the order of a suite."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roadrank.arrays import Bools, Floats, Ints, Texts
from roadrank.errors import UserError
from roadrank.ranking import objectives
from roadrank.ranking.adaptation import Adaptation, HistoryRuns, adapt, unadapted
from roadrank.ranking.fallback import answering_model, set_up_notice
from roadrank.ranking.model import Model
from roadrank.ranking.objectives import COST_EXPONENTS as COST_EXPONENTS
from roadrank.ranking.ranking import Ranking as Ranking
from roadrank.ranking.scores import Forecast, Scores
from roadrank.results.conditions import UNKNOWN, Condition, SetUp, Software, requested_set_up
from roadrank.results.selection import Selection, choose_set_up, select
from roadrank.results.target import margins_of
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import UNUSABLE, Roads
from roadrank.text.escaping import counted

log = logging.getLogger(__name__)


class _GivenHistory(NamedTuple):
    """What `with_history` was called with, in case a suite then states another set-up."""

    results: TestSet
    requested: Condition


@dataclass(frozen=True)
class Ranker:
    """A model with a set-up, a history and an objective. Its methods never change it."""

    model: Model
    adaptation: Adaptation
    objective: str = "balanced"
    set_up: SetUp = UNKNOWN  # from the options, the suite or the history; else the model's default
    _history: _GivenHistory | None = None
    _replaced: Model | None = None  # the model that was asked for, if the shipped one answers

    @classmethod
    def of(cls, model: Model) -> "Ranker":
        return cls(model, unadapted(model))

    @property
    def title(self) -> str:
        """The model that answers, and what it makes of the set-up if one is stated."""
        if not self.set_up.stated:
            return self.model.title
        if not any(head.set_up.stated for head in self.model.card.heads):
            return f"{self.model.title}, which ignores the set-up as its results stated none"
        title = f"{self.model.title} for {self.model.head.set_up}"
        if self.model.head.set_up.completed() != self.set_up.completed():
            title += " (the nearest set-up that it knows)"
        if self._replaced is not None:
            title += f", in place of {self._replaced.label}, which did not learn that"
        return title

    @property
    def requested_model(self) -> Model:
        """It is `model`, unless the shipped one answers for a set-up that it did not learn."""
        return self._replaced or self.model

    @property
    def notice(self) -> str:
        """A warning if the requested model did not learn the stated set-up, and else empty."""
        return set_up_notice(self.requested_model, self.set_up)

    @property
    def seconds_label(self) -> str:
        if self.adaptation.own_seconds:
            return "your driver's seconds"
        return "reference driver's seconds"

    def with_objective(self, objective: str) -> "Ranker":
        if objective not in COST_EXPONENTS:
            known = ", ".join(COST_EXPONENTS)
            raise UserError(f"the objective is one of {known}, not {objective!r}")
        return replace(self, objective=objective)

    def with_set_up(
        self,
        risk_factor: float | None = None,
        max_speed_kmh: float | None = None,
        oob_tolerance: float | None = None,
        name: str | None = None,
        params: Mapping[str, object] | None = None,
    ) -> "Ranker":
        """For the set-up that these options state, with no history."""
        return self.under(requested_set_up(risk_factor, max_speed_kmh, oob_tolerance, name, params))

    def under(self, set_up: SetUp) -> "Ranker":
        """With the model that answers for this set-up, and no history."""
        requested = self.requested_model
        model = answering_model(requested, set_up)
        replaced = None if model.onnx_bytes is requested.onnx_bytes else requested
        return Ranker(model, unadapted(model), self.objective, set_up, _replaced=replaced)

    def for_tests(self, suite: TestSet, history: TestSet | None = None) -> "Ranker":
        """For the set-up that was requested, else that of the suite, else that of the history."""
        if self._history is not None:
            results, requested = self._history
            set_up = choose_set_up(requested.set_up, suite, results, requested.branch)
            if set_up == self.set_up:
                return self
            return self.under(set_up)._with_history_of(results, requested.software)
        if self.adaptation.size:
            return self  # `adapted_to` was given runs of this ranker's set-up
        set_up = choose_set_up(self.set_up, suite, history)
        return self if set_up == self.set_up else self.under(set_up)

    def with_history(self, history: TestSet, software: str = "", branch: str = "") -> "Ranker":
        """Adapted to the results that describe the set-up, in place of any earlier history.

        `software` and `branch` name what is under test. By default it is that of the latest run.
        """
        results = history.results() if len(history) else history
        named = Software(software, branch) if software or branch else None
        return self._with_history_of(results, named)

    def _with_history_of(self, results: TestSet, software: Software | None) -> "Ranker":
        set_up = self.set_up if self._history is None else self._history.requested.set_up
        requested = Condition(set_up, software)
        selection = select(results, requested)
        _warn_of_other_conditions(selection)

        chosen = selection.condition.set_up
        ranker = self if chosen == self.set_up else self.under(chosen)
        applies = selection.applies
        adapted = ranker.adapted_to(
            ranker.model.score(results.distinct_roads, identify=True),
            results.failed[applies],
            duration_s=np.where(selection.duration_counts, results.duration_s, np.nan)[applies],
            weight=selection.weight[applies],
            road_index=results.road_index[applies],
            margin=margins_of(results)[applies],
        )
        return replace(adapted, _history=_GivenHistory(results, requested))

    def adapted_to(
        self,
        scores: Scores,
        failed: Bools,
        duration_s: Floats | None = None,
        weight: Floats | None = None,
        road_index: Ints | None = None,
        margin: Floats | None = None,
    ) -> "Ranker":
        """Adapted to some finished runs of its set-up, in place of any earlier history.

        `scores` must have signatures. The other arguments have one value for each run. `weight`
        is that of a `Selection`. `road_index` is the number of each run's road in `scores`, and
        without it each run has a road of its own. `margin` is from `margins_of`. Runs on unusable
        roads are left out.
        """
        if duration_s is None:
            duration_s = np.full(len(failed), np.nan)
        if weight is None:
            weight = np.ones(len(failed))
        if road_index is None:
            road_index = np.arange(len(failed))
        if margin is None:
            margin = np.full(len(failed), np.nan)
        usable = scores.usable[road_index]
        runs = HistoryRuns(
            road_row=scores.usable_rows(road_index),
            failed=failed[usable],
            duration_s=duration_s[usable],
            weight=weight[usable],
            margin=margin[usable],
        )
        return replace(self, adaptation=adapt(self.model, scores, runs), _history=None)

    def rank(self, suite: TestSet | Mapping[str, ArrayLike]) -> Ranking:
        """Orders a set of tests, or a mapping from ids to (x, y) points in metres.

        The reruns of a test count as one test.
        """
        if not isinstance(suite, TestSet):
            roads = Roads.from_xy(list(suite.values()))
            return self._rank_roads(np.array(list(suite), object), roads, np.ones(len(suite), bool))
        rows = first_row_of_each_test(suite)
        tests = suite if len(rows) == len(suite) else suite.take(rows)
        ranking = self.for_tests(suite)._rank_roads(tests.ids, tests.roads, tests.valid)
        return replace(ranking, rows=rows[ranking.rows])

    def _rank_roads(self, ids: Texts, roads: Roads, valid: Bools) -> Ranking:
        if self.notice:
            log.warning("%s", self.notice)
        scores = self.model.score(roads, identify=self.adaptation.knows_roads)
        warn_of_unusable(ids[~scores.usable].tolist())
        _warn_of_last_places(ids[scores.usable & ~valid].tolist(), "as marked invalid")
        forecast = self.predict(scores).take(valid).spread_over(valid)
        return self.order(ids.tolist(), forecast)

    def predict(self, scores: Scores) -> Forecast:
        return self.adaptation.forecast(scores).spread_over(scores.usable)

    def priority(self, forecast: Forecast) -> Floats:
        """For a whole suite. A test with a higher priority runs earlier."""
        return objectives.priority(forecast, self.objective)

    def order(self, ids: Sequence[str], forecast: Forecast) -> Ranking:
        """Ties go by id, so the order in which the tests came does not decide them."""
        by_id = np.array(sorted(range(len(ids)), key=ids.__getitem__), np.int64)
        priority = self.priority(forecast)[by_id]
        rows = by_id[(-priority).argsort(kind="stable")]  # NaN sorts last
        ordered_ids = [ids[row] for row in rows.tolist()]
        return Ranking(
            ids=ordered_ids,
            rows=rows,
            score=forecast.risk[rows],
            duration_s=forecast.duration_s[rows],
            is_nearness=self.model.learned_margins,
        )


def first_row_of_each_test(suite: TestSet) -> Ints:
    """A suite may hold reruns of a test, but an id must always have the same road."""
    first_rows: dict[str, int] = {}
    road_index = suite.road_index.tolist()
    roads = suite.distinct_roads
    for row, test_id in enumerate(suite.ids.tolist()):
        first_road = road_index[first_rows.setdefault(test_id, row)]
        road = road_index[row]
        if road != first_road and roads[road].tobytes() != roads[first_road].tobytes():
            raise UserError(f"the id {test_id!r} stands for more than one test")
    return np.array(list(first_rows.values()), np.int64)


def warn_of_unusable(ids: Sequence[str]) -> None:
    _warn_of_last_places(ids, f"because {UNUSABLE}")


def _warn_of_last_places(ids: Sequence[str], reason: str) -> None:
    if ids:
        log.warning("Put %s last, such as %.80r, %s", counted(len(ids), "test"), ids[0], reason)


def _warn_of_other_conditions(selection: Selection) -> None:
    left_out = int((~selection.applies).sum())
    if left_out:
        log.warning(
            "Left out %s of the history, from another branch or a set-up other than %s",
            counted(left_out, "result"),
            selection.condition.set_up,
        )
