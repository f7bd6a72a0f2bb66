"""One model for several set-ups, and what it learns from beside outcomes."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import Client, cases, competition_tests, risks, serve_command, stored, write_json

import roadrank
from roadrank.evaluation.metrics import auc
from roadrank.results.conditions import CPS, SENSODAT, UNKNOWN, SetUp, heads_of
from roadrank.results.testset import SET_UP, TestSet

CPS_OPTIONS = ["--risk-factor", "0.7", "--max-speed", "70", "--oob-tolerance", "0.95"]


def under(set_up, tests):
    return replace(
        tests,
        **{
            name: np.full(len(tests), value, float)
            for name, value in zip(SET_UP, set_up, strict=True)
        },
    )


@pytest.fixture(scope="module")
def suite(results):
    return results.take(np.arange(40))


def test_the_set_up_comes_from_the_options_then_the_files_and_else_is_sensodats(cli, suite):
    def order(tests, *options):
        return cli("prioritize", stored(tests), "--format", "ids", *options).out.split()

    shipped = roadrank.load()
    usual, cps = shipped.rank(suite).ids, shipped.with_set_up(*CPS).rank(suite).ids
    assert shipped.model.head.set_up == SENSODAT and usual != cps
    assert order(suite) == order(under(SENSODAT, suite)) == usual
    assert (
        order(suite, *CPS_OPTIONS)
        == order(under(CPS, suite))
        == order(under(SENSODAT, suite), *CPS_OPTIONS)
        == cps
    )
    assert (
        "for risk factor 0.7, 70 km/h" in cli("prioritize", stored(suite), "--risk-factor", 0.7).err
    )
    assert "oob-tolerance" in cli("prioritize", "set.parquet", "--oob-tolerance", 95, code=2).err


def test_a_budget_can_be_kept_under_every_set_up(suite):
    shipped = roadrank.load()
    assert all(
        0 < len(shipped.with_set_up(*own.set_up).rank(suite).within(200).ids) < 40
        for own in shipped.model.card.heads
    )


def test_serve_and_execute_take_the_set_up(suite):
    expected = roadrank.load().with_set_up(*CPS).rank(suite)
    with serve_command(*CPS_OPTIONS) as server:
        assert Client(server.address).ask(cases(suite))[:5] == expected.ids[:5]
    execution = roadrank.create_execution(
        suite, risk_factor=0.7, max_speed_kmh=70, oob_tolerance=0.95
    )
    execution.tell(execution.ask(), failed=True)
    assert heads_of(roadrank.read("results:/roadrank"))[0] == [CPS]


def test_a_history_overrides_a_wrong_set_up_and_finds_the_known_driver(results):
    shipped, tests = roadrank.load(), results.take(np.arange(700))
    risk = risks(shipped.with_set_up(max_speed_kmh=50), tests)
    tests = replace(tests, outcome=(risk > np.median(risk)).astype(np.int8))
    history, rest = tests.take(np.arange(30)), tests.take(np.arange(30, 700))
    for ranker in (shipped, shipped.with_set_up(*SENSODAT)):
        before, after = (
            auc(rest.failed, risks(own, rest)) for own in (ranker, ranker.with_history(history))
        )
        assert after > max(0.9, before + 0.03)


def test_set_ups_with_few_results_join_the_nearest(results):
    sizes = {CPS: 200, SENSODAT: 100, SetUp(0.8, 70, 0.95): 10}
    known, driver = heads_of(
        TestSet.join([under(own, results.take(np.arange(n))) for own, n in sizes.items()])
    )
    assert known == [SENSODAT, CPS] and driver.tolist() == [1] * 200 + [0] * 100 + [1] * 10
    assert heads_of(results)[0] == [UNKNOWN]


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
    slow = fast.with_set_up(risk_factor=0.7)
    assert (
        auc(unseen.failed, risks(fast, unseen)) > 0.75
        and auc(~unseen.failed, risks(slow, unseen)) > 0.75
    )
    assert 2.5 < slow.rank(unseen).duration_s.sum() / fast.rank(unseen).duration_s.sum() < 3.5
    checks = cli("promote", "challenger", "--json", code=(0, 1)).json["checks"]
    assert next(check["passed"] for check in checks if check["name"] == "gain")
