"""The teacher, and what a network learns from it."""

from dataclasses import replace

import numpy as np
import pytest

from roadrank.errors import UserError
from roadrank.evaluation.metrics import auc
from roadrank.ranking.logistic import sigmoid
from roadrank.simulation import committee
from roadrank.simulation.targets import generated_roads
from roadrank.training import distillation
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking, predict
from roadrank.training.recipe import recipe_for
from roadrank.training.teacher import Lessons, Opinions, teacher_logit

LEARNED = np.arange(600)
UNSEEN = np.arange(600, 2000)
SMALL = ["trainer.max_epochs=1", "trainer.distillation_roads=200", "trainer.accelerator=cpu"]


@pytest.fixture
def small_committee(monkeypatch):
    monkeypatch.setattr(committee, "MEMBERS", 3)


@pytest.mark.parametrize("telling", ["network", "committee", "bends"])
def test_the_teacher_follows_whichever_opinion_predicts_the_outcomes(telling):
    rng = np.random.default_rng(0)
    network = rng.normal(size=2000)
    opinions = Opinions(rng.normal(size=(2000, 20)), rng.normal(size=(2000, 2)))
    truth = {
        "network": network,
        "committee": opinions.margins[:, :4].sum(1) / 2,
        "bends": opinions.bends[:, 0],
    }[telling]
    failed = rng.random(2000) < sigmoid(2 * truth)
    lessons = Lessons(LEARNED, failed[LEARNED], LEARNED % 2 == 0, network[LEARNED])

    logit = teacher_logit(network, opinions, lessons)
    assert auc(failed[UNSEEN], logit[UNSEEN]) > auc(failed[UNSEEN], truth[UNSEEN]) - 0.03


def test_a_roads_margins_do_not_depend_on_the_other_roads(small_committee):
    roads = generated_roads(12)
    backwards = np.arange(12)[::-1]
    margins = committee.committee_margins(roads)
    assert np.isfinite(margins).all()
    reordered = committee.committee_margins(roads.take(backwards[:6]))
    np.testing.assert_allclose(reordered, margins[backwards[:6]], atol=0.05)


def scores_after(results, overrides):
    """Of all the roads, after learning the first 150 results."""
    recipe = recipe_for(overrides)
    dataset = Dataset(results, "geometry")
    network = distillation.fit_and_distil(
        recipe, dataset, np.arange(150), np.arange(0), Tracking("test")
    )
    examples = dataset.examples(recipe.config.features, next(network.parameters()).device)
    return predict(network, examples, np.arange(len(results)))


@pytest.mark.slow
def test_no_held_out_outcome_reaches_a_distilled_network(results, small_committee):
    few = results.take(np.arange(200))
    inverted = replace(few, outcome=few.outcome ^ (np.arange(200) >= 150))
    assert (scores_after(few, SMALL) == scores_after(inverted, SMALL)).all()


@pytest.mark.slow
def test_the_network_learns_the_teachers_order(results, small_committee, monkeypatch):
    few = results.take(np.arange(200))
    monkeypatch.setattr(distillation, "teacher_logit", lambda logit, *_: -logit.clip(-3, 3))
    undistilled = scores_after(few, [*SMALL, "trainer.distillation_roads=0"])
    distilled = scores_after(few, [*SMALL, "trainer.distillation_roads=1000"])
    assert np.corrcoef(undistilled.clip(-3, 3), distilled.clip(-3, 3))[0, 1] < -0.3


def test_only_our_network_is_distilled():
    with pytest.raises(UserError, match="distillation_roads needs model=hazard"):
        recipe_for(["experiment=itep4sdc", "trainer.distillation_roads=100"])
