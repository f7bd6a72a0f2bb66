"""What is on record for each test of a suite, under the condition that is being tested."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Ints
from roadrank.execution.matching import NOT_IN_SUITE
from roadrank.results.testset import FAILED, NO_RESULT, PASSED

# These three were set by judgement, not measured. Ten results hold a few nights of reruns. A test
# that fails one run in two gives five equal results in a row only one time in sixteen. Two changes
# of outcome can be a break and its fix, so it takes a third to suggest chance.
_RECENT_RESULTS = 10
_EQUAL_RESULTS_TO_SETTLE = 5
_CHANGES_OF_A_FLAKY_TEST = 3


@dataclass
class TestStates:
    """A table with a row for each test of the suite."""

    __test__ = False  # not a class for pytest to collect

    versions_named: bool  # if not, the software may have changed between any two executions
    last_outcome: Ints  # NO_RESULT if no run has passed or failed
    software_age: Ints  # of the last result: 0 for the current software, 1 for the one before...
    runs_waited: Ints  # runs of the suite's other tests since its own last run, errors included
    changes_of_outcome: Ints  # from one result to the next, under any software
    # [tests, _RECENT_RESULTS]: under the current software, the latest first, then NO_RESULT
    recent_outcomes: Ints

    @classmethod
    def from_runs(
        cls, test_count: int, test: Ints, outcome: Ints, software_age: Ints, versions_named: bool
    ) -> "TestStates":
        """The three arrays describe the runs, oldest first. `test` is a run's row in the suite."""
        in_suite = test != NOT_IN_SUITE
        test = test[in_suite]
        outcome = outcome[in_suite]
        software_age = software_age[in_suite]

        run_numbers = np.arange(len(test))
        has_result = outcome != NO_RESULT
        is_current = has_result & (software_age == 0)
        last_run = _latest(test_count, test, run_numbers, missing=-1)
        return cls(
            versions_named=versions_named,
            last_outcome=_latest(test_count, test[has_result], outcome[has_result], NO_RESULT),
            software_age=_latest(test_count, test[has_result], software_age[has_result], 0),
            runs_waited=len(test) - 1 - last_run,
            changes_of_outcome=_count_changes(test_count, test[has_result], outcome[has_result]),
            recent_outcomes=_recent_outcomes(test_count, test[is_current], outcome[is_current]),
        )

    def __len__(self) -> int:
        return len(self.last_outcome)

    def add_run(self, row: int, outcome: int) -> None:
        """A run under the current software. NO_RESULT stands for an error."""
        self.runs_waited += 1
        self.runs_waited[row] = 0
        if outcome == NO_RESULT:
            return
        if self.last_outcome[row] not in (NO_RESULT, outcome):
            self.changes_of_outcome[row] += 1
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


def _latest(test_count: int, test: Ints, values: Ints, missing: int) -> Ints:
    """For each test, the value of its last run, or `missing` if it has no run."""
    last_run = np.full(test_count, -1)
    np.maximum.at(last_run, test, np.arange(len(test)))
    return np.append(values, missing)[last_run]


def _count_changes(test_count: int, test: Ints, outcome: Ints) -> Ints:
    by_test = np.argsort(test, kind="stable")
    same_test = np.diff(test[by_test]) == 0
    other_outcome = np.diff(outcome[by_test]) != 0
    return np.bincount(test[by_test][1:][same_test & other_outcome], minlength=test_count)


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
