"""Runs the competition's procedure, giving every tool the same suites."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from roadrank.arrays import Floats, Ints
from roadrank.evaluation import metrics
from roadrank.evaluation.client import InvalidAnswer
from roadrank.evaluation.findings import (
    Findings,
    data_notes,
    flattered,
    left_out,
    one_outcome,
    to_repeat,
)
from roadrank.evaluation.procedure import Procedure, Sample, grid, samples
from roadrank.evaluation.standings import CEILING, OF_ORDER, RANDOM, Judge
from roadrank.evaluation.tools import Entrants, Tool, label_apart
from roadrank.ranking.model import Model
from roadrank.results.testset import TestSet
from roadrank.roads.identity import road_numbers
from roadrank.system import progress
from roadrank.text.escaping import counted

_TIMEOUTS_IN_A_ROW = 2


@dataclass(eq=False)
class Entry:
    """One tool's results."""

    label: str
    model: Model | None = None  # for one of ours
    trained_on: int | None = (
        None  # how many tests of the pool it has seen; unknown for a tool at an address
    )
    treatments: list[dict[str, Any]] = field(default_factory=list)
    orders: list[Ints] = field(default_factory=list)  # the valid ones

    @property
    def reasons(self) -> dict[str, int]:
        reasons = Counter(
            t[key]
            for t in self.treatments
            for key in ("invalid", "invalid_selection")
            if t.get(key)
        )
        return dict(reasons.most_common(5))

    def statistics(self) -> dict[str, dict[str, float]]:
        figures = {}
        for measure in metrics.MEASURES:
            values = np.array([treatment.get(measure.key, np.nan) for treatment in self.treatments])
            if len(values := values[np.isfinite(values)]):
                deviation = values.std(ddof=1) if len(values) > 1 else 0
                statistics = {
                    "max": values.max(),
                    "mean": values.mean(),
                    "std": deviation,
                    "min": values.min(),
                }
                figures[measure.key] = {name: float(value) for name, value in statistics.items()}
        return figures


@dataclass(eq=False)
class Evaluation:
    judge: Judge
    entries: list[Entry]  # the tools, then random order and the ceiling
    left_out_as_seen: int
    settings: dict[str, Any]
    suites: int = 0
    suites_without_failure: int = 0

    @cached_property
    def findings(self) -> Findings:
        pool, models = self.judge.pool, [entry.model for entry in self.entries if entry.model]
        notes = data_notes(pool, models, self.left_out_as_seen)
        for entry in self.entries:
            notes += flattered(entry.label, entry.trained_on or 0, len(pool))
            notes += [
                f"{entry.label} was invalid {counted(n, 'time')}: {why}"
                for why, n in entry.reasons.items()
            ]
        if self.suites_without_failure and pool.failed.any():
            fate = "score 1.0" if self.settings["score_suites_without_failure"] else "are left out"
            notes.append(
                f"{self.suites_without_failure:,} of {self.suites:,} suites hold no failure and {fate}."
            )
        standings = [self.judge.standing(entry.label, [entry.orders]) for entry in self.entries]
        results = f"{len(pool):,} {pool.origin} results"
        basis = f"Each tool ordered the same {self.suites:,} suites from {results}, of which {pool.failed.sum():,} fail."
        repeat = to_repeat(pool, models, self.settings)
        return Findings(
            f"Evaluation on {results}",
            basis,
            self.judge,
            pool,
            standings[:-2],
            standings[-2:],
            notes,
            repeat,
        )

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The competition report's Table III, and what belongs beside it."""
        margins = [own.margin if own.gain else None for own in self.findings.standings] + [
            None,
            None,
        ]
        tools = [
            {
                "tool": entry.label,
                "valid_share": len(entry.orders) / len(entry.treatments)
                if entry.treatments
                else 1.0,
                "invalid": entry.reasons,
                "trained_on": entry.trained_on,
                "apfd_margin": margin,
                "metrics": entry.statistics(),
            }
            for entry, margin in zip(self.entries, margins, strict=True)
        ]
        counts = {"suites": self.suites, "suites_without_failure": self.suites_without_failure}
        return self.findings.to_json() | counts | {"tools": tools}


def evaluate(
    results: TestSet,
    entrants: Entrants,
    procedure: Procedure,
    objective: str = "balanced",
    include_seen: bool = False,
) -> Evaluation:
    entrants = entrants.for_tests(results)
    seen = [model.seen.contains(results.signatures) for model in entrants.models]
    pool = results.take(~left_out(np.any([*seen, np.zeros(len(results), bool)], 0), include_seen))
    sample_count, judge = (
        len(grid(len(pool), procedure)),
        Judge(pool, road_numbers(pool.signatures)),
    )
    with ExitStack() as stack:
        label_apart(
            tools := entrants.opened(pool, stack, objective, procedure.timeout_s, served=True)
        )
        entries = [
            Entry(
                tool.label,
                tool.model,
                int(tool.model.seen.contains(pool.signatures).sum()) if tool.model else None,
            )
            for tool in tools
        ]
        settings = asdict(procedure) | {"objective": str(objective), "include_seen": include_seen}
        evaluation = Evaluation(
            judge, [*entries, Entry(RANDOM), Entry(CEILING)], len(results) - len(pool), settings
        )
        run = _Run(evaluation, procedure)
        with progress.task("evaluating", sample_count) as advance:
            for sample in samples(pool, procedure):
                run.sample(sample, tools)
                advance()
    return evaluation


class _Run:
    def __init__(self, evaluation: Evaluation, procedure: Procedure) -> None:
        self._evaluation, self._procedure, self._judge = evaluation, procedure, evaluation.judge
        self._pool, self._failed = self._judge.pool, self._judge.pool.failed
        self._bends: Floats | None = (
            metrics.bends(self._pool.roads) if procedure.selection else None
        )
        self._duration_s = self._pool.duration_s * (1 if self._pool.timed else np.nan)
        self._unscored = (
            OF_ORDER
            if one_outcome(self._pool) and not procedure.score_suites_without_failure
            else ()
        )

    def sample(self, sample: Sample, tools: list[Tool]) -> None:
        with_failure = [bool(self._failed[suite].any()) for suite in sample.suites]
        self._evaluation.suites += len(with_failure)
        self._evaluation.suites_without_failure += with_failure.count(False)
        scored = self._procedure.score_suites_without_failure
        suites = {
            number: suite
            for number, suite in enumerate(sample.suites)
            if with_failure[number] or scored
        }
        *entries, random, ceiling = self._evaluation.entries
        for entry, tool in zip(entries, tools, strict=True):
            self._treat(entry, tool, sample, suites)
        for number, suite in suites.items():
            for entry, order in ((random, suite), (ceiling, self._judge.best_order(suite))):
                entry.treatments.append(_treatment(sample, number) | self._score(entry, order))

    def _treat(self, entry: Entry, tool: Tool, sample: Sample, suites: dict[int, Ints]) -> None:
        given_up, timeouts, initialize_s = "", 0, np.nan
        try:
            initialize_s = tool.initialize(sample.history, self._procedure.seed + sample.number)
        except InvalidAnswer as error:
            given_up = str(error)
        for number, suite in suites.items():
            treatment = _treatment(sample, number) | {
                "invalid": given_up,
                "initialize_s": initialize_s,
            }
            entry.treatments.append(treatment)
            if given_up:
                continue
            try:
                answer, timeouts = tool.prioritize(suite), 0
                treatment |= {"prioritize_s": answer.took_s} | self._score(
                    entry, suite[answer.places]
                )
            except InvalidAnswer as error:
                treatment["invalid"], timeouts = str(error), (timeouts + 1) * error.timed_out
                if timeouts >= _TIMEOUTS_IN_A_ROW:
                    given_up = f"not asked, after {timeouts} time-outs in a row in this sample"
            if self._bends is not None and not given_up:
                treatment |= self._selection(tool, suite, self._bends)

    def _selection(self, tool: Tool, suite: Ints, bends: Floats) -> dict[str, Any]:
        try:
            if (answer := tool.select(suite)) is None:
                return {}
        except InvalidAnswer as error:
            return {"invalid_selection": str(error)}
        chosen = suite[np.sort(answer.places)]
        return metrics.of_selection(self._failed[chosen], self._duration_s[chosen], bends[chosen])

    def _score(self, entry: Entry, order: Ints) -> dict[str, float]:
        entry.orders.append(order)
        return {
            key: value
            for key, value in self._judge.of_order(order).items()
            if key not in self._unscored
        }


def _treatment(sample: Sample, number: int) -> dict[str, Any]:
    sizes = {"sample_size": len(sample.suites) + 1, "subject_size": len(sample.suites[number])}
    return {"sample": sample.number, "suite": number, **sizes, "invalid": ""}
