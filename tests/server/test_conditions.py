"""Which set-up a server serves, and which results of its history count."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from helpers import Client, altered, cases, serve_command, stored

import roadrank
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.results import recorded
from roadrank.results.conditions import CPS, SENSODAT, UNKNOWN, Condition, Software
from roadrank.results.testset import TestSet
from roadrank.server.child import serving
from roadrank.server.follower import Follower

FOG = SENSODAT._replace(params=(("weather", "fog"),))


@pytest.fixture(scope="module")
def suite(results):
    return results.take(np.arange(60))


def runs_under(tests, set_up, software=None):
    condition = Condition(set_up, software)
    return TestSet.of([run.under(condition) for run in tests.records()])


def flipped(tests):
    return replace(tests, outcome=1 - tests.outcome)


def order_of(ranker, suite):
    """As the server gets a suite: without a set-up of its own."""
    return ranker.rank(runs_under(suite, UNKNOWN)).ids


@pytest.mark.slow
def test_a_history_of_another_set_up_does_not_change_the_order(suite):
    history = stored(TestSet.join([runs_under(flipped(suite), other) for other in (CPS, FOG)]))
    without_history = order_of(roadrank.load().under(SENSODAT), suite)

    with serve_command("--history", history, "--set-up", "sensodat") as child:
        client = Client(child.address)
        assert client.ask(cases(suite)) == without_history
        assert client.history_size() == 0

    with serve_command("--history", history, "--param", "weather=fog") as child:
        client = Client(child.address)
        assert client.ask(cases(suite)) != without_history
        assert client.history_size() == len(suite)


@pytest.mark.slow
def test_results_sent_to_initialize_are_of_the_set_up_that_is_served(suite, results):
    sent = results.take(np.arange(100, 200))
    sent = replace(sent, duration_s=np.full(len(sent), np.nan))

    def expected_under(set_up):
        ranker = roadrank.load().under(set_up).with_history(runs_under(sent, set_up))
        return order_of(ranker, suite)

    with serve_command("--set-up", "cps") as child:
        client = Client(child.address)
        client.initialize(sent)
        assert client.ask(cases(suite)) == expected_under(CPS) != expected_under(SENSODAT)


def test_without_options_the_set_up_is_that_of_the_latest_run(suite):
    earlier = replace(runs_under(suite, SENSODAT), run_at=np.full(len(suite), 1e9))
    later = replace(runs_under(suite.take(np.arange(10)), CPS), run_at=np.full(10, 2e9))
    ranker = Follower("shipped", "roadrank", "balanced", TestSet.join([later, earlier])).ranker
    assert ranker.set_up == CPS
    assert ranker.adaptation.size == 10


def test_a_branch_is_served_under_its_own_set_up(suite):
    on_main = runs_under(suite, SENSODAT, Software("v1"))
    on_branch = runs_under(suite, CPS, Software("v2", "planner"))
    history = TestSet.join([on_main, on_branch])
    follower = Follower("shipped", "roadrank", "balanced", history, branch="planner")
    assert follower.ranker.set_up == CPS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "counting"),
    [
        ([], Software("v2")),
        (["--software", "v1"], Software("v1")),
        (["--branch", "planner"], Software("v3", "planner")),
    ],
)
def test_software_and_branch_choose_the_results_that_count(options, counting, suite):
    untimed = replace(suite, duration_s=np.full(len(suite), np.nan))
    runs = []
    for night, software in enumerate([Software("v1"), Software("v2"), Software("v3", "planner")]):
        outcomes = untimed if software == counting else flipped(untimed)
        dated = replace(outcomes, run_at=np.full(len(suite), 1e9 + 86400 * night))
        runs.append(runs_under(dated, SENSODAT, software))
    expected = order_of(roadrank.load().with_history(runs_under(untimed, SENSODAT)), suite)

    with serve_command("--history", stored(TestSet.join(runs)), *options) as child:
        assert Client(child.address).ask(cases(suite)) == expected


@pytest.mark.parametrize("option", ["--software=v2", "--where=campaign=a"])
def test_choosing_results_without_a_history_is_a_mistake(cli, option):
    assert "give --history" in cli("serve", "-p", 0, option, code=2).err


@pytest.mark.slow
def test_a_long_record_is_not_held_as_a_road_for_each_run(suite):
    nights = 300
    runs = suite.records()
    recorded.add("long", [run._replace(run_at=1e9 + n) for n in range(nights) for run in runs])
    history = roadrank.read("results:/long")

    tracemalloc.start()
    try:
        follower = Follower("shipped", "roadrank", "balanced", history)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert follower.ranker.adaptation.size == nights * len(suite)
    assert peak_bytes < nights * suite.roads.points.nbytes / 2


@pytest.mark.slow
def test_a_child_server_tells_apart_heads_that_differ_only_in_params(suite):
    first, second, *others = roadrank.load().model.card.heads
    heads = [replace(first, set_up=SENSODAT), replace(second, set_up=FOG), *others]
    model = Model(altered(heads=heads), "two weathers")
    ranker = Ranker.of(model)
    with serving(model.for_set_up(FOG)) as address:
        served = Client(address).ask(cases(suite))
    assert served == order_of(ranker.under(FOG), suite) != order_of(ranker.under(SENSODAT), suite)
