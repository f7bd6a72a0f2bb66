"""Whatever orders suites: a model, a tool at an address, a baseline or a Python function."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

import numpy as np

from roadrank.arrays import Floats, Ints
from roadrank.errors import UserError
from roadrank.evaluation import baselines
from roadrank.evaluation.client import Answer, Client, InvalidAnswer
from roadrank.protocol.encoding import EncodedRoads
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.results.conditions import usual_set_up
from roadrank.results.testset import TestSet
from roadrank.results.versions import version_ages
from roadrank.server.child import serving

# From a suite (ids to [points, 2] arrays) and a history (such arrays, each with whether it failed) to the ids in order.
Function = Callable[[dict[str, Floats], list[tuple[Floats, bool]]], Iterable[str]]
HISTORY, TRAINING = "history", "training"


class Tool(ABC):
    """Works on rows of one pool of results. Its calls raise InvalidAnswer."""

    label: str
    model: Model | None = None
    learns_from: str | None = None

    def initialize(self, known: Ints, seed: int) -> float:
        """Gives it the results that it may learn from. Returns the seconds that took, or NaN if it is not timed."""
        return math.nan

    @abstractmethod
    def prioritize(self, suite: Ints) -> Answer: ...

    def select(self, suite: Ints) -> Answer | None:
        return None


@dataclass(frozen=True)
class Entrants:
    """The tools as the user names them."""

    models: Sequence[Model] = ()
    addresses: Sequence[str] = ()
    baselines: Sequence[str] = ()
    functions: Mapping[str, Function] = field(default_factory=dict)

    def for_tests(self, tests: TestSet) -> "Entrants":
        return replace(
            self, models=[model.for_set_up(usual_set_up(tests)) for model in self.models]
        )

    def opened(
        self, pool: TestSet, stack: ExitStack, objective: str, timeout_s: float, served: bool
    ) -> list[Tool]:
        """The models answer over gRPC if `served`, and otherwise in this process."""
        encoded, tools = EncodedRoads(pool.roads), list[Tool]()

        def remote(address: str) -> _Remote:
            return _Remote(stack.enter_context(closing(Client(address, timeout_s))), encoded, pool)

        for model in self.models:
            tool = (
                remote(stack.enter_context(serving(model, objective)))
                if served
                else Local(model, pool, objective)
            )
            tool.label, tool.model = model.label, model
            tools.append(tool)
        for address in self.addresses:
            tools.append(tool := remote(address))
            try:
                tool.label = f"{tool.client.name()[:60]} at {address}"
            except InvalidAnswer as error:
                raise UserError(f"no tool answers at {address}: {error}") from error
        for name in self.baselines:
            tools.append(
                _Function(name, baselines.imported(name), pool)
                if ":" in name
                else _Baseline(name, pool)
            )
        return tools + [
            _Function(name, function, pool) for name, function in self.functions.items()
        ]


def label_apart(tools: Sequence[Tool]) -> None:
    labels = [tool.label for tool in tools]
    for number, tool in enumerate(tools):
        if earlier := labels[:number].count(tool.label):
            tool.label += f" ({earlier + 1})"


class Local(Tool):
    """A model in this process. On a road that it was trained on, it answers with its out-of-fold score if it can."""

    learns_from = HISTORY

    def __init__(self, model: Model, pool: TestSet, objective: str) -> None:
        self._pool, self._ranker = pool, Ranker.of(model).with_objective(objective)
        self._scores = model.out_of_fold(model.score(pool.roads, identify=True))
        self._has_fold = np.isfinite(model.out_of_fold_logit(pool.signatures))
        self._predicted = self._plain = self._ranker.predict(self._scores)
        self._known: Ints = np.zeros(0, np.int64)

    def initialize(self, known: Ints, seed: int) -> float:
        if not np.array_equal(known, self._known):
            pool, self._known = self._pool, known
            age = version_ages(pool.software[known], pool.run_at[known])
            fitted = self._ranker.fitted(
                self._scores.take(known), pool.failed[known], pool.duration_s[known], age
            )
            self._predicted = fitted.predict(self._scores)
            # Adaptation draws on the file's traits, which on a training road could give the outcome away.
            self._predicted[0, self._has_fold] = self._plain[0, self._has_fold]
        return math.nan

    def prioritize(self, suite: Ints) -> Answer:
        return _highest_first(self._ranker.priority(self._predicted[:, suite]))


class _Remote(Tool):
    learns_from = HISTORY

    def __init__(self, client: Client, encoded: EncodedRoads, pool: TestSet) -> None:
        self.client, self._encoded, self._failed = client, encoded, pool.failed

    def initialize(self, known: Ints, seed: int) -> float:
        return self.client.initialize(self._encoded[known], self._failed[known])

    def prioritize(self, suite: Ints) -> Answer:
        return self.client.prioritize(self._encoded[suite])

    def select(self, suite: Ints) -> Answer:
        return self.client.select(self._encoded[suite])


class _Baseline(Tool):
    def __init__(self, name: str, pool: TestSet) -> None:
        self.label, self._scorer = name, baselines.scorer(name, pool)
        self.learns_from = TRAINING if name == baselines.BOOSTING else None

    def initialize(self, known: Ints, seed: int) -> float:
        self._score = self._scorer(known, seed)
        return math.nan

    def prioritize(self, suite: Ints) -> Answer:
        return _highest_first(self._score(suite))


class _Function(Tool):
    """It gets copies of the points, under ids that tell it nothing."""

    learns_from = HISTORY

    def __init__(self, name: str, function: Function, pool: TestSet) -> None:
        self.label, self._function, self._pool = name, function, pool

    def initialize(self, known: Ints, seed: int) -> float:
        self._history = list(
            zip(self._points(known), self._pool.failed[known].tolist(), strict=True)
        )
        return math.nan

    def prioritize(self, suite: Ints) -> Answer:
        ids = [str(place) for place in range(len(suite))]
        tests, start_s = dict(zip(ids, self._points(suite), strict=True)), time.perf_counter()
        try:
            order = list(map(str, self._function(tests, self._history)))
        except Exception as error:  # a fault in the user's code costs that suite alone
            raise InvalidAnswer(f"it raised {error!r}"[:200]) from error
        if sorted(order) != sorted(ids):
            raise InvalidAnswer("it did not return each id once")
        return Answer(np.array(order, np.int64), time.perf_counter() - start_s)

    def _points(self, rows: Ints) -> list[Floats]:
        return [
            np.column_stack([road.real, road.imag])
            for road in map(self._pool.roads.__getitem__, rows.tolist())
        ]


def _highest_first(scores: Floats) -> Answer:
    """A suite comes in random order, which settles ties."""
    return Answer(np.argsort(-scores, kind="stable"), math.nan)
