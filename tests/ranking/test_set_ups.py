"""One model for several set-ups, and what it learns from beside outcomes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    Client,
    altered,
    cases,
    competition_tests,
    risks,
    serve_command,
    stored,
    write_json,
)

import roadrank
from roadrank.evaluation.metrics import auc
from roadrank.ranking.card import Head
from roadrank.results import store
from roadrank.results.conditions import CPS, SENSODAT, UNKNOWN, Condition, SetUp, Software
from roadrank.results.heads import heads_of
from roadrank.results.testset import TestSet

CPS_OPTIONS = ["--risk-factor", "0.7", "--max-speed", "70", "--oob-tolerance", "0.95"]


def under(set_up, tests, version="", branch=""):
    condition = Condition(set_up, Software(version, branch))
    return TestSet.of([result.under(condition) for result in tests.records()])


def inverted(tests):
    return replace(tests, outcome=1 - tests.outcome)


@pytest.fixture(scope="module")
def suite(results):
    return results.take(np.arange(40))


def test_the_set_up_comes_from_the_options_then_the_files_and_else_is_sensodats(cli, suite):
    def order(tests, *options):
        return cli("prioritize", stored(tests), "--format", "ids", *options).out.split()

    shipped = roadrank.load()
    usual, cps = shipped.rank(suite).ids, shipped.with_set_up(name="cps").rank(suite).ids
    assert shipped.model.head.set_up == SENSODAT and usual != cps
    assert order(suite) == order(under(SENSODAT, suite)) == usual
    assert (
        order(suite, *CPS_OPTIONS)
        == order(under(CPS, suite))
        == order(under(SENSODAT, suite), *CPS_OPTIONS)
        == cps
    )
    assert "for risk factor 0.7, 70 km/h" in cli("prioritize", stored(suite), "--set-up", "cps").err
    assert "oob-tolerance" in cli("prioritize", "set.parquet", "--oob-tolerance", 95, code=2).err


def test_a_budget_can_be_kept_under_every_set_up(suite):
    shipped = roadrank.load()
    assert all(
        0 < len(shipped.under(own.set_up).rank(suite).within(200).ids) < 40
        for own in shipped.model.card.heads
    )


@pytest.mark.slow
def test_serve_and_execute_take_the_set_up(suite):
    expected = roadrank.load().with_set_up(name="cps").rank(suite)
    with serve_command(*CPS_OPTIONS) as server:
        assert Client(server.address).ask(cases(suite))[:5] == expected.ids[:5]
    execution = roadrank.create_execution(
        suite, risk_factor=0.7, max_speed_kmh=70, oob_tolerance=0.95
    )
    execution.tell(execution.ask(), failed=True)
    assert heads_of(roadrank.read("results:/roadrank"))[0] == [CPS]


def test_a_history_that_states_no_set_up_finds_the_head_that_fits_it(results):
    shipped, tests = roadrank.load(), results.take(np.arange(700))
    risk = risks(shipped.with_set_up(max_speed_kmh=50), tests)
    tests = replace(tests, outcome=(risk > np.median(risk)).astype(np.int8))
    history, rest = tests.take(np.arange(30)), tests.take(np.arange(30, 700))
    for ranker in (shipped, shipped.under(SENSODAT)):
        before, after = (
            auc(rest.failed, risks(own, rest)) for own in (ranker, ranker.with_history(history))
        )
        assert after > max(0.9, before + 0.03)


def test_a_history_of_another_set_up_does_nothing_and_says_so(cli, results, suite):
    store.write(under(CPS, inverted(results.take(np.arange(200)))), Path("cps.parquet"))
    command = ["prioritize", stored(under(SENSODAT, suite)), "--json"]

    other = cli(*command, "--history", "cps.parquet")
    assert other.json == cli(*command).json
    assert "Left out 200 results" in other.err

    same = cli(*command, "--history", "cps.parquet", "--set-up", "cps")
    assert same.json["history"] == 200
    assert "Left out" not in same.err
    with_fog = cli(*command, "--history", "cps.parquet", "--set-up", "cps", "--param", "sky=fog")
    assert with_fog.json["history"] == 0


def test_the_suites_set_up_comes_before_that_of_a_history_given_earlier(results, suite):
    shipped = roadrank.load()
    history = under(CPS, inverted(results.take(np.arange(200))))
    adapted = shipped.with_history(history)

    assert adapted.set_up == CPS
    assert (risks(adapted, under(SENSODAT, suite)) == risks(shipped, suite)).all()
    assert auc(suite.failed, risks(adapted, suite)) < 0.1
    assert adapted.with_history(under(SENSODAT, suite)).adaptation.size == len(suite)


def test_software_and_branch_say_which_results_are_current(cli, suite):
    parts = [
        under(CPS, suite, "v1"),
        under(CPS, inverted(suite), "v2"),
        under(CPS, suite, "v3", branch="fix"),
    ]
    store.write(TestSet.join(parts), Path("history.parquet"))

    def likely_failures(*options):
        found = cli("prioritize", stored(suite), "--history", "history.parquet", "--json", *options)
        return {test["id"] for test in found.json["tests"] if test["risk"] > 0.5}

    assert likely_failures() == set(suite.ids[~suite.failed])
    assert likely_failures("--software", "v1") == set(suite.ids[suite.failed])
    assert likely_failures("--branch", "fix") == set(suite.ids[suite.failed])
    assert "--history" in cli("prioritize", stored(suite), "--branch", "fix", code=2).err


@pytest.mark.slow
def test_a_model_that_learned_no_set_up_says_that_it_ignores_the_options(cli, suite):
    Path("model.onnx").write_bytes(altered(heads=[Head()] * 3))
    command = ["prioritize", stored(suite), "--model", "model.onnx", "--format", "ids"]
    plain = cli(*command)
    with_options = cli(*command, "--set-up", "cps")
    assert with_options.out == plain.out
    assert "ignores the set-up" in with_options.err
    assert "ignores" not in plain.err


def test_set_ups_with_few_results_join_the_nearest(results):
    sizes = {CPS: 200, SENSODAT: 100, SetUp(0.8, 70, 0.95): 10}
    known, driver = heads_of(
        TestSet.join([under(own, results.take(np.arange(n))) for own, n in sizes.items()])
    )
    assert known == [SENSODAT, CPS] and driver.tolist() == [1] * 200 + [0] * 100 + [1] * 10
    assert heads_of(results)[0] == [UNKNOWN]


@pytest.mark.slow
def test_mixed_results_are_learned_apart(cli, results):
    """The second driver fails wherever the first passes, so pooling them would learn nothing."""
    pytest.importorskip("torch")
    known, unseen = results.take(np.arange(700)), results.take(np.arange(700, 1500))
    write_json("fast.json", competition_tests(known))
    write_json(
        "slow.json",
        competition_tests(
            replace(known, outcome=1 - known.outcome, duration_s=3 * known.duration_s)
        ),
    )
    cli(
        "data",
        "import",
        "fast.json",
        "--risk-factor",
        1.5,
        "--max-speed",
        120,
        "--out",
        "fast.parquet",
    )
    cli("data", "import", "slow.json", *CPS_OPTIONS, "--out", "slow.parquet")
    assert (
        "2 set-ups apart"
        in cli("train", "data.path=*.parquet", "trainer.folds=0", "trainer.max_epochs=30").err
    )
    fast = roadrank.load("challenger")
    slow = fast.with_set_up(name="cps")
    assert (
        auc(unseen.failed, risks(fast, unseen)) > 0.75
        and auc(~unseen.failed, risks(slow, unseen)) > 0.75
    )
    assert 2.5 < slow.rank(unseen).duration_s.sum() / fast.rank(unseen).duration_s.sum() < 3.5
    checks = cli("promote", "challenger", "--json", code=(0, 1)).json["checks"]
    assert next(check["passed"] for check in checks if check["name"] == "gain")
