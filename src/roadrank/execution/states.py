"""What is on record for each test of a suite, under the condition that is being tested."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadrank.arrays import Bools, Floats, Ints
from roadrank.execution.matching import NOT_IN_SUITE
from roadrank.results.result import FAILED, NO_RESULT, PASSED

# These three were set by judgement, not measured. Ten results hold a few nights of reruns. A test
# that fails one run in two gives five equal results in a row only one time in sixteen. Two changes
# of outcome can be a break and its fix, so it takes a third to suggest chance.
_RECENT_RESULTS = 10
_EQUAL_RESULTS_TO_SETTLE = 5
_CHANGES_OF_A_FLAKY_TEST = 3
# By judgement too: one error may be the simulator's fault, so the test gets a second try.
_ERRORS_OF_A_BROKEN_TEST = 2


@dataclass
class TestStates:
    """A table with a row for each test of the suite."""

    __test__ = False  # not a class for pytest to collect

    versions_named: bool  # if not, the software may have changed between any two executions
    last_outcome: Ints  # NO_RESULT if no run has passed or failed
    last_margin: Floats  # of the last result on record when the table was made; NaN without one
    software_age: Ints  # of the last result: 0 for the current software, 1 for the one before...
    earlier_outcome: Ints  # of the last result under any other software than that
    has_passed: Bools
    changes_under_one_software: Ints  # of the outcome, from one result to the next
    errors_in_a_row: Ints  # at the end of its runs
    runs_waited: Ints  # runs of the suite's other tests since its own last run, errors included
    # [tests, _RECENT_RESULTS]: under the current software, the latest first, then NO_RESULT
    recent_outcomes: Ints
    run_count: int  # of the whole suite, errors included

    @classmethod
    def from_runs(
        cls,
        test_count: int,
        test: Ints,
        outcome: Ints,
        software_age: Ints,
        versions_named: bool,
        margin: Floats | None = None,
    ) -> "TestStates":
        """The arrays describe the runs, oldest first. `test` is a run's row in the suite."""
        if margin is None:
            margin = np.full(len(test), np.nan)
        in_suite = test != NOT_IN_SUITE
        finished = in_suite & (outcome != NO_RESULT)
        run_number = in_suite.cumsum() - 1
        run_count = np.count_nonzero(in_suite)

        def latest(values: NDArray[Any], among: Bools, missing: float) -> NDArray[Any]:
            return _latest(test_count, test[among], values[among], missing)

        last_age = latest(software_age, finished, missing=0)
        under_other_software = finished & (software_age != last_age[test])
        after_last_result = in_suite & (run_number > latest(run_number, finished, -1)[test])
        is_current = finished & (software_age == 0)
        return cls(
            versions_named=versions_named,
            last_outcome=latest(outcome, finished, NO_RESULT),
            last_margin=latest(margin, finished, np.nan),
            software_age=last_age,
            earlier_outcome=latest(outcome, under_other_software, NO_RESULT),
            has_passed=np.bincount(test[finished & (outcome == PASSED)], minlength=test_count) > 0,
            changes_under_one_software=_count_changes(
                test_count, test[finished], outcome[finished], software_age[finished]
            ),
            errors_in_a_row=np.bincount(test[after_last_result], minlength=test_count),
            runs_waited=run_count - 1 - latest(run_number, in_suite, missing=-1),
            recent_outcomes=_recent_outcomes(test_count, test[is_current], outcome[is_current]),
            run_count=int(run_count),
        )

    def __len__(self) -> int:
        return len(self.last_outcome)

    def add_run(self, row: int, outcome: int) -> None:
        """A run under the current software. NO_RESULT stands for an error."""
        self.run_count += 1
        self.runs_waited += 1
        self.runs_waited[row] = 0
        if outcome == NO_RESULT:
            self.errors_in_a_row[row] += 1
            return

        if self.software_age[row] > 0:
            self.earlier_outcome[row] = self.last_outcome[row]
        elif self.last_outcome[row] not in (NO_RESULT, outcome):
            self.changes_under_one_software[row] += 1
        self.errors_in_a_row[row] = 0
        self.has_passed[row] |= outcome == PASSED
        self.last_outcome[row] = outcome
        self.software_age[row] = 0
        self.recent_outcomes[row] = [outcome, *self.recent_outcomes[row, :-1]]

    @property
    def never_run(self) -> Bools:
        return np.equal(self.last_outcome, NO_RESULT)

    @property
    def last_passed(self) -> Bools:
        return np.equal(self.last_outcome, PASSED)

    @property
    def last_failed(self) -> Bools:
        return np.equal(self.last_outcome, FAILED)

    @property
    def keeps_breaking(self) -> Bools:
        return self.errors_in_a_row >= _ERRORS_OF_A_BROKEN_TEST

    @property
    def newly_regressed(self) -> Bools:
        """Whether it began to fail under the last software that ran it.

        Without named versions: whether it passed just before its last run, or the run before that,
        as a new failure is often run again to confirm it.
        """
        if self.versions_named:
            return self.last_failed & (self.earlier_outcome == PASSED)
        results_before_the_last = self.recent_outcomes[:, 1:3]
        return self.last_failed & (results_before_the_last == PASSED).any(axis=1)

    @property
    def versions_behind(self) -> Floats:
        """1 for a result of the previous version. Without names, a round of the suite adds 1."""
        if self.versions_named:
            return self.software_age.astype(float)
        return 1.0 + self.runs_waited // len(self)

    @property
    def has_been_flaky(self) -> Bools:
        """As `flaky`, but at any time and under any software."""
        fewest_changes = 1 if self.versions_named else _CHANGES_OF_A_FLAKY_TEST
        return self.changes_under_one_software >= fewest_changes

    @property
    def flaky(self) -> Bools:
        """Whether it has both passed and failed under the current condition, and not settled since.

        Without named versions, a change of outcome may come from a change of the software. Then a
        test is flaky only if a single run went the other way, or if its outcome keeps changing.
        """
        later = self.recent_outcomes[:, :-1]
        earlier = self.recent_outcomes[:, 1:]
        changes = (later != earlier) & (earlier != NO_RESULT)
        changed_lately: Bools = np.count_nonzero(changes[:, : _EQUAL_RESULTS_TO_SETTLE - 1], 1) > 0
        if self.versions_named:
            return changed_lately
        changed_straight_back = (changes[:, :-1] & changes[:, 1:]).any(axis=1)
        keeps_changing = changes.sum(axis=1) >= _CHANGES_OF_A_FLAKY_TEST
        return changed_lately & (changed_straight_back | keeps_changing)


def _latest(test_count: int, test: Ints, values: NDArray[Any], missing: float) -> NDArray[Any]:
    """For each test, the value of its last run, or `missing` if it has no run."""
    last_run = np.full(test_count, -1)
    np.maximum.at(last_run, test, np.arange(len(test)))
    return np.append(values, missing)[last_run]


def _count_changes(test_count: int, test: Ints, outcome: Ints, software_age: Ints) -> Ints:
    by_test = np.argsort(test, kind="stable")
    same_test = np.diff(test[by_test]) == 0
    other_outcome = np.diff(outcome[by_test]) != 0
    same_software = np.diff(software_age[by_test]) == 0
    is_change = same_test & same_software & other_outcome
    return np.bincount(test[by_test][1:][is_change], minlength=test_count)


def _recent_outcomes(test_count: int, test: Ints, outcome: Ints) -> Ints:
    by_test = np.argsort(test, kind="stable")
    test = test[by_test]
    outcome = outcome[by_test]
    end_of_test = np.bincount(test, minlength=test_count).cumsum()
    later_runs = end_of_test[test] - 1 - np.arange(len(test))
    is_recent = later_runs < _RECENT_RESULTS
    recent = np.full((test_count, _RECENT_RESULTS), NO_RESULT, np.int8)
    recent[test[is_recent], later_runs[is_recent]] = outcome[is_recent]
    return recent
