"""Which test runs next. docs/choosing.md explains the rule in five sentences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.execution.forecasting import Forecaster
from roadrank.execution.states import TestStates
from roadrank.results.result import FAILED, NO_RESULT, PASSED, Result
from roadrank.results.target import percentiles

# Unless it says otherwise, a constant was chosen on the development releases of
# benchmarks/releases.py, and on scripted releases over SensoDat's and scissor-towns' outcomes.
# docs/choosing.md gives the figures.

# One run in this many goes to the test that has waited longest. In a prototype, one in five found
# 7% fewer regressions, and one in twenty 1% more.
_LONGEST_WAITING_EVERY = 10

# What a run may be worth, where finding a regression is worth 1. A higher worth of a fix shows
# fixes sooner and regressions later.
_FIRST_RUN_WORTH = 0.3
_FIX_WORTH = 0.75
# Set by judgement, so that known failures get six runs under a version that fixes none of them.
_LEAST_PASSING_WORTH = 0.08

# Under a new version, the rates start as if some tests had been checked already. For regressions
# that is a share of the passing tests, so that a large suite is searched for longer.
_ASSUMED_REGRESSION_RATE = 0.5
_ASSUMED_SHARE_OF_PASSING_TESTS = 0.007
_ASSUMED_FIX_RATE = 0.25
_ASSUMED_FAILING_TESTS = 4

# A known failure from the previous version waits until this share of the passing tests has been
# checked. Otherwise a release that fixes many tests would hide the few that it breaks.
_SHARE_SEARCHED_FIRST = 0.2

# Below this rate of regressions, the passing tests that have missed most versions go first. With
# that order at any rate, nightly releases left twice as many failures hidden.
_RATE_OF_A_FRUITFUL_SEARCH = 0.25

# Under a budget, nearness to failing is weighed against cost as this power of its percentile. That
# puts three quarters of the regressions in the nearest fifth, as in the development releases.
_NEARNESS_POWER = 5


class _Group(NamedTuple):
    """Tests that are due for a run, and that are alike in their last result."""

    rows: Bools
    worth: float  # expected, of one more run
    priority: Callable[[], Floats]  # within the group, highest first


class Chooser:
    """For one execution. It gives each test once, and a new failure once more to confirm it."""

    def __init__(self, states: TestStates, forecaster: Forecaster, cost_exponent: float) -> None:
        self._states = states
        self._forecaster = forecaster
        self._cost_exponent = cost_exponent

        # A test is checked once it has a result under the current software. Software without a
        # name may have changed since any earlier execution.
        self._checked = ~states.never_run & (states.software_age == 0) & states.versions_named
        self._outcome_before = np.where(self._checked, states.earlier_outcome, states.last_outcome)
        self._last_regressions = states.newly_regressed
        self._nearest_first = _regression_chance(states, self._risk) / self._cost()
        self._overdue_first = states.versions_behind + percentiles(self._nearest_first)
        self._has_missed_a_version = states.versions_behind > 1

        self._run_number = states.run_count
        self._times_started = np.zeros(len(states), np.int64)
        self._unconfirmed = np.zeros(len(states), bool)

    def choose(self, allowed: Bools) -> int | None:
        """The row of the next test, or None if there is none. It changes nothing."""
        states = self._states
        unconfirmed = allowed & self._unconfirmed
        waiting = allowed & (self._times_started == 0)
        due = waiting & ~self._checked & ~states.keeps_breaking

        if (unconfirmed & states.has_been_flaky).any():
            return _first(unconfirmed & states.has_been_flaky)
        if (due & self._last_regressions).any():
            return _best(due & self._last_regressions, 1 / self._cost())
        is_waiting_tests_turn = (self._run_number + 1) % _LONGEST_WAITING_EVERY == 0
        if due.any() and not is_waiting_tests_turn:
            groups = [group for group in self._groups(due) if group.rows.any()]
            group = max(groups, key=lambda group: group.worth)
            return _best(group.rows, group.priority())
        if waiting.any():
            longest_wait = states.runs_waited[waiting].max()
            return _best(waiting & (states.runs_waited == longest_wait), self._first_run_priority())
        return _first(unconfirmed) if unconfirmed.any() else None

    def start(self, row: int) -> None:
        self._run_number += 1
        self._times_started[row] += 1
        self._unconfirmed[row] = False

    def finish(self, row: int, run: Result) -> None:
        """Also brings the states and the forecast up to date."""
        if run.outcome != NO_RESULT:
            self._checked[row] = True
            # Which tests are rerun depends on how they ended: only first results are a fair sample.
            if self._states.never_run[row]:
                self._forecaster.add_result(row, run)
        if run.outcome == FAILED and self._states.last_passed[row]:
            self._unconfirmed[row] = self._times_started[row] == 1
        self._states.add_run(row, run.outcome)

    def _groups(self, due: Bools) -> list[_Group]:
        never_run = _Group(due & self._states.never_run, _FIRST_RUN_WORTH, self._first_run_priority)
        return [self._passing_tests(due), never_run, self._known_failures(due)]

    def _passing_tests(self, due: Bools) -> _Group:
        passed_before = np.count_nonzero(self._outcome_before == PASSED)
        assumed_tests = max(_ASSUMED_SHARE_OF_PASSING_TESTS * passed_before, 1)
        rate = self._rate_of_changes(PASSED, _ASSUMED_REGRESSION_RATE, assumed_tests)
        is_fruitful = rate >= _RATE_OF_A_FRUITFUL_SEARCH
        priority = self._nearest_first if is_fruitful else self._overdue_first
        worth = max(rate, _LEAST_PASSING_WORTH)
        return _Group(due & self._states.last_passed, worth, lambda: priority)

    def _known_failures(self, due: Bools) -> _Group:
        states = self._states
        rows = due & states.last_failed
        passed_before = self._outcome_before == PASSED
        searched = np.count_nonzero(passed_before & self._checked)
        has_searched_enough = searched >= _SHARE_SEARCHED_FIRST * np.count_nonzero(passed_before)
        if not has_searched_enough and (due & states.last_passed).any():
            rows &= self._has_missed_a_version
        rate = self._rate_of_changes(FAILED, _ASSUMED_FIX_RATE, _ASSUMED_FAILING_TESTS)
        return _Group(rows, _FIX_WORTH * rate, self._fix_priority)

    def _rate_of_changes(self, outcome: int, assumed_rate: float, assumed_tests: float) -> float:
        """Of the checked tests that had this outcome before, the share that has the other now."""
        checked = self._checked & (self._outcome_before == outcome)
        changed = checked & (self._states.last_outcome != outcome)
        changes = np.count_nonzero(changed) + assumed_rate * assumed_tests
        return float(changes / (np.count_nonzero(checked) + assumed_tests))

    def _first_run_priority(self) -> Floats:
        return self._risk / self._cost()

    def _fix_priority(self) -> Floats:
        """Old regressions come before tests that have always failed; then the longest waiting."""
        states = self._states
        return states.has_passed + states.runs_waited / (states.run_count + 1)

    @property
    def _risk(self) -> Floats:
        return self._forecaster.forecast.risk

    def _cost(self) -> Floats:
        return self._forecaster.forecast.cost**self._cost_exponent


def _regression_chance(states: TestStates, risk: Floats) -> Floats:
    """In proportion to the chance that a test which last passed now fails. 0 for other tests."""
    passed = states.last_passed
    by_risk = percentiles(risk[passed])
    margin = states.last_margin[passed]
    has_margin = np.isfinite(margin)
    by_margin = by_risk.copy()
    by_margin[has_margin] = percentiles(-margin[has_margin])
    nearness = percentiles(by_risk + by_margin)

    chance = np.zeros(len(states))
    chance[passed] = nearness**_NEARNESS_POWER
    return chance


def _first(rows: Bools) -> int:
    return int(rows.argmax())


def _best(rows: Bools, priority: Floats) -> int:
    return int(np.where(rows, priority, -np.inf).argmax())
