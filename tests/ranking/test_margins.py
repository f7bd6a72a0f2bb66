"""Margins in a history, and models that learned from margins alone."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import Client, altered, cases, register, server, stored
from scipy import stats

import roadrank
from roadrank.monitoring.monitor import monitor
from roadrank.ranking.card import Head
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.results import recorded
from roadrank.results.conditions import Condition


@pytest.fixture(scope="module")
def shipped():
    return roadrank.load("shipped")


@pytest.fixture(scope="module")
def margin_model(shipped):
    """The shipped network, with a card that calls its scores a nearness."""
    heads = [Head(calibration=(0.0, 0.3), seconds=shipped.model.head.seconds)]
    heads += shipped.model.card.heads[1:]
    return altered(target="margin", heads=heads)


@pytest.fixture(scope="module")
def by_margins(margin_model):
    return Ranker.of(Model(margin_model, "margins"))


@pytest.fixture(scope="module")
def suite(results):
    return results.take(np.arange(1000, 1200))


def passing(tests, margin):
    return replace(tests, outcome=np.zeros(len(tests), np.int8), min_oob_distance_m=margin)


def scores(ranker, tests):
    """In the order of the tests."""
    ranking = ranker.rank(tests)
    return ranking.score[ranking.rows.argsort()]


def correlation(first, second):
    return stats.spearmanr(first, second).statistic


def test_the_margins_of_passing_runs_teach_the_order_and_leave_the_mean_risk(shipped, results):
    tests = results.take(np.arange(400))
    straying = shipped.model.score(tests.roads).auxiliary_outputs[:, 0]
    history = passing(tests, -straying).take(np.arange(200))
    new = tests.take(np.arange(200, 400))

    with_margins = scores(shipped.with_history(history), new)
    without = scores(shipped.with_history(passing(history, np.full(200, np.nan))), new)
    assert correlation(with_margins, straying[200:]) > correlation(without, straying[200:]) + 0.1
    assert with_margins.mean() == pytest.approx(without.mean(), abs=0.01)


@pytest.mark.parametrize("size", [1, 2, 5, 30, 300])
def test_margins_that_agree_with_the_model_or_are_noise_keep_its_order(
    by_margins, results, suite, size
):
    history = results.take(np.arange(size))
    agreeing = -scores(by_margins, history)
    noise = np.random.default_rng(size).random(size)
    before = scores(by_margins, suite)
    for margin in (agreeing, noise):
        after = scores(by_margins.with_history(passing(history, margin)), suite)
        assert correlation(before, after) > 0.95


def test_passes_without_margins_change_nothing_and_a_failure_comes_first(by_margins, suite):
    before = scores(by_margins, suite)
    history = passing(suite, np.full(len(suite), np.nan))
    assert (scores(by_margins.with_history(history), suite) == before).all()

    safest = before.argmin()
    history.outcome[safest] = 1
    history = replace(history)
    ranking = by_margins.with_objective("apfd").with_history(history).rank(suite)
    place = ranking.ids.index(suite.ids[safest])
    assert place <= (before > 0.999).sum()


def test_roads_that_ran_before_go_by_their_own_margins(by_margins, suite):
    margin = np.random.default_rng(0).random(len(suite))
    after = scores(by_margins.with_history(passing(suite, margin)), suite)
    assert correlation(after, -margin) > 0.9


def test_a_budget_expects_every_run_to_reach_the_end(by_margins, suite):
    history = passing(suite, -scores(by_margins, suite))
    history = replace(history, duration_s=suite.length_m / 5)
    chosen = by_margins.with_history(history).rank(suite).within(600)
    assert history.duration_s[chosen.rows].sum() == pytest.approx(600, rel=0.05)


def test_no_output_calls_a_nearness_a_chance(cli, margin_model, by_margins, suite):
    Path("margins.onnx").write_bytes(margin_model)
    command = ["prioritize", stored(suite), "--model", "margins.onnx"]

    table = cli(*command, "--plot", "page.html", "--budget", "20m").out
    assert "nearness to failing" in table
    assert "%" not in table
    page = Path("page.html").read_text(encoding="utf-8")
    assert "nearness 0." in page or "nearness 1." in page
    for text in (table, page):
        assert "chance" not in text
        assert "should fail" not in text

    row = next(csv.DictReader(io.StringIO(cli(*command, "--format", "csv").out)))
    assert "nearness" in row
    assert "risk" not in row
    answer = cli(*command, "--json").json
    assert answer["target"] == "margin"
    assert answer["tests"][0]["risk"] is None
    assert answer["tests"][0]["nearness"] == float(row["nearness"])

    ranking = by_margins.rank(suite)
    assert np.isnan(ranking.risk).all()
    assert np.isfinite(ranking.nearness).all()


def test_execute_gives_and_records_no_risk(margin_model, suite):
    Path("margins.onnx").write_bytes(margin_model)
    execution = roadrank.create_execution(suite, model="margins.onnx")
    test = execution.ask()
    execution.tell(test, failed=False)
    assert np.isnan(test.risk)
    assert np.isnan(recorded.predictions("roadrank")[0].risk)


def test_the_monitor_expects_no_number_of_failures_but_notices_many(by_margins, suite):
    (calm,) = monitor(by_margins.model, passing(suite, suite.length_m), Condition())
    assert np.isnan(calm.figures["expected_failures"])
    assert not [sign for sign in calm.drift if "fail" in sign]
    (failing,) = monitor(by_margins.model, suite, Condition())
    assert "hardly ever" in failing.drift[0]


@pytest.mark.slow
def test_the_registry_names_the_nearness_and_the_rank_correlation(cli, margin_model):
    import mlflow.pyfunc
    import pandas

    register(altered(margin_model, metrics={"test_rank_correlation": 0.912}))
    assert "0.912" in cli("models", "list").out
    (folder,) = {path.parent for path in Path(".roadrank").rglob("MLmodel")}
    tests = pandas.DataFrame({"test_id": ["a"], "road_points": [[[0, 0], [200, 0]]]})
    assert list(mlflow.pyfunc.load_model(folder).predict(tests)) == ["test_id", "nearness"]


@pytest.mark.slow
def test_select_gives_the_nearest_fifth(margin_model, by_margins, suite):
    Path("margins.onnx").write_bytes(margin_model)
    with server("margins.onnx") as address:
        selected = Client(address).ask(cases(suite), "Select")
    assert selected == by_margins.rank(suite).ids[:40]
