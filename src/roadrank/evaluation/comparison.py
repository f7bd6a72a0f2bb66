"""Runs a comparison's plan: every tool on the same suites, under each seed."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from roadrank.arrays import Ints
from roadrank.evaluation.client import InvalidAnswer
from roadrank.evaluation.designs import Plan
from roadrank.evaluation.findings import Findings
from roadrank.evaluation.standings import Judge, Standing
from roadrank.evaluation.tools import Tool
from roadrank.results.testset import TestSet
from roadrank.system import progress
from roadrank.text.escaping import counted

_MOST_TIMEOUTS = 2


def run(
    pool: TestSet, plan: Plan, tools: Sequence[Tool], notes: list[str], repeat: dict[str, Any]
) -> Findings:
    judge, standings = Judge(pool, plan.cluster, plan.design.metric), []
    curves: dict[str, dict[str, dict[int, Standing]]] = {}
    steps = (
        sum(len(plan.sizes(tool.learns_from)) for tool in tools)
        * len(plan.folds)
        * plan.design.seeds
    )
    with progress.task("comparing", steps) as advance:
        for tool in tools:
            asker, sizes = _Asker(tool), plan.sizes(tool.learns_from)
            by_size = {
                size: judge.standing(tool.label, asker.orders(plan, size, advance))
                for size in sizes
            }
            standings.append(by_size[sizes[-1]])
            if tool.learns_from and len(sizes) > 1:
                curves.setdefault(tool.learns_from, {})[tool.label] = by_size
            notes += [
                f"{tool.label} gave no valid order for {counted(count, 'suite')}, scored as random order: {reason}"
                for reason, count in asker.reasons.most_common(3)
            ]
    references = judge.references([suite for fold in plan.folds for suite in fold.suites])
    title, tested = f"Comparison of {counted(len(tools), 'tool')}", pool.take(plan.tested)
    return Findings(
        title,
        plan.description,
        judge,
        tested,
        standings,
        references,
        notes + plan.notes,
        repeat,
        curves,
    )


class _Asker:
    """A suite with no valid answer keeps the order in which it was drawn, so that all tools stay paired."""

    def __init__(self, tool: Tool) -> None:
        self._tool, self._timeouts = tool, 0
        self.reasons: Counter[str] = Counter()

    def orders(self, plan: Plan, size: int, advance: Callable[[], None]) -> list[list[Ints]]:
        by_seed: list[list[Ints]] = [[] for _ in range(plan.design.seeds)]
        for fold in plan.folds:
            for seed, orders in enumerate(by_seed):
                try:
                    self._check_timeouts()
                    self._tool.initialize(plan.known(fold, seed, size), plan.design.seed + seed)
                    orders += map(self._order, fold.suites)
                except InvalidAnswer as error:
                    self._count(error, len(fold.suites))
                    orders += fold.suites
                advance()
        return by_seed

    def _order(self, suite: Ints) -> Ints:
        try:
            self._check_timeouts()
            order, self._timeouts = suite[self._tool.prioritize(suite).places], 0
        except InvalidAnswer as error:
            self._count(error, 1)
            return suite
        return order

    def _check_timeouts(self) -> None:
        if self._timeouts >= _MOST_TIMEOUTS:
            raise InvalidAnswer(f"it was not asked, after {self._timeouts} time-outs in a row")

    def _count(self, error: InvalidAnswer, suites: int) -> None:
        self.reasons[str(error)] += suites
        self._timeouts += error.timed_out
