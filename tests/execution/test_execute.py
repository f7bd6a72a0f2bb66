import json
import os
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    COMMAND,
    ODD_FILES,
    competition_tests,
    is_running,
    process,
    wait_until,
    write_json,
)
from junitparser import JUnitXml

import roadrank
from roadrank.results import recorded
from roadrank.results.files import read_tests

# Fails the ids in ./failing, and notes each call.
SHELL = (
    'printf "%s\\n" "$1" >> ran; if grep -qxF -- "$1" failing; then echo FAIL; else echo PASS; fi'
)
HOSTILE = ["$(touch hacked); `x` {path}", "<b>&\"'", "\x1b[31m|*x*"]


def runner(script=SHELL, *arguments):
    if sys.platform == "win32":
        pytest.skip("it needs a POSIX shell")
    return ["--command", shlex.join(["sh", "-c", script, "runner", *(arguments or ["{id}"])])]


def python(code, *arguments):
    return [
        "--command",
        shlex.join([sys.executable, "-c", f"import json, os, sys\n{code}", *arguments]),
    ]


@pytest.fixture
def suite(results):
    Path("failing").touch()
    tests = replace(results.take(np.arange(12)), ids=np.array([f"t{n}" for n in range(12)], object))
    return write_json("suite.json", competition_tests(tests))


def test_two_nights_tell_new_fixed_and_still_failing_tests_apart(cli, suite):
    before = Path(suite).read_bytes()
    Path("failing").write_text("t1\nt2\n")
    first = cli("execute", suite, *runner(), "--software", "v1", "--json", code=1).json
    assert (first["runs"], sorted(first["new_failures"]), first["not_run"]) == (
        12,
        ["t1", "t2"],
        [],
    )
    Path("failing").write_text("t2\nt3\n")
    out = cli(
        "execute",
        suite,
        *runner(),
        "--software",
        "v2",
        "--junit",
        "out/junit.xml",
        "--markdown",
        "out/a.md",
        code=1,
    ).out
    assert (
        "t3 (a regression: it passed before)" in out
        and "Estimate:" in out
        and out.startswith("13 runs of v2")
    )
    assert "## Fixed\n\n- t1\n\n## Still failing\n\n- t2" in Path("out/a.md").read_text()
    (junit,) = JUnitXml.fromfile("out/junit.xml")
    assert (junit.tests, junit.failures) == (12, 2) and {
        c.name for c in junit if not c.is_passed
    } == {"t2", "t3"}

    runs = recorded.read("roadrank")
    assert runs.software.tolist() == ["v1"] * 12 + ["v2"] * 13
    assert runs.source[0] == str(Path(suite).resolve())
    assert np.abs(runs.run_at - time.time()).max() < 120
    assert all(0 < prediction.risk <= 1 for prediction in recorded.predictions("roadrank"))
    assert Path(suite).read_bytes() == before
    Path("failing").write_text("")
    assert cli("execute", suite, *runner(), "--software", "v3", "--max-tests", 2, "--json").json[
        "fixed"
    ]


def test_ids_stay_text_in_the_command_and_in_every_report(cli, results):
    write_json(
        "suite.json",
        competition_tests(replace(results.take(np.arange(3)), ids=np.array(HOSTILE, object))),
    )
    command = python(
        "open('ran', 'a').write(json.dumps(sys.argv[1]) + '\\n'); print('FAIL')", "--id={id}"
    )
    ended = cli("execute", "suite.json", *command, "--junit", "a.xml", "--markdown", "a.md", code=1)
    assert set(map(json.loads, Path("ran").read_text().splitlines())) == {
        f"--id={i}" for i in HOSTILE
    }
    assert not Path("hacked").exists() and "\x1b" not in ended.out + ended.err
    assert HOSTILE[1] in {case.name for suite in JUnitXml.fromfile("a.xml") for case in suite}
    assert not set("<`*") & set(Path("a.md").read_text())


def test_the_runner_gets_a_folder_with_the_bare_test_and_may_write_its_outcome_there(cli, suite):
    code = (
        "path, folder = sys.argv[1:]; test = json.load(open(path))\n"
        "assert os.listdir(folder) == ['test.json']\n"
        "assert sorted(test) == ['road_points', 'test_id']\n"
        "json.dump(test | {'test_outcome': 'FAIL', 'test_duration': 61.5}, open(path, 'w'))\n"
        "print('PASS'); sys.exit(7)"
    )
    cli("execute", suite, *python(code, "{path}", "{folder}"), "--max-tests", 2, code=1)
    stored = roadrank.read("results:/roadrank")
    assert stored.failed.all() and stored.duration_s.tolist() == [61.5, 61.5]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo PASS; echo done", "last line was 'done'"),
        ("echo no licence >&2; exit 1", "exit code 1; no licence"),
        ("sleep 60", "within the --timeout of 0.2 s"),
        ('echo \'{"test_outcome": "ERROR"}\' > $1; echo PASS', "reported an error"),
        ("echo '{' > $1; echo PASS", "cannot be read"),
    ],
)
def test_anything_else_is_an_error_and_five_in_a_row_stop_the_run(cli, suite, script, cause):
    ended = cli("execute", suite, *runner(script, "{path}"), "--timeout", 0.2, "--json", code=2)
    assert len(ended.json["errors"]) == 5 and cause in ended.err.splitlines()[-1]
    assert not recorded.read("roadrank")
    tried = cli("execute", suite, *runner(), "--json").json
    assert len(tried["passed"]) == 12


@pytest.mark.slow
def test_a_hung_runner_is_stopped_on_any_system(cli, suite):
    command = python(
        "import time; time.sleep(600) if os.path.exists('ran') else open('ran', 'w'); print('PASS')"
    )
    options = ["--timeout", "3s", "--max-tests", 2, "--json"]
    report = cli("execute", suite, *command, *options, code=1).json
    assert [test["outcomes"] for test in report["tests"][:2]] == [["PASS"], ["ERROR"]]


def test_a_command_that_cannot_start_or_a_report_over_the_suite_is_refused(cli, suite):
    assert (
        "no program that can be run"
        in cli("execute", suite, "--command", "nowhere {id}", code=2).err
    )
    assert "part of the suite" in cli("execute", suite, *runner(), "--junit", suite, code=2).err


def test_an_invalid_test_is_not_run(cli):
    Path("failing").touch()
    assert cli("execute", ODD_FILES / "invalid-first", *runner(), "--json").json["not_run"] == ["2"]


@pytest.mark.slow
def test_the_budget_is_the_real_clock_and_jobs_run_side_by_side(cli, suite):
    # Each of the first three runs waits until all three have begun, and the next three never end.
    script = "if [ -e job$1 ]; then echo $$ >> hung; sleep 600; fi; touch job$1; "
    script += "until [ -e job1 -a -e job2 -a -e job3 ]; do sleep 0.01; done; echo PASS"
    report = cli(
        "execute", suite, *runner(script, "{job}"), "--jobs", 3, "--budget", "4s", "--json"
    ).json
    assert (len(report["passed"]), len(report["not_run"]), report["errors"]) == (3, 9, [])
    assert sum("still running at the end" in test["detail"] for test in report["tests"]) == 3
    assert not any(is_running(int(pid)) for pid in Path("hung").read_text().split())


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_stop_loses_only_the_run_in_flight(suite, stop):
    Path("junit.xml").write_text("the last night's")
    script = "echo >> ran; if [ $(wc -l < ran) -gt 4 ]; "
    script += "then sleep 600 & echo $! > simulator; wait; fi; echo PASS"

    # A background job may inherit these as ignored.
    def hear_signals():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with process(
        [*COMMAND, "execute", suite, *runner(script), "--junit", "junit.xml"],
        stdout=subprocess.PIPE,
        preexec_fn=hear_signals,
    ) as child:
        simulator = int(
            wait_until(lambda: Path("simulator").exists() and Path("simulator").read_text())
        )
        child.send_signal(stop := signal.Signals[stop])
        out = child.communicate(timeout=30)[0]
    assert len(recorded.read("roadrank")) == 4
    if stop == signal.SIGKILL:
        os.kill(simulator, stop)
        assert not Path("junit.xml").exists()
    else:
        assert child.returncode == 130 and out.startswith("4 runs") and not is_running(simulator)
        assert 'tests="12"' in Path("junit.xml").read_text()


def test_a_flaky_test_is_not_called_a_regression_night_after_night(cli, suite):
    alternating = "if [ $1 = t5 ] && rm flip 2> /dev/null; then echo FAIL; "
    alternating += "else [ $1 = t5 ] && touch flip; echo PASS; fi"
    nights = [
        cli(
            "execute", suite, *runner(alternating), "--software", f"v{n}", "--json", code=(0, 1)
        ).json
        for n in range(5)
    ]
    assert [night["flaky"] for night in nights] == [[], *[["t5"]] * 4] and not any(
        n["new_failures"] for n in nights
    )


def test_a_stored_data_set_takes_the_stated_version_unless_it_is_read_beside_new_files(cli, suite):
    cli("data", "simulate", "--tests", 5, "--out", "old.parquet")
    cli("results", "add", "old.parquet", "--software", "v1", "--at", "2027-01-01")
    assert {(run.software, run.run_at) for run in recorded.read("roadrank").records()} == {
        ("v1", 1798761600)
    }
    assert (
        cli(
            "results", "add", "old.parquet", "--software", "v1", "--at", "2027-01-01", "--json"
        ).json["added"]
        == 0
    )
    assert (
        read_tests(["old.parquet", suite], software="v2").software.tolist()
        == [""] * 5 + ["v2"] * 12
    )


def test_the_condition_is_recorded_reported_and_listed(cli, suite):
    fog = ["--set-up", "cps", "--max-speed", 60, "--param", "weather=fog", "--software", "v1"]
    out = cli("execute", suite, *runner(), *fog, "--branch", "lidar", "--max-tests", 2).out
    assert out.startswith("2 runs of v1 on lidar in ")
    assert "60 km/h, out-of-bounds tolerance 0.95, weather=fog" in out
    cli("results", "add", suite, *fog, "--branch", "main")
    cli("execute", suite, *runner(), "--software", "v1", "--max-tests", 1)
    cli("execute", suite, *runner(), "--set-up", "scissor", "--software", "v1", "--max-tests", 3)

    in_fog = {"risk_factor": 0.7, "max_speed_kmh": 60, "oob_tolerance": 0.95}
    in_fog["params"] = {"weather": "fog"}
    listed = cli("results", "list", "--json").json
    assert [(row["set_up"], row["software"], row["branch"], row["runs"]) for row in listed] == [
        (in_fog, "v1", "lidar", 2),
        (in_fog, "v1", "", 13),
        ({"risk_factor": 1.5, "max_speed_kmh": 50, "oob_tolerance": 0.3}, "v1", "", 3),
    ]
    assert cli("results", "list").out.count("weather=fog") == 2


def test_a_night_on_the_default_branch_keeps_its_set_up_after_a_branchs_other_one(scripted):
    usual = scripted.night("--set-up", "cps")["set_up"]
    scripted.night("--set-up", "scissor", "--branch", "slow")
    assert scripted.night()["set_up"] == usual
