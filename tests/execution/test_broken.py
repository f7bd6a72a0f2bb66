"""One broken test never costs a night its runs, and a broken simulator never uses up a suite."""

import os
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, posix_only, process, wait_until
from junitparser import JUnitXml

from roadrank.execution import pace
from roadrank.execution.answers import RunnerAnswer
from roadrank.execution.statuses import Attempt
from roadrank.results import recorded
from roadrank.results.result import NO_RESULT, PASSED
from roadrank.system.places import recorded_file


@pytest.mark.slow
def test_ten_broken_tests_never_stop_a_night_even_if_they_are_the_riskiest(scripted):
    scripted.write_suite(205)
    broken = scripted.order()[:10]
    scripted.plan({test_id: ["ERROR"] for test_id in broken})
    for version in ("v1", "v2", "v3"):
        report = scripted.night("--software", version, code=1)
        assert sorted(report["errors"]) == sorted(broken)
        assert len(report["passed"]) == 195
        assert len(report["new_errors"]) == (10 if version == "v1" else 0)
    assert report["runs"] == 205


def test_a_release_that_breaks_most_tests_is_not_taken_for_a_broken_simulator(scripted):
    sound = scripted.order()[0]
    scripted.plan({"*": ["ERROR"], sound: ["PASS"]})
    report = scripted.night(code=1)
    assert report["passed"] == [sound]
    assert len(report["errors"]) == 11


def test_a_simulator_that_breaks_stops_the_night_and_the_next_one_recovers(scripted):
    scripted.night()
    scripted.plan({"*": ["crash"]})
    report = scripted.night("--fail-on", "new", code=2)
    assert len(report["errors"]) == 5
    assert "the simulator of job 1 seems broken" in report["stderr"]
    scripted.plan({})
    assert len(scripted.night()["passed"]) == 12


def test_the_other_jobs_go_on_without_a_broken_one(scripted, cli):
    # Job 1 holds its first test until job 2 has had its five errors.
    code = (
        "import os, sys, time\n"
        "for count, line in enumerate(sys.stdin, 1):\n"
        "    if sys.argv[1] == '2':\n"
        "        open(f'errors{count}', 'w'); print('ERROR'); continue\n"
        "    while not os.path.exists('errors5'): time.sleep(0.01)\n"
        "    print('PASS')"
    )
    command = shlex.join([sys.executable, "-S", "-c", code, "{job}"])
    options = ["--command", command, "--keep-alive", "--jobs", 2, "--json"]
    ended = cli("execute", "suite.json", *options, code=2)
    assert "job 2 seems broken" in ended.err
    assert len(ended.json["passed"]) == 7


def test_a_runner_that_crashes_on_four_of_six_tests_is_a_finding(scripted):
    scripted.write_suite(6)
    scripted.plan({test_id: ["crash"] for test_id in scripted.order()[:4]})
    report = scripted.night(keep_alive=False, code=1)
    assert len(report["errors"]) == 4
    assert len(report["passed"]) == 2


def test_fail_on_new_lets_known_failures_and_errors_pass(scripted):
    plan = {"t1": ["FAIL"], "t2": ["ERROR"]}
    scripted.plan(plan)
    scripted.night("--fail-on", "new", "--software", "v1", code=1)
    scripted.night("--fail-on", "new", "--software", "v2", code=0)
    scripted.night("--software", "v3", code=1)
    scripted.plan(plan | {"t3": ["ERROR"]})
    assert scripted.night("--fail-on", "new", "--software", "v4", code=1)["new_errors"] == ["t3"]
    scripted.plan(plan | {"t4": ["FAIL"]})
    assert scripted.night("--fail-on", "new", "--software", "v5", code=1)["new_failures"] == ["t4"]


def test_the_limit_is_ten_times_the_expected_time_once_three_runs_have_shown_the_pace():
    cost = np.array([1.0, 2.0, 0.1])
    night = pace.Pace(budget_s=1000)

    def add(clock_s, answer):
        night.add(Attempt(0, answer.outcome, 1.0, clock_s, 0, ""), answer)

    add(70, RunnerAnswer(PASSED, included_start=True))
    add(500, RunnerAnswer(PASSED, was_stopped=True))
    add(0.1, RunnerAnswer(NO_RESULT))
    for _ in range(3):
        assert night.limit_s(cost, 1, includes_start=False) == 500
        add(8, RunnerAnswer(PASSED))
    assert night.limit_s(cost, 1, includes_start=False) == 160
    assert night.limit_s(cost, 2, includes_start=False) == 30
    assert night.limit_s(cost, 1, includes_start=True) == 860


@pytest.mark.slow
@pytest.mark.parametrize("keep_alive", [False, True])
def test_a_hung_test_is_stopped_and_named_without_a_timeout(scripted, monkeypatch, keep_alive):
    hanging = scripted.order()[5]
    monkeypatch.setattr(pace, "_SHORTEST_LIMIT_S", 3)
    scripted.plan({hanging: ["hang"]})
    report = scripted.night(keep_alive=keep_alive, code=1)
    assert report["errors"] == [hanging]
    assert f"ERROR {hanging}: it gave no verdict within" in report["stderr"]
    assert len(report["passed"]) == 11
    scripted.assert_all_ended()


@pytest.mark.slow
def test_a_first_test_that_hangs_costs_half_of_one_night_and_then_waits_for_the_pace(
    scripted, monkeypatch
):
    hanging = scripted.order()[0]
    monkeypatch.setattr(pace, "_SHORTEST_LIMIT_S", 3)
    scripted.plan({hanging: ["hang"]})
    report = scripted.night("--budget", "12s", code=1)
    assert report["errors"] == [hanging]
    assert report["passed"]
    assert scripted.night(code=1)["errors"] == [hanging]
    assert scripted.lines("ran").index(hanging) > 3


def test_a_timeout_whose_last_number_has_no_unit_is_refused(scripted, cli):
    assert "as in 1h30m" in cli(*scripted.arguments(), "--timeout", "1h30", code=2).err


def test_a_record_that_fails_leaves_a_red_report_and_no_runner(scripted):
    scripted.night("--junit", "junit.xml")
    with closing(sqlite3.connect(recorded_file("roadrank"))) as database:
        database.execute(
            "CREATE TRIGGER fills BEFORE INSERT ON runs WHEN (SELECT count(*) FROM runs) > 13 "
            "BEGIN SELECT RAISE(FAIL, 'database or disk is full'); END"
        )
    assert scripted.night("--junit", "junit.xml", code=2)["runs"] == 2
    (junit,) = JUnitXml.fromfile("junit.xml")
    assert junit.errors == 1
    assert "disk is full" in Path("junit.xml").read_text()
    scripted.assert_all_ended()


@posix_only
@pytest.mark.slow
def test_a_disk_that_takes_no_byte_leaves_no_green_report(scripted):
    scripted.night("--junit", "junit.xml", "--markdown", "report.md")
    command = [*COMMAND, *scripted.arguments(), "--junit", "junit.xml", "--markdown", "report.md"]
    no_room = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh"]
    ended = subprocess.run([*no_room, *command], capture_output=True, text=True)
    assert ended.returncode == 2, ended.stderr
    assert not Path("junit.xml").exists()
    assert not Path("report.md").exists()


@posix_only
@pytest.mark.slow
def test_closing_the_terminal_ends_the_runners_and_writes_the_report(scripted):
    scripted.plan({scripted.order()[3]: ["hang"]})
    terminal, our_end = os.openpty()
    # Opening it makes it the controlling terminal of the new session.
    on_terminal = ["sh", "-c", f'exec "$@" <>{os.ttyname(our_end)} >&0 2>&0', "sh"]
    with process([*on_terminal, *COMMAND, *scripted.arguments(), "--junit", "junit.xml"]) as child:
        wait_until(lambda: scripted.lines("simulators"))
        os.close(our_end)
        os.close(terminal)
        assert child.wait(60) != 0
    scripted.assert_all_ended()
    assert len(recorded.read("roadrank")) == 3
    assert 'skipped="9"' in Path("junit.xml").read_text()
