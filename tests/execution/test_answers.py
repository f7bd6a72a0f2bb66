"""What is kept of a run: its verdict, margins, trajectory and output."""

import shlex
import sys

import numpy as np
import pytest
from helpers import ODD_FILES
from junitparser import JUnitXml

import roadrank
from roadrank import UserError
from roadrank.results import recorded, trajectories

MORE = ODD_FILES / "more"


def run_odd_runner(cli, name, *options, code):
    command = shlex.join([sys.executable, str(MORE / name), "{path}"])
    cli("execute", MORE / "runner-suite.json", "--command", command, *options, code=code)
    (run,) = recorded.read("roadrank").records()
    return run


def stored_outputs():
    record = recorded.read_with_predictions("roadrank", errors=True)
    outputs = recorded.outputs("roadrank", record.number)
    return {test_id: outputs[n] for test_id, n in zip(record.runs.ids, record.number, strict=True)}


def test_a_margin_is_recorded(cli):
    run = run_odd_runner(cli, "runner-margin.py", code=0)
    assert (run.duration_s, run.min_oob_distance_m) == (20.5, 0.4)


def test_a_coloured_verdict_counts(cli):
    assert run_odd_runner(cli, "runner-colour.py", code=1).outcome == 1


@pytest.mark.slow
def test_a_verdict_written_before_a_hang_counts(cli):
    run = run_odd_runner(cli, "runner-hangs.py", "--timeout", "3s", code=1)
    assert (run.outcome, run.duration_s) == (1, 9.5)


@pytest.mark.slow
def test_a_verdict_printed_before_a_hang_counts_but_not_its_time(scripted):
    scripted.plan({"*": ["FAIL", "hang"]})
    report = scripted.night("--timeout", "3s", "--max-tests", 1, keep_alive=False, code=1)
    assert len(report["new_failures"]) == 1
    assert np.isnan(recorded.read("roadrank").duration_s).all()
    scripted.assert_all_ended()


@pytest.mark.parametrize("keep_alive", [False, True])
def test_a_written_trajectory_and_margins_go_with_a_printed_verdict(scripted, keep_alive):
    scripted.write_suite(1)
    (road,) = scripted.tests.roads
    states = [{"pos": [point.real, point.imag], "vel_kmh": 36} for point in road]
    written = {"execution_data": states, "min_oob_distance": 0.7, "max_oob_percentage": 0.1}
    scripted.plan({"*": [written, "PASS"]})
    scripted.night(keep_alive=keep_alive)
    (run,) = recorded.read("roadrank").records()
    assert (run.min_oob_distance_m, run.max_oob_share) == (0.7, 0.1)
    driven = trajectories.along(run.road, run.trajectory, np.array([30.0]))
    np.testing.assert_allclose(driven, [[0, 10]], atol=0.1)


@pytest.mark.parametrize("keep_alive", [False, True])
def test_the_end_of_the_output_is_kept_for_failures_and_errors_alone(scripted, keep_alive):
    scripted.write_suite(4)
    long_log = ["x" * 100_000, "\x1b[31mleft the lane\x1b[0m ]]> <&\x00", "FAIL"]
    scripted.plan(
        {
            "*": ["all is well", "stderr a warning", "PASS"],
            "t1": ["stderr " + "y" * 100_000 + " tyre burst", *long_log],
            "t2": ["loading", "crash"],
        }
    )
    scripted.night("--junit", "junit.xml", keep_alive=keep_alive, code=1)

    outputs = stored_outputs()
    assert outputs["t0"] == outputs["t3"] == ""
    assert len(outputs["t1"]) <= recorded.OUTPUT_CHARACTERS
    assert "left the lane ]]>" in outputs["t1"]
    assert outputs["t1"].endswith("tyre burst")
    assert outputs["t2"].startswith("loading\nt2 crashed the simulator\n")

    (junit,) = JUnitXml.fromfile("junit.xml")
    texts = {case.name: case.result[0].text for case in junit if case.result}
    assert "\nleft the lane ]]> <&\\x00\nFAIL\n" in texts["t1"]
    assert "\nloading\nt2 crashed the simulator\n" in texts["t2"]


def test_tell_takes_margins_a_trajectory_and_output(results):
    execution = roadrank.create_execution(results.take(np.arange(1)))
    test = execution.ask()
    states = [(x_m, y_m, 12.0) for x_m, y_m in test.road_points]
    driving = {"min_oob_distance_m": -0.2, "max_oob_share": 0.6, "trajectory": states}
    execution.tell(test, True, 30, output="left the lane", **driving)

    (run,) = recorded.read("roadrank").records()
    assert (run.min_oob_distance_m, run.max_oob_share) == (-0.2, 0.6)
    driven = trajectories.along(run.road, run.trajectory, np.array([30.0]))
    np.testing.assert_allclose(driven, [[0, 12]], atol=0.1)
    assert stored_outputs() == {test.id: "left the lane"}


def test_tell_refuses_what_would_be_a_wrong_record(results):
    execution = roadrank.create_execution(results.take(np.arange(3)))
    test = execution.ask()
    with pytest.raises(UserError, match="True, False or None"):
        execution.tell(test, "PASS")
    for name, value in [
        ("duration_s", -1),
        ("min_oob_distance_m", "near"),
        ("max_oob_share", 60),
        ("trajectory", [1, 2, 3]),
    ]:
        with pytest.raises(UserError, match=name):
            execution.tell(test, True, **{name: value})
    execution.tell(test, False)
    with pytest.raises(UserError, match="told already"):
        execution.tell(test, True)
    assert len(recorded.read("roadrank")) == 1


def test_a_runner_can_mark_its_result_as_simulated(scripted):
    scripted.plan({"*": [{"simulated": True}, "PASS"]})
    assert scripted.night("--max-tests", 1)["simulated"]
    assert recorded.read("roadrank").origin == "simulated"


def test_a_mistyped_status_is_refused_and_does_not_pass_for_no_failures(results):
    report = roadrank.create_execution(results.take(np.arange(1))).report()
    with pytest.raises(UserError, match="new_failures, fixed"):
        report.ids("new_failure")
