"""The monitor says whether the software changed or the model is out of date, and what can help."""

import time

import numpy as np
import pytest
from helpers import SHARED, altered, needs_shared, register

import roadrank
from roadrank.registry.versions import Registry
from roadrank.results import recorded

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def suite(results):
    return results.take(np.arange(150))


@pytest.fixture(scope="module")
def risk(suite):
    ranker = roadrank.load("shipped")
    return ranker.predict(ranker.model.score(suite.roads)).risk


@pytest.fixture(scope="module")
def as_predicted(risk):
    return np.random.default_rng(0).random(len(risk)) < risk


def night(suite, software, failed):
    """Under a simulator that is far quicker than BeamNG."""
    row_of = {test_id: row for row, test_id in enumerate(suite.ids)}
    execution = roadrank.create_execution(suite, software)
    while test := execution.ask():
        execution.tell(test, failed[row_of[test.id]], 0.5)
    execution.report()


def test_a_first_night_on_a_quick_simulator_has_the_recorded_figures_and_no_alarm(
    cli, suite, as_predicted
):
    night(suite, "v1", as_predicted)
    found = cli("monitor", "--json").json
    record = recorded.read_with_predictions("roadrank")
    assert (found["drift"], found["next"], found["advice"]) == ([], None, [])
    assert found["figures"]["expected_failures"] == pytest.approx(
        record.predicted_risk[-100:].sum()
    )
    assert found["figures"]["expected_s"] == pytest.approx(found["figures"]["actual_s"], rel=0.3)


def test_regressions_on_risky_roads_are_the_softwares_and_need_no_retraining(
    cli, suite, risk, as_predicted
):
    night(suite, "v1", as_predicted)
    night(suite, "v2", as_predicted | (risk > np.median(risk[~as_predicted])))
    printed = cli("monitor").out
    assert "The software changed: " in printed and "passed before now fail" in printed
    assert "No drift" in printed and "retrain" not in printed and "results report" in printed


def test_a_release_that_fails_on_other_roads_outdates_the_model(cli, suite, as_predicted):
    night(suite, "v1", as_predicted)
    night(suite, "v2", ~as_predicted)
    found = cli("monitor", "--json", code=1).json
    assert found["software_changes"] and "ranks the new outcomes worse" in found["drift"][0]
    assert found["next"] == "roadrank run results:/roadrank"


def test_a_change_under_one_version_is_drift_that_retraining_cannot_mend(
    cli, suite, risk, as_predicted
):
    night(suite, "v1", as_predicted)
    night(suite, "v1", as_predicted & (risk > np.percentile(risk[as_predicted], 60)))
    found = cli("monitor", "--json", code=1).json
    assert "the version and set-up are the same" in found["unexplained"][0]
    assert "--software" in found["advice"][0]


def test_a_refused_retraining_is_not_advised_again_until_there_are_more_results(
    cli, results, suite, as_predicted
):
    def add(tests):
        runs = [run._replace(outcome=0, run_at=time.time()) for run in tests.records()]
        recorded.add("roadrank", runs)

    add(suite)
    found = cli("monitor", "--json", code=1).json
    figures = found["figures"]
    expected = f"0 of 100 roads fail, where the model expects {figures['expected_failures']:.0f}"
    assert (found["drift"], figures["actual_failures"]) == ([expected], 0) and found["next"]

    lineage = roadrank.load().model.card.lineage | {"results": 150, "last_run_at": time.time()}
    version = register(altered(lineage=lineage))
    Registry("roadrank").record(version.number, {"outcome": "refused"})
    found = cli("monitor", "--json", code=1).json
    assert found["next"] is None and "about 100 more" in found["advice"][0]

    add(results.take(np.arange(150, 260)))
    assert cli("monitor", "--json", code=1).json["next"]


@needs_shared
@pytest.mark.parametrize("name", ["deepatash-logs.json.gz", "scissor-towns.json", "rilast.json.gz"])
def test_real_roads_are_not_taken_to_be_in_feet(cli, name):
    assert "feet" not in cli("monitor", SHARED / "data" / name, code=(0, 1)).out
