"""What `execute` chooses, through the Python interface."""

import runpy
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, competition_tests, write_json

import roadrank
from roadrank import UserError
from roadrank.results import recorded
from roadrank.results.testset import TestSet


def night(suite, failing, software="v1", **limits):
    """The rows that it ran."""
    execution, row_of, ran = (
        roadrank.create_execution(suite, software, **limits),
        {i: r for r, i in enumerate(suite.ids)},
        [],
    )
    while test := execution.ask():
        ran.append(row_of[test.id])
        execution.tell(test, failing[ran[-1]], suite.duration_s[ran[-1]])
    return np.array(ran)


def variations(run, count, spread, rng):
    """Roads that bend a little more or less than this one."""
    chords = np.diff(run.road)
    turned = np.unwrap(np.angle(chords / chords[0]))
    roads = [
        np.append(0, (chords * np.exp(1j * turned * rng.uniform(-spread, spread))).cumsum())
        for _ in range(count)
    ]
    return [run._replace(id=f"like-{n}", road=road) for n, road in enumerate(roads)]


def test_it_adapts_to_a_new_driver_within_the_night(results):
    suite = results.take(np.arange(600))
    fixed_order = roadrank.load().with_objective("apfd").rank(suite).rows[:150]
    assert (
        suite.failed[night(suite, suite.failed, max_tests=150)].sum()
        > 1.1 * suite.failed[fixed_order].sum()
    )


def test_no_test_is_left_out_for_ever_and_known_failures_do_not_fill_the_night(results):
    suite = results.take(np.arange(100))
    nights = [night(suite, suite.failed, f"v{n // 3}", max_tests=25) for n in range(20)]
    assert (
        len(set(np.concatenate(nights[:3]))) == 75 and len(set(np.concatenate(nights[:10]))) == 100
    )
    assert len(set(np.concatenate(nights[5:]))) > 95


def test_a_regression_is_followed_to_the_roads_like_it(results):
    rng, others = np.random.default_rng(0), results.take(np.arange(300))
    suite = TestSet.of(others.records() + variations(results.records()[301], 12, 0.15, rng))
    night(suite, np.zeros(312, bool))
    ran = night(suite, np.arange(312) >= 300, "v2")
    places = np.flatnonzero(ran[np.sort(np.unique(ran, return_index=True)[1])] >= 300)
    assert places[8] - places[0] < 30


def test_near_copies_of_a_failure_wait_behind_different_roads(results):
    others = results.take(np.arange(40))
    riskiest = others.records()[roadrank.load().rank(others).rows[0]]
    suite = TestSet.of(others.records() + variations(riskiest, 20, 0.003, np.random.default_rng(0)))
    failing = np.append(others.failed | (others.ids == riskiest.id), np.ones(20, bool))
    assert (night(suite, failing, max_tests=12) >= 40).sum() <= 1


def test_a_renamed_test_keeps_its_record_and_two_tests_of_one_road_do_not_share_one(results):
    suite = results.take(np.array([0, 1, 2, 2]))
    night(replace(suite, ids=np.array(["a", "b", "c", "d"], object)), [True, False, True, False])
    execution = roadrank.create_execution(
        replace(suite, ids=np.array(["A", "B", "c", "d"], object)), "v2"
    )
    while test := execution.ask():
        execution.tell(test, False)
    assert sorted(execution.report().ids("fixed")) == ["A", "c"]


def test_tell_refuses_what_would_be_a_wrong_record(results):
    execution = roadrank.create_execution(results.take(np.arange(3)))
    test = execution.ask()
    with pytest.raises(UserError, match="True, False or None"):
        execution.tell(test, "PASS")
    execution.tell(test, False)
    with pytest.raises(UserError, match="told already"):
        execution.tell(test, True)
    assert len(recorded.results("roadrank")) == 1


def test_the_cps_generator_example(results, monkeypatch):
    """Beside a stand-in for the competition's pipeline, with its limits and its answers."""
    outcomes = iter(["FAIL", "ERROR", "PASS", "INVALID"])

    def create_road_test(points):
        assert (
            type(points) is list
            and 1 < len(points) <= 500
            and all(len(point) == 2 for point in points)
        )

    dense = results.take(np.arange(4)).records()
    dense = [
        run._replace(road=np.interp(np.linspace(0, 196, 999), np.arange(197), run.road))
        for run in dense
    ]
    monkeypatch.setenv("SUITE", write_json("suite.json", competition_tests(TestSet.of(dense))))
    factory = SimpleNamespace(RoadTestFactory=SimpleNamespace(create_road_test=create_road_test))
    monkeypatch.setitem(sys.modules, "code_pipeline.tests_generation", factory)
    executor = SimpleNamespace(
        is_over=lambda: False, execute_test=lambda _: (next(outcomes), "why", [])
    )
    runpy.run_path(str(ROOT / "examples" / "cps_generator.py"))["SuiteGenerator"](
        executor, 200
    ).start()
    assert [run.outcome for run in recorded.attempts("roadrank")[0]] == [1, -1, 0, -1]
