import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, altered, competition_tests, register, write_json

import roadrank
from roadrank.text.escaping import percent


@pytest.mark.slow
def test_every_format_gives_the_same_order(cli, results_file):
    expected = roadrank.load().rank(roadrank.read(results_file))
    as_json = cli("prioritize", results_file, "--json").json
    assert [test["id"] for test in as_json["tests"]] == expected.ids and as_json[
        "model"
    ] == "shipped"
    assert [test["risk"] for test in as_json["tests"]] == pytest.approx(expected.risk, abs=1e-4)
    assert cli("prioritize", results_file, "--format", "ids").out.splitlines() == expected.ids
    rows = csv.DictReader(cli("prioritize", results_file, "--format", "csv").out.splitlines())
    assert [row["id"] for row in rows] == expected.ids
    table = cli("prioritize", results_file)
    assert [line.split()[1] for line in table.out.splitlines()[1:]] == expected.ids
    assert (
        "reference driver's seconds" in table.out and table.err == "Ordered 300 tests by shipped\n"
    )


def test_a_budget_keeps_what_fits_in_the_historys_seconds(cli, results, results_file):
    suite = write_json("suite.json", competition_tests(results.take(np.arange(300, 400))))
    everything, cut = (
        cli("prioritize", suite, "--history", results_file, *extra, "--json").json
        for extra in ([], ["--budget", "1m 30s"])
    )
    spare_s = 90 - sum(test["expected_s"] for test in cut["tests"])
    assert (
        cut["tests"] == [test for test in everything["tests"] if test in cut["tests"]]
        and spare_s > -0.5
    )
    assert cut["tests"][:3] == everything["tests"][:3]
    assert all(
        test["expected_s"] > spare_s - 0.5
        for test in everything["tests"]
        if test not in cut["tests"]
    )
    assert (cut["history"], cut["seconds"]) == (300, "your driver's seconds")


def test_ids_stay_text(cli, results):
    ids = ["=cmd|x", "-1", 'a,"b"', "\x1b[31m[bold]", "two\rlines"]
    write_json(
        "suite.json",
        competition_tests(replace(results.take(np.arange(5)), ids=np.array(ids, object))),
    )
    Path("order.csv").write_text(cli("prioritize", "suite.json", "--format", "csv").out, newline="")
    with Path("order.csv").open(newline="") as file:
        assert {row["id"] for row in csv.DictReader(file)} == {
            "'=cmd|x",
            "'-1",
            *ids[2:4],
            "two\nlines",
        }
    assert "\\x1b[31m[bold]" in cli("prioritize", "suite.json").out
    assert "line break" in cli("prioritize", "suite.json", "--format", "ids", code=2).err


def test_import_simulate_and_describe(cli, results):
    tests = competition_tests(results.take(np.array([*range(50), 0, 1, 2])))
    info = tests[50]["meta_data"]["test_info"]
    info["test_outcome"] = {"PASS": "FAIL", "FAIL": "PASS"}[info["test_outcome"]]
    tests[51]["meta_data"]["test_info"]["test_duration"] += 1
    tests[51]["road_points"] = [
        {"x": p["x"] * 1.004, "y": p["y"] * 1.004} for p in tests[51]["road_points"]
    ]
    tests[52]["meta_data"]["test_info"]["test_outcome"] = "NOT_EXECUTED"
    described = cli("data", "describe", write_json("set.json", tests), "--json").json
    counts = [
        "tests",
        "invalid_or_never_run",
        "distinct_roads",
        "near_identical_roads",
        "roads_with_conflicting_outcomes",
    ]
    assert [described[key] for key in counts] == [53, 1, 51, 2, 1]
    imported = cli("data", "import", "set.json")
    assert "Left out 1 test " in imported.err and len(roadrank.read(imported.out.strip())) == 52
    assert (
        cli("data", "import", "set.json", "--where", "campaign=*frenetic", "--json").json["results"]
        == 26
    )
    assert (
        "simulated"
        in cli(
            "data", "describe", cli("data", "simulate", "--tests", 20).out.strip()
        ).out.splitlines()[1]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("prioritize nowhere.json", "nowhere.json: no such file or folder"),
        ("prioritize a --format xml", "'xml' is not one of"),
        ("prioritize a --budget 30", "a time with its unit"),
        ("prioritize a --plot suite.json", "must end in .html"),
        ("prioritize a --model champion.onnx", "give an ONNX path, shipped"),
        ("prioritize a --model champion", "there is no registry"),
        ("prioritize a --model-name rodrank", "no model is named 'rodrank'"),
        ("promote shipped", "is a file and not a registered version"),
        ("data import a --at 01/02/2027", "either way round"),
        ("prioritize a --model models:/roadrank", "neither models:/NAME@ALIAS"),
        ("promote 1", "there is no registry"),
        ("rollback --model-name a'b", "cannot name a model"),
        ("models export tool --name $(x)", "cannot name a tool"),
        ("prioritise", "No such command"),
    ],
)
def test_a_mistake_is_one_line_on_stderr(cli, arguments, message):
    ended = cli(*arguments.split(), code=2)
    assert (
        message in ended.err
        and len(ended.err.splitlines()) == 1
        and not ended.out
        and not list(Path().iterdir())
    )


@pytest.mark.parametrize(
    "ref", ["1", "challenger", "@challenger", "models:/mine/1", "models:/mine@challenger"]
)
@pytest.mark.slow
def test_every_command_takes_every_kind_of_reference(cli, ref, results):
    register(altered(), "mine")
    suite, name = (
        write_json("suite.json", competition_tests(results.take(np.arange(20)))),
        ["--model-name", "mine"],
    )
    assert (
        cli("prioritize", suite, "--model", ref, *name, "--json").json["model"] == "models:/mine/1"
    )
    assert cli("models", "show", ref, *name, "--json").json["model"] == "models:/mine/1"
    assert (
        cli("promote", ref, "--data", suite, *name, "--json", code=1).json["challenger"]
        == "models:/mine/1"
    )
    if ref == "1":
        assert (
            cli("evaluate", suite, "--model", ref, *name, "--json").json["tools"][0]["tool"]
            == "models:/mine/1"
        )
        assert "there are mine" in cli("prioritize", suite, "--model-name", "mien", code=2).err


def test_simulated_pre_training_roads_are_not_results_seen(cli):
    assert 7000 < cli("models", "show", "shipped", "--json").json["results_seen"] <= 7069


@pytest.mark.parametrize("group", [[], ["data"], ["results"], ["models"]], ids=str)
def test_no_summary_in_the_help_is_cut_off(cli, monkeypatch, group):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in cli(*group, "--help").out.split("Commands:")[1]


@pytest.mark.parametrize(
    ("command", "usage"),
    [
        ("promote", "[OPTIONS] VERSION"),
        ("execute", "[OPTIONS] DATA..."),
        ("monitor", "[OPTIONS] [DATA]..."),
        ("results show", "[OPTIONS] ID"),
    ],
)
def test_the_help_shows_no_python_types(cli, command, usage):
    text = cli(*command.split(), "--help").out
    assert text.splitlines()[0] == f"Usage: roadrank {command} {usage}"
    assert not any(word in text for word in ("<str>", "<list", "<int", "<float", "<path"))


def test_the_table_never_calls_a_failure_certain(cli):
    table = cli("prioritize", ROOT / "examples" / "suite.json").out
    assert "100.0%" not in table
    assert [percent(chance) for chance in (1, 0.9996, 0.125, 0)] == [
        ">99.9%",
        ">99.9%",
        "12.5%",
        "<0.1%",
    ]


def test_a_missing_choice_is_named_in_one_plain_line(cli):
    assert "from: sensodat, sample. See --help." in cli("data", "fetch", code=2).err
