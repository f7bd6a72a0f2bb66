"""The record of one condition as tests by nights, with each test's status after the last night."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Ints, Points, factorize, group_numbers
from roadrank.execution.states import TestStates
from roadrank.execution.statuses import Attempt, Status, status_of
from roadrank.results import trajectories
from roadrank.results.conditions import Condition, Software
from roadrank.results.recorded import RecordedRuns
from roadrank.results.result import FAILED, NO_RESULT, PASSED
from roadrank.results.selection import select_as_run
from roadrank.results.testset import TestSet
from roadrank.roads import bends
from roadrank.text.times import PAUSE_BETWEEN_NIGHTS_S

NIGHTS_SHOWN = 30  # by eye: they fit beside a test's id on a laptop's screen


class Night(NamedTuple):
    """The runs of one software version between two pauses."""

    started_at: float
    software: Software
    runs: int
    failures: int
    errors: int


class FailurePlace(NamedTuple):
    """Where a run failed."""

    distance_m: float  # along the road; NaN without a trajectory
    shape: str  # of the road there, or else at its sharpest place


@dataclass(frozen=True)
class TestTimeline:
    __test__ = False  # not a class for pytest to collect

    id: str
    road: Points
    status: Status
    outcomes: dict[int, set[int]]  # by the place of the night in `Timeline.nights`
    last_passed: Software | None
    first_failed: Software | None  # since it last passed; None if its last result is a pass
    last_run: int  # its number in the record; that of its last failure if it is failing


@dataclass(frozen=True)
class Timeline:
    condition: Condition
    origin: str
    nights: list[Night]  # the latest ones, oldest first
    tests: list[TestTimeline]
    left_out: int  # runs under other set-ups or branches


def timeline_of(record: RecordedRuns, wanted: Condition) -> Timeline:
    """A test is its id, on the road of its latest run."""
    selection = select_as_run(record.runs, wanted)
    rows = _on_latest_road(record.runs, selection.rows)
    runs = record.runs.take(rows)
    number = record.number[rows]
    ids, test = factorize(runs.ids.tolist())
    flaky = TestStates.from_runs(
        test_count=len(ids),
        test=test,
        outcome=runs.outcome,
        software_age=selection.age[rows],
        versions_named=bool(selection.condition.software and selection.condition.software.version),
    ).flaky

    night = _night_numbers(runs)
    night -= max(night.max(initial=0) + 1 - NIGHTS_SHOWN, 0)  # earlier nights become negative
    night_count = night.max(initial=-1) + 1
    nights = [_night(runs, np.flatnonzero(night == place)) for place in range(night_count)]

    rows_by_test = np.split(np.argsort(test, kind="stable"), np.bincount(test).cumsum()[:-1])
    tests = [
        _test_timeline(runs, test_rows, night[test_rows], night_count - 1, is_flaky, number)
        for test_rows, is_flaky in zip(rows_by_test, flaky.tolist(), strict=False)
    ]
    return Timeline(selection.condition, runs.origin, nights, tests, (~selection.applies).sum())


def place_of_failure(road: Points, trajectory: bytes) -> FailurePlace:
    """A run stops where it fails."""
    if not trajectory:
        return FailurePlace(np.nan, bends.shape_before(road, bends.sharpest_place_m(road)))
    distance_m = trajectories.end_m(road, trajectory)
    return FailurePlace(distance_m, bends.shape_before(road, distance_m))


def _on_latest_road(runs: TestSet, rows: Ints) -> Ints:
    """Generators use an id again for another road, which is then another test."""
    test = group_numbers(runs.ids[rows])
    latest_row = np.zeros(test.max(initial=0) + 1, np.int64)
    np.maximum.at(latest_row, test, np.arange(len(rows)))
    road = runs.road_number[rows]
    return rows[road == road[latest_row[test]]]


def _night_numbers(runs: TestSet) -> Ints:
    software = group_numbers(runs.software, runs.branch)
    starts_night = np.zeros(len(runs), bool)
    starts_night[1:] = np.abs(np.diff(runs.run_at)) > PAUSE_BETWEEN_NIGHTS_S
    starts_night[1:] |= np.diff(software) != 0
    return starts_night.cumsum()


def _night(runs: TestSet, rows: Ints) -> Night:
    return Night(
        started_at=float(runs.run_at[rows[0]]),
        software=_software_at(runs, rows[0]),
        runs=len(rows),
        failures=int(np.count_nonzero(runs.outcome[rows] == FAILED)),
        errors=int(np.count_nonzero(runs.outcome[rows] == NO_RESULT)),
    )


def _test_timeline(
    runs: TestSet, rows: Ints, night: Ints, last_night: int, flaky: bool, number: Ints
) -> TestTimeline:
    outcome = runs.outcome[rows]
    outcomes: dict[int, set[int]] = defaultdict(set)
    shown = night >= 0
    for place, one_outcome in zip(night[shown].tolist(), outcome[shown].tolist(), strict=True):
        outcomes[place].add(one_outcome)

    before = outcome[(night < last_night) & (outcome != NO_RESULT)]
    tonight = [Attempt(0, one, 0, 0, 0, "") for one in outcome[night == last_night].tolist()]
    status = status_of(int(before[-1]) if len(before) else NO_RESULT, tonight, flaky)

    passes = np.flatnonzero(outcome == PASSED)
    since_last_pass = passes[-1] + 1 if len(passes) else 0
    failures = rows[since_last_pass:][outcome[since_last_pass:] == FAILED]
    shows_failure = len(failures) and status.name != "errors"
    return TestTimeline(
        id=runs.ids[rows[-1]],
        road=runs.distinct_roads[runs.road_index[rows[-1]]],
        status=status,
        outcomes=dict(outcomes),
        last_passed=_software_at(runs, rows[passes[-1]]) if len(passes) else None,
        first_failed=_software_at(runs, failures[0]) if len(failures) else None,
        last_run=int(number[failures[-1] if shows_failure else rows[-1]]),
    )


def _software_at(runs: TestSet, row: int) -> Software:
    return Software(runs.software[row], runs.branch[row])
