"""The shipped model's risk under set-ups that it has no head for."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from helpers import SENSODAT as SENSODAT_FILES
from helpers import altered, needs_shared, risks
from hypothesis import given
from hypothesis import strategies as st

import roadrank
from roadrank.evaluation.metrics import auc
from roadrank.ranking.blending import HEAD_SET_UPS, blended_logit
from roadrank.ranking.logistic import sigmoid
from roadrank.ranking.model import Model
from roadrank.results.conditions import CPS, SCISSOR, SetUp
from roadrank.roads.geometry import Roads
from roadrank.simulation.generators import GENERATORS, generate

set_ups = st.builds(SetUp, st.floats(0, 10), st.floats(0, 1000), st.floats(0, 1))


@pytest.fixture(scope="module")
def shipped():
    return roadrank.load("shipped")


@given(st.lists(st.floats(-15, 15), min_size=3, max_size=3))
def test_each_head_answers_alone_under_its_own_set_up(logits):
    blended = [blended_logit(np.array([logits]), set_up)[0] for set_up in HEAD_SET_UPS]
    assert blended == pytest.approx(logits, abs=1e-3)


@given(st.lists(st.floats(-1e3, 1e3), min_size=3, max_size=3), set_ups)
def test_any_logits_and_set_up_give_a_finite_logit(logits, set_up):
    assert np.isfinite(blended_logit(np.array([logits], np.float32), set_up)).all()


@pytest.mark.parametrize("generator", GENERATORS)
def test_mean_risk_rises_in_small_steps_as_the_set_up_gets_harsher(shipped, generator):
    rng = np.random.default_rng(1)
    roads = Roads.of([generate(generator, rng) for _ in range(60)])
    head_logits = np.column_stack(
        [shipped.model.for_set_up(set_up).score(roads).logit for set_up in HEAD_SET_UPS]
    )
    # Each axis is taken in the steps that may move the mean by 0.1, at a few places on the others.
    steps = [np.linspace(0.3, 2.5, 23), np.arange(22, 151, 4), np.linspace(1, 0, 21)]
    places = [(0.7, 1.1, 1.5), (50, 70, 120), (0.3, 0.5, 0.85)]
    for axis in range(3):
        values = [steps[axis] if other == axis else places[other] for other in range(3)]
        means = [
            sigmoid(blended_logit(head_logits, SetUp(*numbers))).mean()
            for numbers in itertools.product(*values)
        ]
        rises = np.diff(np.reshape(means, [len(each) for each in values]), axis=axis)
        assert rises.min() > 0
        assert rises.max() < 0.1


def test_the_ranker_answers_for_the_very_set_up_that_is_asked_for(shipped, results):
    suite = results.take(np.arange(100))
    rankers = [shipped.with_set_up(max_speed_kmh=speed) for speed in (50, 59, 61, 96, 120, 130)]
    means = np.array([risks(ranker, suite).mean() for ranker in rankers])
    assert (np.diff(means) > 0).all()
    assert means[2] - means[1] < 0.02
    assert rankers[1].title == "shipped for risk factor 1.5, 59 km/h, out-of-bounds tolerance 0.5"
    assert (risks(rankers[4], suite) == risks(shipped, suite)).all()
    assert rankers[1].model.for_head(0).head.set_up == shipped.model.head.set_up


def test_a_higher_risk_factor_alone_keeps_the_default_order(shipped, results):
    suite = results.take(np.arange(100))
    bolder = risks(shipped.with_set_up(risk_factor=2), suite)
    assert (bolder.argsort() == risks(shipped, suite).argsort()).all()


def test_out_of_fold_logits_follow_the_set_up(shipped):
    signatures = shipped.model.card.seen_signatures[shipped.model.card.seen_head == 0][:50]
    default = shipped.model.out_of_fold_logit(signatures)
    bolder = shipped.model.for_set_up(SetUp(risk_factor=2)).out_of_fold_logit(signatures)
    assert (bolder > default).all()


@pytest.mark.slow
def test_a_model_with_other_heads_takes_the_nearest(shipped):
    first, *others = shipped.model.card.heads
    model = Model(altered(heads=[replace(first, set_up=CPS), *others]), "other heads")
    assert model.for_set_up(SetUp(1.5, 58, 0.5)).head.set_up == SCISSOR


@needs_shared
def test_the_towns_are_ranked_well_by_their_speed_alone(shipped):
    towns = roadrank.read(SENSODAT_FILES[0].replace("sensodat-ambiegen", "scissor-towns"))
    by_speed = auc(towns.failed, risks(shipped.with_set_up(max_speed_kmh=50), towns))
    assert by_speed > auc(towns.failed, risks(shipped.under(SCISSOR), towns)) - 0.02


@pytest.mark.parametrize("set_up", [CPS, SetUp(1.5, 70, 0.5), SetUp(1.1, 90, 1)], ids=str)
def test_a_corner_is_risky_from_the_cautious_speed_on(shipped, set_up):
    corner = {"corner": [(0, 0), (100, 0), (100, 100)]}
    assert shipped.under(set_up).rank(corner).risk[0] > 0.99
