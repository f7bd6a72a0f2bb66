"""What `execute` chooses, through the Python interface. One test for each part of the rule."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roadrank
from roadrank.execution.states import TestStates
from roadrank.results import recorded
from roadrank.results.result import FAILED, NO_RESULT, PASSED

TESTS = 100
ROWS = np.arange(TESTS)
NONE = np.zeros(TESTS, bool)


@pytest.fixture
def suite(results):
    return results.take(ROWS)


def record(suite, failing, software, margin_m=None):
    """A full run in the suite's order."""
    if margin_m is None:
        margin_m = np.full(len(suite), np.nan)
    runs = [
        run.without_result()._replace(
            outcome=FAILED if failing[row] else PASSED,
            software=software,
            min_oob_distance_m=margin_m[row],
            run_at=0,
        )
        for row, run in enumerate(suite.records())
    ]
    recorded.add("roadrank", runs)


def night(suite, failing, software, room=None, broken=()):
    """The rows that it ran."""
    execution = roadrank.create_execution(suite, software, max_tests=room)
    ran = []
    while test := execution.ask():
        ran.append(test.row)
        failed = None if test.row in broken else failing[test.row]
        execution.tell(test, failed, suite.duration_s[test.row])
    return np.array(ran)


@pytest.mark.slow
def test_it_adapts_to_a_new_driver_within_the_night(results):
    suite = results.take(np.arange(600))
    fixed_order = roadrank.load().with_objective("apfd").rank(suite).rows[:150]
    found = suite.failed[night(suite, suite.failed, "v1", 150)].sum()
    assert found > 1.1 * suite.failed[fixed_order].sum()


@pytest.mark.parametrize("versions", [("v1", "v2", "v3"), ("", "", "")])
def test_the_last_regressions_come_first_of_all(suite, versions):
    always_failing = ROWS < 30
    regressed = ROWS >= 85
    record(suite.take(ROWS[:95]), always_failing, versions[0])
    record(suite.take(ROWS[:95]), always_failing | regressed, versions[1])
    assert sorted(night(suite, always_failing, versions[2], 10)) == list(range(85, 95))


def test_a_regression_that_stays_gives_way_but_comes_before_tests_that_always_failed(suite):
    always_failing = ROWS < 20
    regressed = ROWS >= 90
    record(suite, always_failing, "v1")
    record(suite, always_failing | regressed, "v2")
    record(suite, always_failing | regressed, "v3")
    ran = night(suite, always_failing, "v4", 30)
    assert not regressed[ran[0]]
    assert regressed[ran].sum() == 10


def test_new_tests_run_as_soon_as_the_search_for_regressions_finds_none(suite):
    record(suite.take(ROWS[:50]), NONE, "v1")
    assert (night(suite, NONE, "v2", 20) >= 50).tolist() == [False] + [True] * 19


def test_new_tests_do_not_hold_up_a_search_that_finds_regressions(suite):
    record(suite.take(ROWS[:50]), NONE, "v1")
    assert (night(suite, ~NONE, "v2", 20) < 50).sum() == 18


def test_releases_that_change_nothing_do_not_repeat_the_same_tests(suite):
    record(suite, NONE, "v0")
    ran = [night(suite, NONE, f"v{number}", 25) for number in range(1, 6)]
    assert len(set(np.concatenate(ran))) == TESTS


def test_without_margins_the_riskiest_passing_tests_come_first(suite):
    record(suite, suite.failed, "v1")
    history = roadrank.read("results:/roadrank")
    order = roadrank.load().with_objective("apfd").with_history(history).rank(suite).rows
    riskiest = order[~suite.failed[order]][:8]
    assert night(suite, ~NONE, "v2", 8).tolist() == riskiest.tolist()


def test_recorded_margins_show_what_risk_does_not(suite):
    margin_m = np.random.default_rng(0).permutation(TESTS) / TESTS
    record(suite, NONE, "v1", margin_m)
    regressed = margin_m < 0.2
    assert regressed[night(suite, regressed, "v2", 20)].sum() >= 10  # by chance, 4


def test_tests_that_always_failed_get_a_small_share(suite):
    always_failing = ROWS < 50
    record(suite, always_failing, "v1")
    ran = night(suite, always_failing, "v2", 40)
    assert 0.1 <= always_failing[ran].mean() <= 0.35


def test_they_get_more_while_they_turn_out_fixed(suite):
    always_failing = ROWS < 50
    record(suite, always_failing, "v1")
    assert always_failing[night(suite, NONE, "v2", 40)].mean() > 0.7


def test_but_only_after_the_nearest_fifth_of_the_passing_tests(suite):
    always_failing = ROWS < 50
    record(suite, always_failing, "v1")
    ran = night(suite, NONE, "v2", 12)
    assert np.flatnonzero(always_failing[ran]).tolist() == [9, 11]  # a tenth run, then its group's


def test_and_not_while_regressions_turn_up(suite):
    always_failing = ROWS < 50
    record(suite, always_failing, "v1")
    assert always_failing[night(suite, ~always_failing, "v2", 40)].mean() == 0.1


def test_no_test_waits_for_ever_though_there_are_always_regressions_to_find(suite):
    suite = suite.take(ROWS[:20])
    always_failing = ROWS == 0  # it ran first, so it has waited longest
    record(suite, always_failing, "v1")
    nights = [night(suite, ~NONE, "v2", 2) for _ in range(5)]
    assert np.concatenate(nights).tolist().index(0) == 9


def test_under_one_version_no_test_repeats_until_all_have_run(suite):
    record(suite, suite.failed, "v1")
    ran = [night(suite, suite.failed, "v2", 50) for _ in range(2)]
    assert sorted(np.concatenate(ran)) == ROWS.tolist()


def test_tests_that_always_end_in_an_error_do_not_crowd_out_the_others(suite):
    suite = suite.take(ROWS[:40])
    broken = ROWS[:20]
    for _ in range(2):
        night(suite, NONE, "v1", broken=broken)
    ran = night(suite, NONE, "v2", 20, broken)
    assert 1 <= np.isin(ran, broken).sum() <= 2


def test_a_regression_is_confirmed_if_there_is_room_and_never_at_another_tests_cost(suite):
    suite = suite.take(ROWS[:10])
    for software, failing in {"v1": ROWS == 3, "v2": NONE}.items():  # fixed, which is not flaky
        record(suite, failing, software)
    ran = night(suite, ROWS == 3, "v3")
    assert sorted(ran[:10]) == list(range(10))
    assert ran[10:].tolist() == [3]


def test_a_failure_of_a_test_that_has_been_flaky_is_confirmed_at_once(suite):
    suite = suite.take(ROWS[:10])
    record(suite, ROWS == 3, "v1")
    record(suite, NONE, "v1")
    ran = night(suite, ROWS == 3, "v2").tolist()
    assert ran[ran.index(3) + 1] == 3
    assert len(ran) == 11
    assert ran[-1] != 3


RUN = st.tuples(st.integers(0, 2), st.sampled_from([PASSED, FAILED, NO_RESULT]))


@given(st.lists(RUN), st.lists(RUN))
def test_a_new_versions_runs_give_the_same_states_from_the_record_as_one_by_one(old, new):
    def states_of(runs):
        test, outcome = np.array(runs, int).reshape(-1, 2).T
        age = (np.arange(len(runs)) < len(old)).astype(int)
        return TestStates.from_runs(3, test, outcome, age, versions_named=True)

    one_by_one = states_of(old)
    for test, outcome in new:
        one_by_one.add_run(test, outcome)
    np.testing.assert_equal(vars(one_by_one), vars(states_of(old + new)))
