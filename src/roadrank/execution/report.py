"""What an execution found."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from roadrank.arrays import Floats, Ints
from roadrank.results.testset import FAILED, NO_RESULT, PASSED

STATUSES = ("new_failures", "fixed", "still_failing", "flaky", "passed", "errors", "not_run")


class Attempt(NamedTuple):
    row: int
    outcome: int
    duration_s: float
    clock_s: float
    ended_s: float  # since the execution began
    error: str


@dataclass(frozen=True)
class TestReport:
    __test__ = False  # not a class for pytest to collect

    id: str
    status: str  # one of STATUSES
    outcomes: list[str]  # of its runs in this execution
    duration_s: float
    detail: str = ""


@dataclass(frozen=True)
class Report:
    tests: list[TestReport]  # in the order in which they first ran
    software: str
    model: str
    simulated: bool
    took_s: float
    estimated_time_saved_s: (
        float | None
    )  # how much sooner a new failure showed, on average, than in the suite's order

    def ids(self, status: str) -> list[str]:
        return [test.id for test in self.tests if test.status == status]

    @property
    def runs(self) -> int:
        return sum(len(test.outcomes) for test in self.tests)

    @property
    def any_failed(self) -> bool:
        return any("FAIL" in test.outcomes for test in self.tests)

    def to_json(self) -> dict[str, Any]:
        return (
            {"runs": self.runs} | {status: self.ids(status) for status in STATUSES} | asdict(self)
        )


def report_of(
    ids: list[str],
    before: Ints,
    attempts: list[Attempt],
    flaky: set[int],
    expected_s: Floats,
    left_out: list[str],
    about: dict[str, Any],
) -> Report:
    """`before` is each test's last outcome on record, and `expected_s` its time on the clock."""
    by_row: dict[int, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        by_row[attempt.row].append(attempt)
    tests = {row: _test(ids[row], before[row], own, row in flaky) for row, own in by_row.items()}
    waiting = {FAILED: "it failed when it last ran", PASSED: "", NO_RESULT: "it has never been run"}
    not_run = [
        TestReport(ids[row], "not_run", [], 0, waiting[before[row]])
        for row in range(len(ids))
        if row not in tests
    ]
    not_run += [
        TestReport(test_id, "not_run", [], 0, "it is invalid or unusable") for test_id in left_out
    ]

    usual_s = expected_s.copy()
    usual_s[list(by_row)] = [own[0].clock_s for own in by_row.values()]
    usual_s = usual_s.cumsum()
    # Both orders are taken as run by one simulator, so that more of them do not pass for a better order.
    ours_s = dict(
        zip(
            (a.row for a in attempts[::-1]),
            np.cumsum([a.clock_s for a in attempts])[::-1],
            strict=True,
        )
    )
    saved_s = [
        usual_s[row] - ours_s[row] for row, test in tests.items() if test.status == "new_failures"
    ]
    took_s, estimate_s = (
        max((a.ended_s for a in attempts), default=0),
        float(np.mean(saved_s)) if saved_s else None,
    )
    return Report(
        [*tests.values(), *not_run], **about, took_s=took_s, estimated_time_saved_s=estimate_s
    )


def _test(test_id: str, before: int, attempts: list[Attempt], flaky: bool) -> TestReport:
    results = [attempt.outcome for attempt in attempts if attempt.outcome != NO_RESULT]
    status, detail = "passed", ""
    if not results:
        status, detail = "errors", attempts[-1].error
    elif flaky:
        status, detail = "flaky", "it both passes and fails"
    elif results[-1] == FAILED and before == FAILED:
        status = "still_failing"
    elif results[-1] == FAILED:
        status, detail = (
            "new_failures",
            "a regression: it passed before" if before == PASSED else "its first run",
        )
    elif before == FAILED:
        status = "fixed"
    words = [
        {PASSED: "PASS", FAILED: "FAIL", NO_RESULT: "ERROR"}[attempt.outcome]
        for attempt in attempts
    ]
    return TestReport(
        test_id, status, words, sum(attempt.duration_s for attempt in attempts), detail
    )
