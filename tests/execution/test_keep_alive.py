import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, posix_only, process, wait_until

from roadrank.results import recorded


def test_each_job_starts_one_runner_which_ends_by_itself(scripted):
    scripted.plan({"t3": ["it did not PASS", "pass", "stderr PASS", "\x1b[1;31mFAIL\x1b[0m\r"]})
    report = scripted.night("--jobs", 2, code=1)
    assert report["new_failures"] == ["t3"]
    assert sorted(scripted.lines("ran")) == sorted(scripted.ids)
    assert len(scripted.lines("starts")) == 2
    assert sorted(scripted.lines("clean ends")) == sorted(scripted.lines("starts"))


def test_the_start_is_not_recorded_as_the_first_tests_duration(scripted):
    scripted.night()
    assert np.isnan(recorded.read("roadrank").duration_s).tolist() == [True] + [False] * 11


def test_an_error_leaves_the_runner_alive_and_a_crash_costs_one_test(scripted):
    first, _, crashing, *_ = scripted.order()
    scripted.plan({first: ["no such map", "ERROR"], crashing: ["crash"]})
    report = scripted.night(code=1)
    assert "no such map" in report["test"][first]["detail"]
    assert f"exit code 1; {crashing} crashed" in report["test"][crashing]["detail"]
    assert len(report["passed"]) == 10
    assert len(scripted.lines("ran")) == 12
    assert len(scripted.lines("starts")) == 2


def test_a_runner_that_dies_after_its_verdict_costs_no_test(scripted):
    scripted.write_suite(4)
    scripted.plan({"*": ["PASS", "crash"]})
    assert len(scripted.night()["passed"]) == 4
    assert len(scripted.lines("starts")) == 4


@pytest.mark.slow
def test_a_hung_runner_is_killed_with_its_simulator_and_started_again(scripted):
    hanging = scripted.order()[2]
    scripted.plan({hanging: ["loading the map", "hang"]})
    report = scripted.night("--timeout", "3s", code=1)
    assert report["errors"] == [hanging]
    assert (
        report["test"][hanging]["output"]
        == "loading the map\nit gave no verdict within the --timeout of 3 s, and was stopped"
    )
    assert len(report["passed"]) == 11
    scripted.assert_all_ended()


def test_a_path_with_accents_and_spaces_reaches_the_runner(scripted, monkeypatch):
    folder = Path("Jürgen Ødegård 道").resolve()
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert len(scripted.night()["passed"]) == 12
    assert not list(folder.iterdir())


def test_a_placeholder_for_one_test_is_refused(scripted, cli):
    ended = cli(*scripted.arguments(keep_alive=False), "--keep-alive", code=2)
    assert "reads each test's path from stdin" in ended.err


@posix_only
@pytest.mark.slow
def test_a_runner_ends_by_itself_once_execute_is_killed(scripted):
    scripted.plan({"*": ["wait for go", "PASS"]})
    with process([*COMMAND, *scripted.arguments()]):
        wait_until(lambda: scripted.lines("ran"))
    Path("go").touch()
    scripted.assert_all_ended()
