"""Margins and trajectories: read, stored and recorded."""

import numpy as np
import pytest
from helpers import SHARED, needs_shared, write_json

import roadrank
from roadrank.results import trajectories

ROAD = [[x, 10.0] for x in range(0, 101, 2)]
# The car starts in the middle of its lane, drifts a metre left every 50 m, and stops after 80 m.
PATH = [(x, 8 + x / 50) for x in range(0, 81, 4)]


def cps_test(states):
    return {
        "interpolated_points": ROAD,
        "test_outcome": "FAIL",
        "is_valid": True,
        "execution_data": states,
    }


def test_a_cps_tests_path_and_margin_survive_import_and_recording(cli):
    states = [[x / 10, [x, y, 0], *[0] * 9, 36.0, 0, 0, 0, 2 - x / 40] for x, y in PATH]
    write_json("test.json", cps_test(states))
    cli("data", "import", "test.json", "--out", "set.parquet")
    cli("results", "add", "test.json")
    for source in ("test.json", "set.parquet", "results:/roadrank"):
        (run,) = roadrank.read(source).records()
        driven = trajectories.along(run.road, run.trajectory, np.array([10.0, 50, 90]))
        np.testing.assert_allclose(driven, [[0.2, 10], [1, 10], [np.nan, np.nan]], atol=0.02)
        assert run.min_oob_distance_m == 0


@pytest.mark.parametrize(
    "states", [[[8.0]], [[8.0, "nowhere"]], [{"timer": 8}], [[8.0, [None, None]]]], ids=str
)
def test_states_of_another_form_cost_a_result_nothing(states):
    (run,) = roadrank.read(write_json("test.json", cps_test(states))).records()
    assert (run.outcome, run.duration_s, run.trajectory) == (1, 8, b"")


@pytest.mark.parametrize("margin", [-0.8, "-0,8", "\N{MINUS SIGN}0.8"])
def test_a_margin_as_people_type_it(margin):
    assert (
        roadrank.read(
            write_json("test.json", cps_test([]) | {"min_oob_distance": margin})
        ).min_oob_distance_m
        == -0.8
    )


@needs_shared
@pytest.mark.slow
def test_real_failing_runs_stray_further():
    for name in ("scissor-sample", "frenetic-logs.json.gz"):
        runs = roadrank.read(SHARED / "data" / name).results()
        offsets = (
            trajectories.along(run.road, run.trajectory, np.arange(400.0))[:, 0]
            for run in runs.records()
        )
        strayed_m = np.array([np.nanmax(np.abs(offset_m)) for offset_m in offsets])
        assert np.median(strayed_m[runs.failed]) > 1.3 * np.median(strayed_m[~runs.failed])
