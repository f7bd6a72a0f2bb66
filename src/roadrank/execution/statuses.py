"""A test's status after an execution, from its runs and from its last result before them."""

from collections.abc import Sequence
from typing import NamedTuple

from roadrank.results.result import FAILED, NO_RESULT, PASSED

RUN_ELSEWHERE = "run_by_other_workers"
STATUSES = (
    "new_failures",
    "fixed",
    "still_failing",
    "flaky",
    "passed",
    "errors",
    "not_run",
    RUN_ELSEWHERE,
)

_NOT_RUN_DETAILS = {
    FAILED: "it failed when it last ran",
    PASSED: "",
    NO_RESULT: "it has never been run",
}


class Attempt(NamedTuple):
    """One run in this execution."""

    row: int  # of the test in the suite
    outcome: int  # NO_RESULT for an error
    duration_s: float  # as the runner reported it
    clock_s: float  # from `ask` to `tell`
    ended_s: float  # since the execution began
    error: str
    output: str = ""  # the end of the runner's, for a failure or an error


class Status(NamedTuple):
    name: str  # one of STATUSES
    detail: str = ""


def status_of(outcome_before: int, attempts: Sequence[Attempt], flaky: bool) -> Status:
    if not attempts:
        return Status("not_run", _NOT_RUN_DETAILS[outcome_before])
    outcomes = [attempt.outcome for attempt in attempts if attempt.outcome != NO_RESULT]
    if not outcomes:
        return Status("errors", attempts[-1].error)
    if flaky:
        return Status("flaky", "it both passes and fails")
    if outcomes[-1] == PASSED:
        return Status("fixed" if outcome_before == FAILED else "passed")
    if outcome_before == FAILED:
        return Status("still_failing")
    if outcome_before == PASSED:
        return Status("new_failures", "a regression: it passed before")
    return Status("new_failures", "its first run")
