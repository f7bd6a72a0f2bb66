"""The kinds of tool: a model, a gRPC service, a baseline and a Python function."""

import math
import pkgutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from roadrank.arrays import Floats, Ints
from roadrank.errors import UserError, require
from roadrank.evaluation import baselines
from roadrank.evaluation.client import MAX_REASON_LENGTH, Answer, Client, InvalidAnswer
from roadrank.evaluation.engine import HISTORY, TRAINING, Sample, Tool
from roadrank.evaluation.leakage import learned_these_outcomes
from roadrank.evaluation.scoring import Scorer
from roadrank.protocol.encoding import EncodedRoads
from roadrank.ranking.fallback import answering_model
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.ranking.scores import Forecast
from roadrank.results.conditions import Condition, SetUp
from roadrank.results.selection import select
from roadrank.results.target import margins_of
from roadrank.results.testset import TestSet
from roadrank.server.child import serving
from roadrank.system import plugins

# A user's tool in Python. It takes a suite, which maps ids to [points, 2] arrays, and a history of
# such arrays, each with whether it failed. It returns the ids in the order in which to run them.
Function = Callable[[dict[str, Floats], list[tuple[Floats, bool]]], Iterable[str]]

_MAX_NAME_LENGTH = 60  # of a name that a gRPC tool gives itself, so that tables stay readable


@dataclass(frozen=True)
class RequestedTools:
    """The tools that the user asked for, before they are started."""

    models: Sequence[Model] = ()
    addresses: Sequence[str] = ()
    baselines: Sequence[str] = ()  # built-in names, or MODULE:FUNCTION
    functions: Mapping[str, Function] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return not (self.models or self.addresses or self.baselines or self.functions)

    def for_set_up(self, set_up: SetUp) -> "RequestedTools":
        return replace(self, models=[answering_model(model, set_up) for model in self.models])

    def start(
        self, pool: TestSet, stack: ExitStack, objective: str, timeout_s: float, serve_models: bool
    ) -> list[Tool]:
        """The models answer over gRPC if `serve_models`, and otherwise in this process.

        Servers and connections last until `stack` is closed.
        """
        encoded = EncodedRoads(pool.distinct_roads)

        def connect(address: str, model: Model | None = None) -> GrpcTool:
            client = stack.enter_context(closing(Client(address, timeout_s)))
            label = model.label if model else _name_at(client, address)
            return GrpcTool(label, client, pool, encoded, model)

        tools: list[Tool] = []
        for model in self.models:
            if serve_models:
                tools.append(connect(stack.enter_context(serving(model, objective)), model))
            else:
                tools.append(ModelTool(model, pool, objective))
        tools += [connect(address) for address in self.addresses]
        tools += [_baseline(name, pool) for name in self.baselines]
        tools += [FunctionTool(name, function, pool) for name, function in self.functions.items()]
        return tools


def number_repeated_labels(tools: Sequence[Tool]) -> None:
    """The second tool that is called "x" becomes "x (2)"."""
    uses: Counter[str] = Counter()
    for tool in tools:
        uses[tool.label] += 1
        if uses[tool.label] > 1:
            tool.label += f" ({uses[tool.label]})"


class ModelTool(Tool):
    """A model in this process. On outcomes that it learned, it uses its out-of-fold scores."""

    learns_from = HISTORY

    def __init__(self, model: Model, pool: TestSet, objective: str) -> None:
        self.label = model.label
        self.model = model
        self._pool = pool
        self._ranker = Ranker.of(model).with_objective(objective)
        # These hold each distinct road once.
        self._scores = model.score(pool.distinct_roads, identify=True)
        self._without_history = np.zeros(len(pool.distinct_roads), bool)
        if learned_these_outcomes(model, pool):
            self._scores = model.out_of_fold(self._scores)
            assert self._scores.signatures is not None
            self._without_history = np.isfinite(model.out_of_fold_logit(self._scores.signatures))
        self._unadapted = self._ranker.predict(self._scores)
        self._forecast = self._unadapted
        self._history: Ints = np.zeros(0, np.int64)

    def initialize(self, sample: Sample) -> float:
        if not np.array_equal(sample.history, self._history):  # seeds often share a history
            self._history = sample.history
            self._forecast = self._adapted(sample.history)
        return math.nan

    def prioritize(self, suite: Ints) -> Answer:
        forecast = self._forecast.take(self._pool.road_index[suite])
        return _highest_first(self._ranker.priority(forecast))

    def _adapted(self, rows: Ints) -> Forecast:
        if not len(rows):
            return self._unadapted
        history = self._pool.take(rows)
        selection = select(history, Condition())
        ranker = self._ranker.adapted_to(
            self._scores.take(self._pool.road_index[rows]),
            history.failed,
            np.where(selection.duration_counts, history.duration_s, np.nan),
            selection.weight,
            margin=margins_of(history),
        )
        adapted = ranker.predict(self._scores)
        risk = np.where(self._without_history, self._unadapted.risk, adapted.risk)
        return adapted._replace(risk=risk)


class GrpcTool(Tool):
    """Anyone's running tool, or one of roadrank's models behind its server."""

    learns_from = HISTORY

    def __init__(
        self, label: str, client: Client, pool: TestSet, encoded: EncodedRoads, model: Model | None
    ) -> None:
        self.label = label
        self.model = model
        self._client = client
        self._encoded = encoded
        self._road_index = pool.road_index
        self._failed = pool.failed

    def initialize(self, sample: Sample) -> float:
        return self._client.initialize(self._roads(sample.history), self._failed[sample.history])

    def prioritize(self, suite: Ints) -> Answer:
        return self._client.prioritize(self._roads(suite))

    def select(self, suite: Ints) -> Answer:
        return self._client.select(self._roads(suite))

    def _roads(self, rows: Ints) -> list[bytes]:
        return self._encoded[self._road_index[rows]]


class FunctionTool(Tool):
    """A user's function. It gets copies of the points, under ids that tell it nothing."""

    learns_from = HISTORY

    def __init__(self, label: str, function: Function, pool: TestSet) -> None:
        self.label = label
        self._function = function
        self._pool = pool
        self._history: list[tuple[Floats, bool]] = []

    def initialize(self, sample: Sample) -> float:
        failed = self._pool.failed[sample.history].tolist()
        self._history = list(zip(self._points(sample.history), failed, strict=True))
        return math.nan

    def prioritize(self, suite: Ints) -> Answer:
        ids = [str(place) for place in range(len(suite))]
        tests = dict(zip(ids, self._points(suite), strict=True))
        start_s = time.perf_counter()
        try:
            order = [str(test_id) for test_id in self._function(tests, self._history)]
        except Exception as error:  # a fault in the user's code costs that suite alone
            raise InvalidAnswer(f"it raised {error!r}"[:MAX_REASON_LENGTH]) from error
        took_s = time.perf_counter() - start_s
        if sorted(order) != sorted(ids):
            raise InvalidAnswer("it did not return each id once")
        return Answer(np.array(order, np.int64), took_s)

    def _points(self, rows: Ints) -> list[Floats]:
        roads = [self._pool.distinct_roads[row] for row in self._pool.road_index[rows].tolist()]
        return [np.column_stack([road.real, road.imag]) for road in roads]


class RuleBaseline(Tool):
    """Orders by one fixed figure of each road, such as its length."""

    def __init__(self, name: str, pool: TestSet) -> None:
        self.label = name
        shapes = baselines.Shapes.of(pool.distinct_roads)
        self._scores = baselines.rule_scores(name, shapes)[pool.road_index]

    def prioritize(self, suite: Ints) -> Answer:
        return _highest_first(self._scores[suite])


class RandomBaseline(Tool):
    """Shuffles each suite, differently under each seed."""

    label = baselines.RANDOM

    def initialize(self, sample: Sample) -> float:
        self._seed = sample.seed
        return math.nan

    def prioritize(self, suite: Ints) -> Answer:
        # A suite's first few rows are enough to tell it from the others.
        rng = np.random.default_rng([self._seed, *suite[:8].tolist()])
        return _highest_first(rng.random(len(suite)))


class BoostingBaseline(Tool):
    label = baselines.BOOSTING
    learns_from = TRAINING

    def __init__(self, pool: TestSet) -> None:
        self._pool = pool
        self._features = baselines.boosting_features(baselines.Shapes.of(pool.distinct_roads))

    def initialize(self, sample: Sample) -> float:
        training = self._features[self._pool.road_index[sample.history]]
        failed = self._pool.failed[sample.history]
        self._scores = baselines.boosting_scores(training, failed, self._features, sample.seed)
        return math.nan

    def prioritize(self, suite: Ints) -> Answer:
        return _highest_first(self._scores[self._pool.road_index[suite]])


class RandomOrder(Tool):
    """The lower reference: each suite as it was drawn."""

    label = "random order"

    def prioritize(self, suite: Ints) -> Answer:
        return Answer(np.arange(len(suite)))


class Ceiling(Tool):
    """The upper reference, which knows the results: failing tests first, and the quickest first."""

    label = "ceiling"

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def prioritize(self, suite: Ints) -> Answer:
        return Answer(np.lexsort((self._scorer.duration_s[suite], ~self._scorer.failed[suite])))


def _highest_first(scores: Floats) -> Answer:
    """A suite comes in random order, which settles ties."""
    return Answer(np.argsort(-scores, kind="stable"))


def _name_at(client: Client, address: str) -> str:
    try:
        return f"{client.name()[:_MAX_NAME_LENGTH]} at {address}"
    except InvalidAnswer as error:
        raise UserError(
            f"no tool answers at {address}, so start it or check --url: {error}"
        ) from error


def _baseline(name: str, pool: TestSet) -> Tool:
    if ":" in name:
        return FunctionTool(name, _import_function(name), pool)
    require(
        name in baselines.NAMES,
        f"a baseline is one of {', '.join(baselines.NAMES)} or MODULE:FUNCTION, not {name!r}",
    )
    if name == baselines.RANDOM:
        return RandomBaseline()
    if name == baselines.BOOSTING:
        return BoostingBaseline(pool)
    return RuleBaseline(name, pool)


def _import_function(name: str) -> Function:
    """MODULE:FUNCTION, which is installed, or in the working folder or the plug-in folder."""
    plugins.add_to_path()
    sys.path.append(str(Path.cwd()))
    try:
        function = pkgutil.resolve_name(name.replace(".py:", ":"))
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(
            f"the baseline {name} cannot be imported: {error}; "
            "its module must be in the working folder or installed"
        ) from error
    require(callable(function), f"the baseline {name} is not a function")
    return function
