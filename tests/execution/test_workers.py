"""Several executions under one condition divide the suite."""

import json
import os
import secrets
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, posix_only, process, wait_until
from junitparser import JUnitXml

import roadrank
from roadrank.results import claims, recorded
from roadrank.results.location import URI_VARIABLE


@pytest.fixture(params=["sqlite", "postgresql"])
def record(request, monkeypatch):
    if request.param == "postgresql":
        new_database = request.getfixturevalue("new_database")
        monkeypatch.setenv(URI_VARIABLE, new_database(f"workers_{secrets.token_hex(4)}"))


def run_all(execution):
    ids = []
    while test := execution.ask():
        ids.append(test.id)
        execution.tell(test, False)
    return ids


@pytest.mark.slow
def test_racing_processes_run_each_test_once(scripted, record):
    scripted.write_suite(60)
    scripted.plan({"*": ["wait for go", "PASS"]})
    with ExitStack() as stack:
        command = [*COMMAND, *scripted.arguments(), "--junit"]
        workers = [
            stack.enter_context(process([*command, f"{number}.xml"], stdout=subprocess.PIPE))
            for number in range(3)
        ]
        wait_until(lambda: len(scripted.lines("starts")) == 3, seconds=120)
        Path("go").touch()
        reports = [json.loads(worker.communicate(timeout=120)[0]) for worker in workers]

    assert [worker.returncode for worker in workers] == [0, 0, 0]
    assert sorted(recorded.read("roadrank").ids) == sorted(scripted.ids)
    for number, report in enumerate(reports):
        assert report["passed"]
        assert sorted(report["passed"] + report["run_by_other_workers"]) == sorted(scripted.ids)
        (junit,) = JUnitXml.fromfile(f"{number}.xml")
        assert [case.name for case in junit] == report["passed"]


@posix_only
@pytest.mark.slow
def test_a_killed_workers_test_is_waited_for_and_taken_over(scripted, record, monkeypatch):
    monkeypatch.setattr(claims, "GRACE_S", 6)
    scripted.plan({"*": ["wait for go", "PASS"]})
    with process([*COMMAND, *scripted.arguments()]):
        (held,) = wait_until(lambda: scripted.lines("ran"), seconds=120)
    os.killpg(int(scripted.lines("starts")[0]), signal.SIGKILL)

    scripted.plan({})
    report = scripted.night()
    assert held in report["passed"]
    assert sorted(recorded.read("roadrank").ids) == sorted(scripted.ids)


def test_a_result_told_after_its_claim_was_released_still_finishes_the_test(results):
    suite = results.take(np.arange(3))
    other = roadrank.create_execution(suite)
    other.tell(other.ask(), False)
    late = roadrank.create_execution(suite)
    test = late.ask()
    late.report()
    late.tell(test, False)
    (last,) = run_all(other)
    assert last != test.id


def test_a_worker_that_finds_nothing_left_is_no_error(scripted, cli):
    other = roadrank.create_execution(scripted.tests)
    for _ in scripted.ids:
        other.tell(other.ask(), False)
    report = scripted.night()
    assert report["runs"] == 0
    assert report["run_by_other_workers"] == scripted.ids
    assert not scripted.lines("starts")
    as_text = [word for word in scripted.arguments() if word != "--json"]
    assert "Other workers      12" in cli(*as_text).out


def test_ask_never_waits_and_other_conditions_and_suites_are_apart(results):
    suite = results.take(np.arange(5))
    holder = roadrank.create_execution(suite, "v1")
    held = holder.ask()
    assert sorted(run_all(roadrank.create_execution(suite, "v1"))) == sorted(
        {*suite.ids} - {held.id}
    )
    assert len(run_all(roadrank.create_execution(suite, "v2"))) == 5
    other_roads = replace(results.take(np.arange(5, 10)), ids=suite.ids)
    assert len(run_all(roadrank.create_execution(other_roads, "v1"))) == 5
    holder.tell(held, False)
    assert holder.ask() is None


@pytest.mark.parametrize("ending", ["out of room", "reported", "dropped"])
def test_two_executions_in_turn_are_two_nights(results, ending):
    suite = results.take(np.arange(5))
    first = roadrank.create_execution(suite, "v1", max_tests=1 if ending == "out of room" else 5)
    first.tell(first.ask(), False)
    second = roadrank.create_execution(suite, "v1")
    if ending == "reported":
        first.report()
    if ending == "dropped":
        del first
    assert len(run_all(second)) == 5
