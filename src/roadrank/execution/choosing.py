"""What running each test is worth. `Execution.ask` gives the test with most value for its cost."""

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.execution.states import TestStates

# The unit is one failure found. The values were chosen together, on the releases of
# benchmarks/nights.py and on scripted releases over SensoDat's and scissor-towns' outcomes. The aim
# was to hide about as few failures as round robin in order of risk does, and to leave fewer fixes
# unseen than plain round robin. Weighing a passing test by its risk traded one for the other.
_FIRST_RUN_VALUE = 0.1  # on top of the risk, so that first runs come before rechecks
_PASSING_TEST_VALUE = 0.06
_FAILING_TEST_VALUE = 0.1  # a higher one sees fixes sooner and regressions later
_REGRESSION_VALUE = 0.2  # above any other test that has waited one round
_WAITING_VALUE = 0.1  # after one round of the suite; it grows with the square of the rounds

# Above and below every other value
_FIRST = np.inf
_LAST = -1.0


def run_values(tests: TestStates, risk: Floats, unconfirmed: Bools) -> Floats:
    """`unconfirmed` marks the regressions of this execution that have not been run again."""
    rounds_waited = tests.runs_waited / len(tests)
    # Where versions have no names, the chance that the software has changed grows with time.
    software_changed = tests.software_age > 0 if tests.versions_named else rounds_waited.clip(max=1)

    regressed = tests.last_failed & (tests.changes_of_outcome > 0)
    recheck_value = np.select(
        [regressed, tests.last_failed],
        [_REGRESSION_VALUE, _FAILING_TEST_VALUE],
        _PASSING_TEST_VALUE,
    )
    values = np.where(tests.never_run, _FIRST_RUN_VALUE + risk, software_changed * recheck_value)
    values += _WAITING_VALUE * rounds_waited**2

    # A rerun takes room from other tests, so it comes last, unless the test may well be flaky.
    changed_before = tests.changes_of_outcome[unconfirmed] > 1
    values[unconfirmed] = np.where(changed_before, _FIRST, _LAST)
    return values
