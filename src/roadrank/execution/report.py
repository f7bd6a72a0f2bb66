"""What an execution found. reports/execution.py writes it as text, Markdown and JUnit XML."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.errors import require
from roadrank.execution.statuses import STATUSES, Attempt, status_of
from roadrank.results.result import FAILED, NO_RESULT, PASSED

_OUTCOME_WORDS = {PASSED: "PASS", FAILED: "FAIL", NO_RESULT: "ERROR"}


class Before(NamedTuple):
    """What was on record for each test when the execution began."""

    outcome: Ints  # of its last run that passed or failed
    was_broken: Bools  # its last run ended in an error


@dataclass(frozen=True)
class TestReport:
    __test__ = False  # not a class for pytest to collect

    id: str
    status: str  # one of STATUSES
    outcomes: list[str]  # of its runs in this execution: PASS, FAIL or ERROR
    duration_s: float
    detail: str = ""
    is_new_error: bool = False  # its status is `errors`, and its run before was no error
    output: str = ""  # the end of the runner's, from its last failure or else its last error


@dataclass(frozen=True)
class Report:
    tests: list[TestReport]  # in the order in which they first ran, then those that did not run
    software: str
    branch: str
    set_up: dict[str, Any]  # as `SetUp.stated`
    model: str
    simulated: bool
    took_s: float
    # How much sooner a new failure showed, on average, than it would have in the suite's order
    estimated_time_saved_s: float | None

    def with_status(self, status: str) -> list[TestReport]:
        require(status in STATUSES, f"a status is one of {', '.join(STATUSES)}, not {status!r}")
        return [test for test in self.tests if test.status == status]

    def ids(self, status: str) -> list[str]:
        return [test.id for test in self.with_status(status)]

    @property
    def runs(self) -> int:
        return sum(len(test.outcomes) for test in self.tests)

    @property
    def any_failed(self) -> bool:
        return any("FAIL" in test.outcomes for test in self.tests)

    @property
    def any_error(self) -> bool:
        return any("ERROR" in test.outcomes for test in self.tests)

    @property
    def new_errors(self) -> list[str]:
        return [test.id for test in self.tests if test.is_new_error]

    def to_json(self) -> dict[str, Any]:
        ids_by_status = {status: self.ids(status) for status in STATUSES}
        fields = vars(self) | {"tests": [vars(test).copy() for test in self.tests]}
        return {"runs": self.runs} | ids_by_status | {"new_errors": self.new_errors} | fields


def report_tests(
    ids: Sequence[str], before: Before, attempts: Sequence[Attempt], flaky: Bools
) -> dict[int, TestReport]:
    """A report for each row of the suite, in the order of `Report.tests`."""
    attempts_of_row: dict[int, list[Attempt]] = {}
    for attempt in attempts:
        attempts_of_row.setdefault(attempt.row, []).append(attempt)
    for row in range(len(ids)):
        attempts_of_row.setdefault(row, [])

    reports = {}
    for row, runs in attempts_of_row.items():
        status = status_of(before.outcome[row], runs, flaky[row])
        reports[row] = TestReport(
            id=ids[row],
            status=status.name,
            outcomes=[_OUTCOME_WORDS[run.outcome] for run in runs],
            duration_s=sum(run.duration_s for run in runs),
            detail=status.detail,
            is_new_error=status.name == "errors" and not before.was_broken[row],
            output=_telling_output(runs),
        )
    return reports


def _telling_output(runs: Sequence[Attempt]) -> str:
    failures = [run for run in runs if run.outcome == FAILED]
    errors = [run for run in runs if run.outcome == NO_RESULT]
    telling_runs = failures or errors
    return telling_runs[-1].output if telling_runs else ""


def time_saved_s(
    new_failures: Sequence[int], attempts: Sequence[Attempt], expected_clock_s: Floats
) -> float | None:
    """How much sooner these rows ended, on average, than they would have in the suite's order.

    Both orders are taken as run on one simulator, so that parallel jobs do not count as a saving.
    """
    if not new_failures or np.isnan(expected_clock_s).any():
        return None
    clock_s = expected_clock_s.copy()
    first_ended_s: dict[int, float] = {}
    elapsed_s = 0.0
    for attempt in attempts:
        elapsed_s += attempt.clock_s
        if attempt.row not in first_ended_s:
            first_ended_s[attempt.row] = elapsed_s
            clock_s[attempt.row] = attempt.clock_s
    ended_in_suite_order_s = clock_s.cumsum()
    return float(np.mean([ended_in_suite_order_s[r] - first_ended_s[r] for r in new_failures]))
