"""The highway-env runner, with the real simulator."""

import json
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("highway_env")

from roadrank.errors import UserError
from roadrank.execution.highway import run_test_file
from roadrank.execution.highway_car import Car, drive, result_of
from roadrank.results.readers import json_tests
from roadrank.results.result import FAILED, PASSED

RUNNER = [sys.executable, "-m", "roadrank.execution.highway"]


def bend(radius_m, degrees=180):
    """30 m straight on, and then to the left."""
    angle = np.radians(np.linspace(0, degrees, 60))
    return np.append(np.arange(-30, 0), radius_m * 1j * (1 - np.exp(1j * angle)))


def write_test(path, road):
    points = np.column_stack([road.real, road.imag]).tolist()
    path.write_text(json.dumps({"test_id": path.stem, "road_points": points}))
    return path


def test_a_sharp_bend_fails_where_it_is_and_a_gentle_one_passes():
    sharp = drive(bend(12), Car())
    gentle = drive(bend(60), Car())
    assert sharp.failed
    assert 30 < sharp.distance_m < 75
    assert not gentle.failed
    assert gentle.distance_m > 30 + np.pi * 60


@pytest.mark.parametrize(
    "worse", [Car(speed_kmh=64), Car(tyre_stiffness=10), Car(steering_delay_s=0.3)]
)
def test_speed_soft_tyres_and_delay_each_cost_margin(worse):
    road = bend(30, degrees=60)
    assert drive(road, worse).min_oob_distance_m < drive(road, Car()).min_oob_distance_m


def test_a_road_that_comes_back_beside_its_start_is_driven_to_its_end():
    run = drive(bend(40, degrees=350), Car(speed_kmh=40))
    assert not run.failed
    assert run.distance_m > 270


@pytest.mark.parametrize(("radius_m", "outcome"), [(12, FAILED), (60, PASSED)])
def test_the_written_file_reads_back_as_the_same_real_result(tmp_path, radius_m, outcome):
    road = bend(radius_m)
    path = write_test(tmp_path / "test.json", road)
    run_test_file(path, Car())
    written, has_verdict = json_tests.written_run(path.read_bytes())
    expected = result_of("test", road, Car())

    assert has_verdict
    assert written.outcome == expected.outcome == outcome
    assert not written.simulated
    assert np.array_equal(written.road, road)
    assert written.duration_s == pytest.approx(expected.duration_s, abs=0.001)
    assert written.min_oob_distance_m == pytest.approx(expected.min_oob_distance_m, abs=0.001)
    assert np.frombuffer(written.trajectory, "<f4") == pytest.approx(
        np.frombuffer(expected.trajectory, "<f4"), abs=0.001
    )


def test_a_car_that_cannot_be_simulated_is_refused():
    with pytest.raises(UserError, match="speed"):
        Car(speed_kmh=float("nan"))


@pytest.mark.slow
def test_one_process_answers_each_path_in_turn_and_survives_a_broken_test(tmp_path):
    answers = []
    roads = {"sharp": bend(12), "a point": np.zeros(1, complex), "gentle": bend(60)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(RUNNER, **pipes) as runner:
        for name, road in roads.items():
            print(write_test(tmp_path / f"{name}.json", road), file=runner.stdin, flush=True)
            lines = map(str.strip, runner.stdout)
            answers.append(next(line for line in lines if line in ("PASS", "FAIL", "ERROR")))
    assert answers == ["FAIL", "ERROR", "PASS"]
    assert runner.returncode == 0


@pytest.mark.slow
def test_with_a_path_it_drives_that_test_with_the_given_car(tmp_path):
    path = write_test(tmp_path / "test.json", bend(12))
    done = subprocess.run([*RUNNER, path, "--speed", "25"], capture_output=True, text=True)
    assert done.stdout == "PASS\n"
