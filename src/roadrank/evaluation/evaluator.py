"""Runs the procedure on tools over gRPC, giving all of them the same suites."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from roadrank import progress
from roadrank.arrays import Floats, Ints
from roadrank.errors import UserError
from roadrank.evaluation import metrics
from roadrank.evaluation.client import InvalidAnswer, Tool
from roadrank.evaluation.procedure import Procedure, Sample, grid, samples
from roadrank.protocol.encoding import EncodedRoads
from roadrank.ranking.model import Model
from roadrank.roads.testset import TestSet
from roadrank.server.child import serving

RANDOM, CEILING = "random order", "ceiling"
CURVE = np.linspace(0, 1, 101)
_FEWEST_UNSEEN = 40
_TIMEOUTS_IN_A_ROW = 2


@dataclass(eq=False)
class Entry:
    """One tool's results."""

    label: str
    place_sum: Floats  # for each test of the pool, over its suites; 0 is first and 1 is last
    appearances: Floats
    model: Model | None = None  # for one of ours
    trained_on: int | None = None  # how many tests of the pool it has seen; unknown for a tool at an address
    treatments: list[dict[str, Any]] = field(default_factory=list)
    curves: list[Floats] = field(default_factory=list)  # of valid suites: the share of failures found at each of CURVE


@dataclass(eq=False)
class Evaluation:
    pool: TestSet
    procedure: Procedure
    entries: list[Entry]  # the tools, then random order and the ceiling
    left_out_as_seen: int
    settings: dict[str, Any]
    suites: int = 0
    suites_without_failure: int = 0

    @property
    def timed(self) -> bool:
        return bool(np.isfinite(self.pool.duration_s).all())


def evaluate(
    results: TestSet,
    models: Sequence[Model],
    addresses: Sequence[str],
    procedure: Procedure,
    objective: str = "balanced",
    include_seen: bool = False,
) -> Evaluation:
    seen = np.any([model.seen.contains(results.signatures) for model in models] or [np.zeros(len(results), bool)], 0)
    pool = results if include_seen or (~seen).sum() < _FEWEST_UNSEEN else results.take(~seen)
    sample_count = len(grid(len(pool), procedure))

    def entry(label: str, model: Model | None = None) -> Entry:
        trained_on = int(model.seen.contains(pool.signatures).sum()) if model else None
        return Entry(label, np.zeros(len(pool)), np.zeros(len(pool)), model, trained_on)

    with ExitStack() as stack:
        tools: list[tuple[Entry, Tool]] = []
        for model in models:
            address = stack.enter_context(serving(model, objective))
            tools.append((entry(model.label, model), stack.enter_context(closing(Tool(address, procedure.timeout_s)))))
        for address in addresses:
            tool = stack.enter_context(closing(Tool(address, procedure.timeout_s)))
            try:
                tools.append((entry(f"{tool.name()[:60]} at {address}"), tool))
            except InvalidAnswer as error:
                raise UserError(f"no tool answers at {address}: {error}") from error
        entries = [each for each, _ in tools] + [entry(RANDOM), entry(CEILING)]
        settings = asdict(procedure) | {"objective": str(objective), "include_seen": include_seen}
        run = _Run(Evaluation(pool, procedure, entries, len(results) - len(pool), settings))
        with progress.task("evaluating", sample_count) as advance:
            for sample in samples(pool, procedure):
                run.sample(sample, tools)
                advance()
    if not run.evaluation.entries[-1].treatments:
        raise UserError(f"no suite holds a failing test: {pool.failed.sum()} of {len(pool)} results are failures")
    return run.evaluation


class _Run:
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, self._procedure, pool = evaluation, evaluation.procedure, evaluation.pool
        self._failed, self._encoded = pool.failed, EncodedRoads(pool.roads)
        self._duration_s = pool.duration_s if evaluation.timed else np.full(len(pool), np.nan)
        self._bends = metrics.bends(pool.roads) if self._procedure.selection else None

    def sample(self, sample: Sample, tools: list[tuple[Entry, Tool]]) -> None:
        with_failure = [bool(self._failed[suite].any()) for suite in sample.suites]
        self.evaluation.suites += len(with_failure)
        self.evaluation.suites_without_failure += with_failure.count(False)
        scored = self._procedure.score_suites_without_failure
        suites = {number: suite for number, suite in enumerate(sample.suites) if with_failure[number] or scored}
        for entry, tool in tools:
            self._treat(entry, tool, sample, suites)
        random, ceiling = self.evaluation.entries[-2:]
        for number, suite in suites.items():
            best = suite[np.lexsort((self._duration_s[suite], ~self._failed[suite]))]
            for entry, order in ((random, suite), (ceiling, best)):
                entry.treatments.append(_treatment(sample, number) | self._score(entry, order))

    def _treat(self, entry: Entry, tool: Tool, sample: Sample, suites: dict[int, Ints]) -> None:
        given_up, timeouts, initialize_s = "", 0, np.nan
        try:
            initialize_s = tool.initialize(self._encoded[sample.history], self._failed[sample.history])
        except InvalidAnswer as error:
            given_up = str(error)
        for number, suite in suites.items():
            treatment = _treatment(sample, number) | {"invalid": given_up, "initialize_s": initialize_s}
            entry.treatments.append(treatment)
            if given_up:
                continue
            try:
                answer, timeouts = tool.prioritize(self._encoded[suite]), 0
                treatment |= {"prioritize_s": answer.took_s} | self._score(entry, suite[answer.places])
            except InvalidAnswer as error:
                treatment["invalid"], timeouts = str(error), (timeouts + 1) * error.timed_out
                if timeouts >= _TIMEOUTS_IN_A_ROW:
                    given_up = f"not asked, after {timeouts} time-outs in a row in this sample"
            if self._bends is not None and not given_up:
                try:
                    chosen = suite[np.sort(tool.select(self._encoded[suite]).places)]
                    treatment |= metrics.of_selection(
                        self._failed[chosen], self._duration_s[chosen], self._bends[chosen]
                    )
                except InvalidAnswer as error:
                    treatment["invalid_selection"] = str(error)

    def _score(self, entry: Entry, order: Ints) -> dict[str, float]:
        failed, duration_s = self._failed[order], self._duration_s[order]
        entry.place_sum[order] += (np.arange(len(order)) + 0.5) / len(order)
        entry.appearances[order] += 1
        if failed.any():
            spent = duration_s.cumsum() if duration_s.sum() > 0 else np.arange(1.0, len(order) + 1)
            entry.curves.append(
                ((spent[failed] / spent[-1]).searchsorted(CURVE, "right") / failed.sum()).astype(np.float16)
            )
        return metrics.of_order(failed, duration_s)


def _treatment(sample: Sample, number: int) -> dict[str, Any]:
    sizes = {"sample_size": len(sample.suites) + 1, "subject_size": len(sample.suites[number])}
    return {"sample": sample.number, "suite": number, **sizes, "invalid": ""}
