"""benchmarks/monitor.py measures false alarms and detection on the real results."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import services
from helpers import Client, competition_tests, free_port, page_in_browser, serve_command, write_json

import roadrank
from roadrank.monitoring import drift
from roadrank.monitoring.observations import observe
from roadrank.ranking.model import Model
from roadrank.registry.connection import connect
from roadrank.registry.runs import Run
from roadrank.results import store
from roadrank.roads.geometry import Roads
from roadrank.simulation.drivers import having
from roadrank.simulation.driving import drive
from roadrank.simulation.results import simulate

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(trained):
    return Model(trained, "trained")


@pytest.fixture(scope="module")
def fresh():
    return simulate(1500, seed=8)


def signs(model, tests):
    scores = model.score(tests.roads, identify=True)
    return drift.diagnose(observe(model, scores, tests.failed, tests.duration_s)).drift


def test_the_models_own_driver_seldom_raises_an_alarm_over_30_nights(model, fresh):
    rng, scores, alarms = np.random.default_rng(0), model.score(fresh.roads, identify=True), []
    for _ in range(20):
        # Each night, a budget keeps the riskiest fifth of a suite. Roads come again, and one run
        # in a hundred is flaky.
        suites = (rng.choice(1500, 200, replace=False) for _ in range(30))
        rows = np.concatenate([suite[np.argsort(-scores.logit[suite])[:40]] for suite in suites])
        observed = observe(
            model,
            scores.take(rows),
            fresh.failed[rows] ^ (rng.random(1200) < 0.01),
            fresh.duration_s[rows],
        )
        so_far = (observed.take(slice(end)) for end in range(40, 1201, 40))
        alarms += [sign for found in map(drift.diagnose, so_far) for sign in found.drift][:1]
    assert len(alarms) <= 1, alarms


def test_each_kind_of_drift_is_named(model, fresh):
    tests = fresh.take(np.arange(100))
    assert signs(model, tests) == []
    assert "0 of 100 roads fail" in signs(model, replace(tests, outcome=tests.outcome * 0))[0]
    assert "log loss on 100 roads" in signs(model, replace(tests, outcome=tests.outcome[::-1]))[0]
    assert signs(model, replace(tests, duration_s=tests.duration_s / 30)) == []
    slowed = fresh.take(np.arange(200))
    slowed.duration_s[100:] *= 3.3
    assert "runs take 3" in signs(model, slowed)[0]
    assert (
        "in feet"
        in signs(model, tests.with_roads(Roads(tests.roads.points * 3.28, tests.roads.offsets)))[-1]
    )
    rerun = fresh.take(np.concatenate([np.arange(1500), np.flatnonzero(fresh.failed)[:33]]))
    rerun.outcome[-33:] = 0
    assert "33 of 33 roads that failed before now pass" in signs(model, rerun)[0]


def test_the_server_exports_the_figures_of_initialize(results):
    port, history = free_port(), results.take(np.arange(100))
    with serve_command("--metrics-port", port) as child:
        Client(child.address).initialize(replace(history, outcome=history.outcome * 0))
        page = services.answers(f"http://127.0.0.1:{port}/metrics").decode()
    figures = {
        line.split()[0][20:]: line.split()[1]
        for line in page.splitlines()
        if line.startswith("roadrank_initialize_")
    }
    assert (figures["results"], figures["actual_failures"], figures["drift"]) == (
        "100.0",
        "0.0",
        "1.0",
    )
    assert float(figures["expected_failures"]) > 10 and {"auc", "unfamiliar_share"} < figures.keys()


def test_the_whole_loop_with_a_driver_that_changes(cli, results):
    """Execute, retrain, see no drift; then a release, drift, retrain, and no drift again."""
    suite = results.take(np.arange(900))
    row_of = {test_id: row for row, test_id in enumerate(suite.ids)}

    def night(software, failed, count):
        execution = roadrank.create_execution(suite, software, max_tests=count)
        while test := execution.ask():
            execution.tell(test, failed[row_of[test.id]], 20.0)

    def retrain():
        return cli("run", "results:/roadrank", "--trials", 1, "--json").json

    cli("results", "add", write_json("v1.json", competition_tests(suite)), "--software", "<v1>")
    assert cli("monitor", code=1).out.endswith("To retrain: roadrank run results:/roadrank\n")
    assert retrain()["champion"] == "models:/roadrank/1"
    night("<v1>", suite.failed, 100)
    assert cli("monitor").out.endswith("No drift\n")

    changed = drive(suite.roads, having(top_speed_m_s=19, planned_grip_m_s2=40, line_m=0)).failed
    night("v2", changed, 700)
    found = cli("monitor", "--json", code=1).json
    assert found["next"] == "roadrank run results:/roadrank" and [
        p["software"] for p in found["trend"]
    ] == [
        "<v1>",
        "v2",
    ]
    page = page_in_browser(Path(found["page"]).as_uri())
    assert (
        "<title>Drift in roadrank</title>" in page
        and "&lt;v1&gt;" in page
        and page.count("<svg") == 2
    )
    report = retrain()
    assert report["champion"] == "models:/roadrank/2" and set(
        store.read(store.stored_path(report["verdict"]["data"])).software
    ) == {"v2"}
    night("v2", changed, 150)
    cli("monitor")
    client = connect()
    assert [
        m.value
        for m in client.get_metric_history(Run.named(client, "monitor roadrank").id, "drift")
    ] == [
        1,
        0,
        1,
        0,
    ]
