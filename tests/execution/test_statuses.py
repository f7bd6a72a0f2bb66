"""Each test's status under several set-ups, versions and branches."""

import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roadrank
from roadrank.execution.states import TestStates
from roadrank.ranking.model import Model
from roadrank.results import recorded
from roadrank.results.conditions import CPS
from roadrank.results.result import FAILED, NO_RESULT, PASSED
from roadrank.results.testset import TestSet

FINDINGS = ("new_failures", "fixed", "still_failing", "flaky")


@pytest.fixture
def suite(results):
    return renamed(results.take(np.arange(4)), "abcd")


def renamed(suite, ids):
    return replace(suite, ids=np.array(list(ids), object))


def moved(suite, by_m):
    return TestSet.of([test._replace(road=test.road + by_m) for test in suite.records()])


def night(suite, failing, software="", **condition):
    """Runs the whole suite. Gives the statuses other than "passed", by id."""
    execution = roadrank.create_execution(suite, software, **condition)
    while test := execution.ask():
        execution.tell(test, test.id in failing)
    return {test.id: test.status for test in execution.report().tests if test.status in FINDINGS}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"max_speed_kmh": 120}, {"max_speed_kmh": 50}),
        ({"set_up": "cps"}, {"set_up": "cps", "params": {"weather": "fog"}}),
    ],
)
def test_two_set_ups_that_alternate_keep_their_own_statuses(suite, first, second):
    assert night(suite, "a", "v1", **first) == {"a": "new_failures"}
    assert night(suite, "b", "v1", **second) == {"b": "new_failures"}
    for _ in range(2):
        assert night(suite, "a", "v1", **first) == {"a": "still_failing"}
        assert night(suite, "b", "v1", **second) == {"b": "still_failing"}


def test_a_set_up_that_is_given_once_is_never_forgotten(suite):
    night(suite, "", risk_factor=0.7, max_speed_kmh=70, oob_tolerance=0.95)
    for _ in range(3):
        night(suite, "")
    assert recorded.read("roadrank").set_ups == [CPS]


def test_a_test_that_breaks_again_is_a_regression_again(suite):
    night(suite, "", "v1")
    assert night(suite, "a", "v2") == {"a": "new_failures"}
    assert night(suite, "", "v3") == {"a": "fixed"}
    assert night(suite, "a", "v4") == {"a": "new_failures"}
    assert night(suite, "a", "v4") == {"a": "still_failing"}


def test_a_rollback_fixes_what_the_bad_version_broke(suite):
    night(suite, "b", "v1")
    assert night(suite, "a", "v2") == {"a": "new_failures", "b": "fixed"}
    assert night(suite, "b", "v1") == {"a": "fixed", "b": "new_failures"}
    assert night(suite, "b", "v1") == {"b": "still_failing"}
    assert night(suite, "ab", "v3") == {"a": "new_failures", "b": "still_failing"}


def test_a_branch_is_compared_with_the_default_one_and_never_changes_its_statuses(suite):
    night(suite, "b", "v1")
    assert night(suite, "a", "v1", branch="lidar") == {"a": "new_failures", "b": "fixed"}
    assert night(suite, "b", "v1", branch="main") == {"b": "still_failing"}
    assert night(suite, "a", "v2", branch="lidar") == {"a": "still_failing"}
    assert night(suite, "a", "v2", branch="radar") == {"a": "new_failures", "b": "fixed"}
    assert night(suite, "ab", "v2") == {"a": "new_failures", "b": "still_failing"}


def test_a_night_with_a_wrong_clock_does_not_spoil_later_statuses(suite, monkeypatch):
    night(suite, "", "v1")
    next_year = time.time() + 365 * 86400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: next_year)
        night(suite, "a", "v2")
    assert night(suite, "b", "v3") == {"a": "fixed", "b": "new_failures"}
    assert night(suite, "b", "v3") == {"b": "still_failing"}


def test_both_outcomes_under_one_version_are_flaky_until_five_runs_agree(suite):
    night(suite, "a", "v1")
    for _ in range(4):
        assert night(suite, "", "v1") == {"a": "flaky"}
    assert night(suite, "", "v1") == {}


def test_without_versions_a_break_and_its_fix_are_not_flaky_but_a_third_change_is(suite):
    night(suite, "")
    assert night(suite, "a") == {"a": "new_failures"}
    assert night(suite, "") == {"a": "fixed"}
    assert night(suite, "a") == {"a": "flaky"}


def test_one_shape_at_two_places_under_two_ids_is_two_tests(suite):
    elsewhere = renamed(moved(suite, 40 + 25j), "ABCD")
    assert night(suite, "a", "v1") == {"a": "new_failures"}
    for _ in range(2):
        assert night(elsewhere, "", "v1") == {}
        assert night(suite, "a", "v1") == {"a": "still_failing"}


def test_a_test_that_is_renamed_or_saved_again_keeps_its_record(suite):
    night(suite, "a", "v1")
    rounded = TestSet.of([test._replace(road=test.road.round(2)) for test in suite.records()])
    assert night(renamed(rounded, "ABCD"), "A", "v1") == {"A": "still_failing"}
    assert night(moved(suite, 40 + 25j), "a", "v1") == {"a": "still_failing"}


def test_an_id_that_gets_another_road_is_a_new_test(suite, results):
    night(suite, "a", "v1")
    assert night(renamed(results.take(np.arange(4, 8)), "abcd"), "", "v1") == {}


def test_two_ids_on_one_road_have_their_own_records(results):
    twins = renamed(results.take(np.array([0, 0])), "ab")
    night(twins, "b", "v1")
    assert night(twins, "", "v2") == {"b": "fixed"}


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([PASSED, FAILED, NO_RESULT]))))
def test_states_are_the_same_whether_runs_come_at_once_or_one_by_one(runs):
    def states_of(runs):
        test, outcome = np.array(runs, int).reshape(-1, 2).T
        return TestStates.from_runs(3, test, outcome, np.zeros(len(runs), int), True)

    one_by_one = states_of([])
    for test, outcome in runs:
        one_by_one.add_run(test, outcome)
    np.testing.assert_equal(vars(one_by_one), vars(states_of(runs)))


def test_a_road_that_is_both_in_the_suite_and_on_record_is_scored_once(results, monkeypatch):
    suite = results.take(np.arange(20))
    recorded.add("roadrank", suite.records())
    scored = []
    score = Model.score

    def counting_score(model, roads, identify=False):
        scored.extend(road.tobytes() for road in roads)
        return score(model, roads, identify)

    monkeypatch.setattr(Model, "score", counting_score)
    roadrank.create_execution(suite)
    assert [scored.count(road.tobytes()) for road in suite.roads] == [1] * 20
