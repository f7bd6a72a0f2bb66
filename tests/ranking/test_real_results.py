"""The shipped model has seen every public set, so these use a model trained on one campaign."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SENSODAT, SHARED, needs_shared, risks

import roadrank
from roadrank.evaluation.metrics import auc
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.results import conditions, recorded
from roadrank.roads.geometry import Roads

pytestmark = [needs_shared, pytest.mark.slow]


@pytest.fixture(scope="module")
def ambiegen():
    return roadrank.read(SHARED / "data" / "sensodat-ambiegen.json")


@pytest.fixture(scope="module")
def frenetic():
    return roadrank.read(SHARED / "data" / "sensodat-frenetic.json")


@pytest.fixture(scope="module")
def ranker(ambiegen):
    pytest.importorskip("torch")
    from roadrank.training.data import Dataset
    from roadrank.training.fitting import Tracking
    from roadrank.training.pipeline import train
    from roadrank.training.recipe import recipe_for

    model = train(recipe_for(["trainer.folds=0"]), Dataset(ambiegen, "geometry"), Tracking("test"))
    return Ranker.of(Model(model.onnx_bytes, "trained on Ambiegen"))


def held_out_auc(ranker, tests):
    assert not ranker.model.seen.contains(tests.signatures).any()
    return auc(tests.failed, -ranker.rank(tests).rows.argsort())


def test_every_20th_point_of_a_road_ranks_nearly_as_well(ranker, frenetic):
    sparse_roads = [np.append(road[:-1:20], road[-1]) for road in frenetic.roads]
    sparse = frenetic.with_roads(Roads.of(sparse_roads))
    assert held_out_auc(ranker, sparse) > held_out_auc(ranker, frenetic) - 0.03


def test_15_flipped_training_results_leave_the_order_of_new_roads(ranker, ambiegen, frenetic):
    flipped = np.random.default_rng(0).permutation(len(ambiegen)) < 15
    adapted = ranker.with_history(replace(ambiegen, outcome=ambiegen.outcome ^ flipped))
    assert held_out_auc(adapted, frenetic) > held_out_auc(ranker, frenetic) - 0.02


def test_30_failures_of_another_driver_keep_the_order_and_the_budget(ranker):
    towns = roadrank.read(SHARED / "data" / "scissor-towns.json")
    history_rows = np.random.default_rng(0).permutation(np.flatnonzero(towns.failed))[:30]
    adapted = ranker.with_history(towns.take(history_rows))
    suite = towns.take(np.delete(np.arange(len(towns)), history_rows))

    assert held_out_auc(adapted, suite) > held_out_auc(ranker, suite) - 0.02
    chosen = adapted.rank(suite).within(1800)
    assert suite.duration_s[chosen.rows].sum() == pytest.approx(1800, rel=0.25)


def test_rilasts_recorded_results_leave_the_order_under_sensodats_set_up():
    rilast = roadrank.read(SHARED / "data" / "rilast.json.gz")
    condition = conditions.Condition(conditions.SetUp(0.7, 70, 0.85))
    recorded.add("roadrank", [run.under(condition) for run in rilast.records()])
    record = roadrank.read("results:/roadrank")
    suite = roadrank.read(*SENSODAT)

    shipped = roadrank.load("shipped").with_set_up(name="sensodat")
    assert len(record) == len(rilast)
    assert (risks(shipped.with_history(record), suite) == risks(shipped, suite)).all()
