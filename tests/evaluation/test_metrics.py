import runpy

import numpy as np
import pytest
from helpers import SENSODAT, SHARED, needs_shared

import roadrank
from roadrank.evaluation import metrics
from roadrank.evaluation.procedure import Procedure, draw_samples, grid
from roadrank.roads.geometry import Roads


def test_a_worked_order():
    scores = metrics.of_order(np.array([True, False, True, False]), np.array([10.0, 20, 30, 40]))
    assert scores == pytest.approx(
        {"apfd": 0.625, "apfdc": 0.9, "auc": 0.75, "first_fault_s": 10, "last_fault_s": 60}
    )


def test_a_suite_without_failure_scores_as_the_organisers_do():
    assert metrics.of_order(np.zeros(3, bool), np.ones(3)) == {"apfd": 1.0, "apfdc": 1.0}


def test_a_worked_selection():
    circle = 50 * np.exp(1j * np.linspace(0, 4, 2000))
    statistics = metrics.curvature_statistics(Roads.of([np.array([0, 100 + 0j]), circle]))
    # The organisers' first chord comes from the road's end: a turn of pi on the straight, and of
    # 1.14 on the circle.
    assert statistics[:, 0] == pytest.approx([np.pi / 2 / 100, 0.02 + 1.14 / 2 / 200], abs=3e-4)
    scores = metrics.of_selection(
        np.array([False, True]), np.array([10.0, 20]), np.array([[0, 0], [0.03, 0.04]])
    )
    assert scores == pytest.approx(
        {"seconds_per_fault": 30, "faults_per_test": 0.5, "diversity": 0.025}
    )


@needs_shared
def test_diversity_is_what_the_organisers_evaluator_gives():
    tests = roadrank.read(SENSODAT[0])
    scores = metrics.of_selection(
        tests.failed, tests.duration_s, metrics.curvature_statistics(tests.roads)
    )
    assert scores["diversity"] == pytest.approx(0.03732214464757, abs=1e-12)


@needs_shared
def test_the_metrics_equal_the_outside_probes():
    probe = runpy.run_path(SHARED / "check" / "probe.py")["metrics"]
    rng = np.random.default_rng(0)
    for size in range(2, 200):
        failed = rng.permutation(np.arange(size) < rng.integers(1, size))
        duration_s = rng.uniform(3, 150, size)
        expected = {
            key: value for key, value in probe(failed, duration_s).items() if key != "apfd_ceiling"
        }
        assert metrics.of_order(failed, duration_s) == pytest.approx(expected, rel=1e-12, abs=1e-12)


def test_the_full_grid_has_the_reports_41600_treatments():
    assert sum(subjects - 1 for subjects, _ in grid(1000, Procedure(full_grid=True))) == 41_600


def test_initialize_never_shares_a_road_with_the_suites(results):
    twice = results.take(np.arange(100).repeat(2))
    for sample in draw_samples(twice, Procedure()).values():
        assert not set(twice.ids[sample.history]) & set(twice.ids[np.concatenate(sample.suites)])
