import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import HOSTILE, missing, page_in_browser, server, stored
from services import dask_cluster

import roadrank
from roadrank.evaluation.evaluator import evaluate
from roadrank.evaluation.procedure import Procedure
from roadrank.evaluation.tools import RequestedTools
from roadrank.results.conditions import CPS, SCISSOR, SENSODAT, UNKNOWN, Condition
from roadrank.results.testset import TestSet

TINY = "init=null model.width=4 model.dilations=[1] trainer.max_epochs=3 trainer.learning_rate=0.02"


def by_tool(report):
    return {tool["tool"]: tool for tool in report["tools"]}


def recorder():
    """A tool that keeps the first point of each road of the histories and suites that it gets."""
    calls = []

    def tool(suite, history):
        calls.append(
            ({tuple(road[0]) for road, _ in history}, [tuple(road[0]) for road in suite.values()])
        )
        return suite

    return tool, calls


def starts(tests):
    return {(run.road[0].real, run.road[0].imag) for run in tests.records()}


@pytest.mark.slow
def test_models_addresses_and_baselines_need_no_training_library_and_register_nothing(results):
    code = (
        "import sys; blocked = ['torch', 'sklearn', 'pandas', 'hydra', 'optuna', 'mlflow'];"
        "sys.modules.update(dict.fromkeys(blocked));"
        "from roadrank.cli.app import main; main()"
    )
    rules = [
        f"--baseline={name}" for name in ("random", "length", "shortest", "turning", "curvature")
    ]
    with server() as address:
        words = [
            "compare",
            stored(results.take(np.arange(300))),
            "--model",
            "shipped",
            "--url",
            address,
            *rules,
        ]
        out = subprocess.check_output(
            [sys.executable, "-c", code, *words, "--seeds", "3"], text=True
        )
    assert "A12" in out and "half of the failures show after" in out
    (folder,) = Path(".roadrank").glob("*/*")
    report = json.loads((folder / "summary.json").read_text())
    tools = by_tool(report)
    pairs = {(pair["first"], pair["second"]): pair for pair in report["pairs"]}
    assert len(pairs) == 21
    assert tools["length"]["apfd"] + tools["shortest"]["apfd"] == pytest.approx(1, abs=1e-3)
    assert tools["shipped"]["apfd"] == pytest.approx(
        tools[f"roadrank at {address}"]["apfd"], abs=0.01
    )
    lead = pairs["shipped", "random"]
    assert (
        0 < lead["low"] < lead["difference"] < lead["high"]
        and lead["p_value"] < 0.001
        and lead["a12"] > 0.9
    )
    assert report["data"] == roadrank.read("set.parquet").fingerprint
    assert report["command"][1:] == [*words, "--seeds", "3"]
    assert report["settings"]["seeds"] == 3 and report["versions"]["numpy"] == np.__version__
    rows = list(csv.DictReader((folder / "suites.csv").read_text().splitlines()))
    assert np.mean(
        [float(row["apfd"]) for row in rows if row["tool"] == "shipped"]
    ) == pytest.approx(tools["shipped"]["apfd"])


@pytest.mark.slow
def test_recipes_are_trained_for_each_seed_and_size_and_resume(cli, results):
    words = [
        "compare",
        stored(results.take(np.arange(300))),
        "--recipe",
        f"tiny: {TINY}",
        "--baseline",
        "boosting",
    ]
    words += ["--design", "test-split", "--seeds", 2, "--workers", 1, "--json"]
    first = cli(*words)
    seeds = by_tool(first.json)["tiny"]["by_seed"]
    assert (
        "Models to train: 2" in first.err
        and seeds[0] != seeds[1]
        and not Path(".roadrank/mlflow").exists()
    )
    more = cli(*words, "--train-size", "60,1000")
    assert (
        "with 2 of 4 models trained already" in more.err
        and by_tool(more.json)["tiny"]["by_seed"] == seeds
    )
    curve = [point for point in more.json["curves"] if point["tool"] == "boosting"]
    assert curve[0]["size"] == 60 < curve[1]["size"] and curve[0]["apfd"] != curve[1]["apfd"] > 0.5
    assert Path(more.json["folder"], "training-size.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_recipes_trained_on_a_dask_cluster_score_as_local_ones_do(results, tmp_path_factory):
    tests = results.take(np.arange(200))
    settings = {"recipes": [TINY], "seeds": 1, "folds": 2}
    with dask_cluster([tmp_path_factory.mktemp("elsewhere")]) as scheduler:
        remote = roadrank.compare(tests, scheduler=scheduler, **settings)
    assert len(list(Path(".roadrank/fits").glob("*.onnx"))) == 2
    shutil.rmtree(".roadrank/fits")
    local = roadrank.compare(tests, workers=1, **settings)
    assert remote.tools[0].figures["apfd"] == pytest.approx(local.tools[0].figures["apfd"])
    (pair,) = remote.pairs
    assert (pair.first, pair.second) == (TINY, "random order")
    assert pair.p_value < 0.05


@pytest.mark.parametrize(
    "design",
    [{"folds": 3}, {"design": "test-split"}, {"design": "campaigns"}, {"hold_out": ["*frenetic"]}],
)
def test_no_tool_learns_from_a_road_that_it_is_tested_on(results, design):
    twice = results.take(np.arange(150).repeat(2))
    tool, calls = recorder()
    roadrank.compare(twice, functions={"recorder": tool}, seeds=1, **design)
    assert all(history and not history & set(suite) for history, suite in calls)
    frenetic = starts(twice.where({"campaign": ["*frenetic"]}))
    tested = {road for _, suite in calls for road in suite}
    if "hold_out" in design:
        assert tested == frenetic
    elif design.get("design") == "campaigns":
        assert (
            all(len({road in frenetic for road in suite}) == 1 for _, suite in calls)
            and len(tested) == 150
        )


def test_learning_from_one_set_and_testing_on_another_leaves_out_the_roads_of_both(results):
    results = results.take(~results.families.has_relative)
    known = results.take(np.arange(100))
    tests = results.take(np.arange(80, 200))
    tool, calls = recorder()
    roadrank.compare(tests, train_on=known, functions={"recorder": tool}, seeds=1)
    assert calls[0][0] == starts(known)
    assert {*calls[0][1], *calls[1][1]} == starts(tests) - starts(known)
    # The suites differ, though one of them could have held all the tests.
    assert len({frozenset(suite) for _, suite in calls}) == 100


@pytest.mark.slow
def test_the_size_of_the_history_does_not_change_the_suites(cli, results):
    tool, calls = recorder()
    findings = roadrank.compare(
        results.take(np.arange(200)), functions={"same": tool}, history_sizes=[0, 30], seeds=1
    )
    assert [suite for history, suite in calls if not history] == [
        suite for past, suite in calls if len(past) == 30
    ]
    assert list(findings.curves["history"]["same"]) == [0, 30]
    data = stored(results.take(np.arange(60)))
    sizes = ([], ["--history-size", 0], ["--history-size", 25])
    drawn = [
        cli("evaluate", data, "--baseline", "length", *size, "--json").json["tools"][1:]
        for size in sizes
    ]
    assert drawn[0] == drawn[1] == drawn[2]


@pytest.mark.slow
def test_a_model_is_never_scored_on_what_it_learned(trained, results):
    Path("ours.onnx").write_bytes(trained)
    findings = roadrank.compare(results.take(np.arange(400)), models=["ours.onnx"], seeds=1)
    assert not roadrank.load("ours.onnx").model.seen.contains(findings.tested.signatures).any()
    assert "Left out" in findings.notes[0]


def test_a_function_of_the_users_is_a_tool_and_its_faults_are_counted(cli, results):
    Path("my_rules.py").write_text(
        "def kept(suite, history): return suite\ndef broken(suite, history): return 1 / 0\n"
    )
    rules = ["--baseline", "my_rules:kept", "--baseline", "my_rules.py:broken"]
    report = cli("compare", stored(results.take(np.arange(100))), *rules, "--json").json
    assert report["pairs"][0]["p_value"] == 1 and "ZeroDivisionError" in report["notes"][0]


@pytest.mark.slow
def test_names_stay_text_in_every_report_and_the_latex_compiles(simulated, tmp_path):
    names = [HOSTILE, r"a_b & 100% {c} #$^~ \input{nothing} | *é*", "[1] 道路"]
    functions = dict.fromkeys(
        names, lambda suite, _: sorted(suite, key=lambda test: np.ptp(suite[test]))
    )
    roadrank.compare(
        simulated.take(np.arange(100)),
        functions=functions,
        history_sizes=[0, 10],
        seeds=1,
        out="out",
    )
    dom = page_in_browser((tmp_path / "out" / "report.html").as_uri())
    assert (
        "&lt;img src=x" in dom
        and "<img" not in dom
        and "<script" not in dom
        and "are simulated" in dom
    )
    assert dom.index("half of the failures") < dom.index("<svg") < dom.index("<table")
    assert (
        f"\"'{HOSTILE[:8]}" in Path("out/pairs.csv").read_text()
        and "&#124;" in Path("out/report.md").read_text()
    )
    assert "&lt;img" in Path("out/failures-found.svg").read_text()
    if not shutil.which("pdflatex"):
        missing("LaTeX")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "main.tex"], cwd="out", check=True, stdin=subprocess.DEVNULL
    )


@pytest.mark.parametrize("command", ["compare", pytest.param("evaluate", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("outcome", "statement"), [(0, "All 60 tests pass"), (1, "All 60 tests fail")]
)
def test_results_of_one_outcome_get_a_statement_and_no_figure(
    cli, results, command, outcome, statement
):
    data = stored(replace(results.take(np.arange(60)), outcome=np.full(60, outcome, np.int8)))
    out = cli(command, data, "--model", "shipped", "--out", "out").out
    assert (
        statement in out and "APFD" not in out and "APFD" not in Path("out/report.html").read_text()
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "name at least one"),
        (["--baseline", "longest"], "a baseline is one of"),
        (["--baseline", "length", "--hold-out", "nope"], "there are simulated-ambiegen"),
        (["--baseline", "length", "--hold-out", "x", "--design", "test-split"], "give only one"),
        (["--baseline", "length", "--train-size", "ten"], "whole numbers"),
        (["--baseline", "length", "--train-on", "set.parquet"], "only 0 tests"),
        pytest.param(["--recipe", "data.path=other"], "its data", marks=pytest.mark.slow),
    ],
)
def test_mistakes_are_named(cli, results, words, cause):
    assert cause in cli("compare", stored(results.take(np.arange(60))), *words, code=2).err


def under(tests, set_up):
    return TestSet.of([run.under(Condition(set_up)) for run in tests.records()])


@pytest.fixture
def two_set_ups(results):
    """120 results of one set-up, and 80 on other roads of another."""
    return under(results.take(np.arange(120)), CPS), under(
        results.take(np.arange(120, 200)), SCISSOR
    )


def test_compare_keeps_suites_and_histories_to_one_set_up_and_says_so(two_set_ups):
    common, rare = two_set_ups
    tool, calls = recorder()
    findings = roadrank.compare(TestSet.join([rare, common]), functions={"f": tool}, seeds=1)
    assert {road for _, suite in calls for road in suite} == starts(common)
    assert {road for history, _ in calls for road in history} == starts(common)
    assert f"for {CPS}. Left out 80 results of other set-ups" in findings.notes[0]
    assert findings.to_json()["set_up"] == CPS.stated


def test_evaluate_keeps_suites_and_histories_to_one_set_up_and_says_so(two_set_ups):
    common, rare = two_set_ups
    tool, calls = recorder()
    requested = RequestedTools(functions={"f": tool})
    evaluation = evaluate(TestSet.join([rare, common]), requested, Procedure())
    assert {road for history, suite in calls for road in (*history, *suite)} == starts(common)
    assert f"for {CPS}. Left out 80 results of other set-ups" in evaluation.findings.notes[0]


def test_a_history_of_another_set_up_is_given_on_request_and_named(two_set_ups, results):
    common, rare = two_set_ups
    tests = under(results.take(np.arange(200, 260)), SENSODAT)
    tool, calls = recorder()
    findings = roadrank.compare(
        tests, train_on=TestSet.join([rare, common]), functions={"f": tool}, seeds=1
    )
    assert all(history == starts(common) for history, _ in calls)
    assert f"The tests are of {SENSODAT}, but a history is of {CPS}." in findings.notes


def test_results_that_state_no_set_up_join_the_stated_one_with_a_note(two_set_ups):
    common, rare = two_set_ups
    mixed = TestSet.join([common, under(rare, UNKNOWN)])
    findings = roadrank.compare(mixed, baselines=["length"], seeds=1)
    assert len(findings.tested) == 200
    assert findings.notes[0].startswith("No set-up is stated for 80 results")
