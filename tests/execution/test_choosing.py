"""What `execute` chooses, through the Python interface."""

import numpy as np
import pytest

import roadrank


def night(suite, failing, software="v1", **limits):
    """The rows that it ran."""
    execution = roadrank.create_execution(suite, software, **limits)
    ran = []
    while test := execution.ask():
        ran.append(test.row)
        execution.tell(test, failing[test.row], suite.duration_s[test.row])
    return np.array(ran)


@pytest.mark.slow
def test_it_adapts_to_a_new_driver_within_the_night(results):
    suite = results.take(np.arange(600))
    fixed_order = roadrank.load().with_objective("apfd").rank(suite).rows[:150]
    assert (
        suite.failed[night(suite, suite.failed, max_tests=150)].sum()
        > 1.1 * suite.failed[fixed_order].sum()
    )


@pytest.mark.slow
def test_no_test_is_left_out_for_ever_and_known_failures_do_not_fill_the_night(results):
    suite = results.take(np.arange(100))
    nights = [night(suite, suite.failed, f"v{n // 3}", max_tests=25) for n in range(20)]
    assert (
        len(set(np.concatenate(nights[:3]))) == 75 and len(set(np.concatenate(nights[:10]))) == 100
    )
    assert len(set(np.concatenate(nights[5:]))) > 95


def test_a_regression_is_confirmed_if_there_is_room_and_never_at_another_tests_cost(results):
    suite = results.take(np.arange(10))
    night(suite, np.zeros(10, bool))
    ran = night(suite, np.arange(10) == 3, "v2")
    assert sorted(ran[:10]) == list(range(10))
    assert ran[10:].tolist() == [3]


def test_a_failure_of_a_test_that_has_changed_before_is_confirmed_at_once(results):
    suite = results.take(np.arange(10))
    night(suite, np.arange(10) == 3)
    night(suite, np.zeros(10, bool), "v2")
    ran = night(suite, np.arange(10) == 3, "v3").tolist()
    assert ran[ran.index(3) + 1] == 3
    assert ran[-1] != 3
