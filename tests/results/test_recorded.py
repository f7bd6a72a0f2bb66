import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import ODD_FILES, SHARED, competition_tests, needs_shared, write_json

import roadrank
from roadrank.evaluation.metrics import auc
from roadrank.results.testset import TestSet


@pytest.mark.slow
def test_adding_the_same_files_twice_adds_nothing(cli, results_file):
    def added(*arguments):
        return cli("results", "add", *arguments, "--json").json["added"]

    assert [added(ODD_FILES / "reruns", "--software", "v1"), added(results_file)] == [5, 300]
    assert [
        added(ODD_FILES / "reruns"),
        added(results_file),
        added(shutil.copy(results_file, "copy.json")),
    ] == [
        0,
        0,
        0,
    ]
    assert added(ODD_FILES / "reruns", "--software", "v2", "--at", "2099-01-01") == 5
    listed = cli("results", "list", "--json").json
    assert [(v["software"], v["runs"], v["tests"]) for v in listed] == [
        ("v1", 5, 1),
        ("", 300, 300),
        ("v2", 5, 1),
    ]
    assert "2099-01-01 00:00" in cli("results", "list").out


@pytest.mark.parametrize(
    ("where", "runs"),
    [
        (["software=v1"], 10),
        (["software!=v1"], 50),
        (["version=v*", "version!=v3"], 30),
        (["run_at>=2027-01-02"], 50),
        (["time>2027-01-01", "time<=2027-01-02"], 20),
        (["run_at=2027-01-03"], 30),
        (["run_at<2027-01-02T22:30Z"], 30),
    ],
)
def test_recorded_results_serve_wherever_data_does(cli, results, where, runs):
    for day, rows in enumerate(np.split(np.arange(60), [10, 30]), 1):
        file = write_json(f"{day}.json", competition_tests(results.take(rows)))
        cli(
            "results",
            "add",
            file,
            "--software",
            f"v{day}",
            "--at",
            f"2027-01-0{day} 22:00",
            "--model-name",
            "mine",
        )
    where = [f"--where={condition}" for condition in where]
    assert cli("data", "describe", "results:/mine", *where, "--json").json["tests"] == runs
    ordered = cli(
        "prioritize",
        "1.json",
        "--history",
        "results:/mine",
        *where,
        "--model-name",
        "mine",
        "--json",
    ).json
    assert (ordered["history"], ordered["model"]) == (runs, "shipped")


@pytest.mark.slow
def test_training_takes_recorded_results_without_those_that_are_outdated(cli, results):
    pytest.importorskip("torch")
    from roadrank import workflow
    from roadrank.training.recipe import recipe_for

    few = results.take(np.arange(200))
    for software, tests in (("old", few), ("new", few.take(np.arange(150)))):
        cli(
            "results",
            "add",
            write_json("last.json", competition_tests(tests)),
            "--software",
            software,
        )

    def software(*overrides):
        return workflow.prepare(
            recipe_for(["data.path=results:/roadrank", *overrides]).config
        ).results.software.tolist()

    assert (
        software() == ["old"] * 50 + ["new"] * 150
        and software("+data.where.software=!new") == ["old"] * 200
    )


def test_prioritize_gives_paths_and_takes_an_empty_record_as_history(cli, results_file):
    folder = ODD_FILES / "invalid-first"
    ended = cli("prioritize", folder, "--history", "results:/roadrank", "--format", "paths")
    assert [Path(line).name for line in ended.out.splitlines()] == [
        "test.0003.json",
        "test.0001.json",
        "test.0002.json",
    ]
    assert "Nothing is recorded" in ended.err and not Path(".roadrank").exists()
    assert cli("prioritize", folder, "--json").json["tests"][0]["path"] == str(
        folder / "test.0003.json"
    )
    assert "a file of its own" in cli("prioritize", results_file, "--format", "paths", code=2).err
    assert "no result is recorded yet" in cli("monitor", code=2).err


def under(software, tests):
    return replace(tests, software=np.full(len(tests), software, object)).records()


def test_an_older_version_of_the_same_driver_still_counts(results):
    shipped, new, suite = (
        roadrank.load(),
        results.take(np.arange(10)),
        results.take(np.arange(1000, 1500)),
    )
    both = TestSet.of(under("v1", results.take(np.arange(10, 400))) + under("v2", new))
    with_old, alone = (
        auc(suite.failed, -shipped.with_history(h).rank(suite).rows.argsort()) for h in (both, new)
    )
    assert with_old > alone + 0.05


@needs_shared
@pytest.mark.slow
def test_another_drivers_results_do_not_spoil_a_newer_versions():
    old, towns = (
        roadrank.read(SHARED / "data" / name) for name in ("scissor-sample", "scissor-towns.json")
    )
    shipped, rng, figures = roadrank.load(), np.random.default_rng(0), []
    for _ in range(10):
        new, suite = (towns.take(rows) for rows in np.split(rng.permutation(len(towns)), [100]))
        rankings = [
            shipped.with_history(h).rank(suite)
            for h in (TestSet.of(under("v1", old) + under("v2", new)), new)
        ]
        figures.append(
            [
                (auc(suite.failed, -r.rows.argsort()), suite.duration_s[r.within(1800).rows].sum())
                for r in rankings
            ]
        )
    (both_auc, both_s), (alone_auc, alone_s) = np.mean(figures, 0)
    assert both_auc > alone_auc - 0.02 and both_s == pytest.approx(alone_s, rel=0.15)


def test_a_rewritten_file_under_another_set_up_holds_other_runs(cli):
    def added(*options):
        return cli("results", "add", ODD_FILES / "reruns", *options, "--json").json["added"]

    assert added("--set-up", "cps") == 5
    assert added("--set-up", "scissor") == 5
    assert added("--set-up", "cps", "--param", "weather=fog") == 5
    assert added("--set-up", "cps") == 0
    assert added() == 0
