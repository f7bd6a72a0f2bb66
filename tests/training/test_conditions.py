"""Which results training learns from, and under which set-up a model says that it saw them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import stored

import roadrank
from roadrank import workflow
from roadrank.features.curvature import Curvature
from roadrank.ranking.card import NO_HEAD, Head
from roadrank.results.conditions import CPS, SENSODAT, UNKNOWN, Condition, Software
from roadrank.results.testset import TestSet
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking
from roadrank.training.packaging import list_seen_results
from roadrank.training.pipeline import train
from roadrank.training.recipe import Recipe, recipe_for
from roadrank.training.selecting import drop_outdated_results

FOG = SENSODAT._replace(params=(("weather", "fog"),))


@pytest.fixture(scope="module")
def suite(results):
    return results.take(np.arange(120))


def night(tests, day, version="v1", set_up=SENSODAT, branch=""):
    condition = Condition(set_up, Software(version, branch))
    run_at = 1.7e9 + day * 86_400
    return TestSet.of([run.under(condition)._replace(run_at=run_at) for run in tests.records()])


def inverted(tests):
    return replace(tests, outcome=1 - tests.outcome)


def test_each_set_up_keeps_its_own_current_version(suite, caplog):
    record = TestSet.join([night(suite, 1), night(inverted(suite), 2, "v2", CPS)])
    config = recipe_for([f"data.path={stored(record)}"]).config
    dataset = workflow.prepare(config)
    assert dataset.results.software.tolist() == ["v1"] * 120 + ["v2"] * 120
    assert dataset.set_ups == [SENSODAT, CPS]
    assert "Left out" not in caplog.text


def test_a_rollback_keeps_the_old_version_and_drops_the_bad_one(suite, caplog):
    nights = [night(suite, 1), night(inverted(suite), 2, "v2")]
    nights += [night(suite, day) for day in (3, 4, 5)]
    kept = drop_outdated_results(TestSet.join(nights))
    assert kept.software.tolist() == ["v1"] * 480
    assert "Left out 120 results of software that is no longer current (v2)" in caplog.text


def test_a_branch_does_not_displace_the_default_one(suite, caplog):
    on_branch = night(inverted(suite), 2, "v2", branch="new-planner")
    record = TestSet.join([night(suite, 1), on_branch])
    assert drop_outdated_results(record).software.tolist() == ["v1"] * 120
    assert "Left out 120 results of other branches (new-planner)" in caplog.text

    as_advised = recipe_for([f"data.path={stored(record)}", "+data.where.branch=new-planner"])
    assert workflow.prepare(as_advised.config).results.software.tolist() == ["v2"] * 120


def test_features_are_computed_once_for_each_road(suite, monkeypatch):
    roads_seen = []
    compute = Curvature.__call__

    def counting(self, traced):
        roads_seen.append(len(traced.length_m))
        return compute(self, traced)

    monkeypatch.setattr(Curvature, "__call__", counting)
    record = TestSet.join([night(suite, 1), night(inverted(suite), 2), night(suite, 3)])
    features = {"_target_": f"{Curvature.__module__}.Curvature"}
    examples = Dataset(record, "geometry").examples(features, torch.device("cpu"))
    assert sum(roads_seen) == 120

    first_night = examples.batch(np.arange(5), gap_steps=1)
    second_night = examples.batch(120 + np.arange(5), gap_steps=1)
    assert torch.equal(first_night["steps"], second_night["steps"])
    assert torch.equal(first_night["target"], 1 - second_night["target"])


@pytest.mark.parametrize(
    ("old_set_ups", "old_origin", "new_set_up", "claimed_head"),
    [
        ([SENSODAT, CPS], "real", SENSODAT, 0),
        ([SENSODAT, CPS], "real", CPS, 1),
        ([SENSODAT, CPS], "real", FOG, None),
        ([SENSODAT, CPS], "real", UNKNOWN, None),
        ([UNKNOWN, CPS], "real", SENSODAT, None),
        ([UNKNOWN, CPS], "real", UNKNOWN, 0),
        ([UNKNOWN, CPS], "simulated", UNKNOWN, None),
        ([CPS, SENSODAT._replace(oob_tolerance=None)], "real", SENSODAT, 1),
        ([SENSODAT, SENSODAT._replace(oob_tolerance=None)], "real", SENSODAT, 0),
    ],
)
def test_an_inherited_result_belongs_only_to_a_head_of_its_set_up(
    old_set_ups, old_origin, new_set_up, claimed_head, suite, results
):
    old = results.take(np.arange(200, 203))
    old_head = np.array([0, 1, NO_HEAD])
    card = replace(
        roadrank.load().model.card,
        heads=[Head(set_up) for set_up in old_set_ups],
        lineage={"origin": old_origin},
        seen_signatures=old.signatures,
        seen_failed=old.failed,
        seen_head=old_head,
    )
    dataset = Dataset(night(suite, 1, set_up=new_set_up), "geometry")
    seen = list_seen_results(Recipe({}, init_card=card), dataset, np.zeros(120, bool))
    assert len(seen.head) == 3
    claimed = seen.signatures[seen.head == 0]
    assert claimed.tolist() == old.signatures[old_head == claimed_head].tolist()


@pytest.mark.slow
def test_fine_tuning_on_other_set_ups_claims_none_of_sensodats_outcomes(suite):
    """The two set-ups differ only in a param, and each gets a head."""
    rain = SENSODAT._replace(params=(("weather", "rain"),))
    record = TestSet.join([night(suite, 1, set_up=FOG), night(inverted(suite), 1, set_up=rain)])
    dataset = Dataset(record, "geometry")
    recipe = recipe_for(["init=shipped", "trainer.max_epochs=1", "trainer.folds=0"])
    model = train(recipe, dataset, Tracking("test"))
    assert [head.set_up for head in model.card.heads] == [FOG, rain]

    inherited = recipe.init_card.seen_signatures
    assert model.seen.contains(inherited).all()
    trained_on = suite.take(dataset.splits.development[:120])
    for set_up, failed in ((FOG, trained_on.failed), (rain, ~trained_on.failed)):
        head = model.for_set_up(set_up)
        assert np.isnan(head.trained_outcome(inherited)).all()
        assert head.trained_outcome(trained_on.signatures).tolist() == failed.tolist()
