"""Margins and trajectories teach where the outcomes alone cannot."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from roadrank.evaluation.metrics import auc
from roadrank.results import trajectories
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import lengths_m
from roadrank.simulation.targets import speed_trace
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking, fit, predict
from roadrank.training.recipe import recipe_for
from roadrank.training.targets import with_traces

pytestmark = pytest.mark.slow

KNOWN = np.arange(200)
UNSEEN = np.arange(200, 500)


def fitted(results, *overrides):
    recipe, dataset = recipe_for(overrides), Dataset(results, "geometry")
    network = fit(recipe, dataset, KNOWN, KNOWN[:0], Tracking("test"))
    return network, dataset.examples(recipe.config.features, next(network.parameters()).device)


def test_margins_order_the_passing_roads(results):
    """The longer a road, the nearer its run comes to failing, though few do.

    With under 25 failures, training would learn from margins alone.
    """
    tests = results.take(np.arange(500))
    length_m = lengths_m(tests.roads)
    tests = replace(
        tests,
        outcome=(length_m > np.quantile(length_m, 0.94)).astype(np.int8),
        min_oob_distance_m=-length_m,
    )
    longer = length_m[UNSEEN] > np.median(length_m)
    taught, untaught = (
        auc(longer, predict(*fitted(tests, f"trainer.margin_weight={w}"), UNSEEN)) for w in (0.7, 0)
    )
    assert taught > untaught + 0.05


def test_trajectories_are_learned_step_by_step(results):
    tests = results.take(np.arange(500))
    paths = [
        trajectories.packed(run.road, run.road, np.full(len(run.road), 4.0))
        for run in tests.records()
    ]
    tests = replace(tests, trajectory=np.array(paths, object))

    def speed_m_s(weight):
        network, examples = fitted(tests, f"trainer.trajectory_weight={weight}")
        _, batch, outputs = next(examples.outputs(network, UNSEEN))
        return 4 * (outputs["traces"][batch["places"] > 0][:, 1].median().item() + 3)

    assert speed_m_s(5) == pytest.approx(4, abs=1) and speed_m_s(0) > 8


def test_a_trajectory_is_the_target_of_its_own_run_and_not_of_its_roads_other_runs(results):
    road = results.take(np.arange(1)).records()[0]
    runs = [road]
    for speed_m_s in (4.0, 20.0):
        path = trajectories.packed(road.road, road.road, np.full(len(road.road), speed_m_s))
        runs.append(road._replace(trajectory=path))
    dataset = Dataset(TestSet.of(runs), "geometry")
    recipe = recipe_for([])
    examples = dataset.examples(recipe.config.features, torch.device("cpu"))
    rows = np.arange(3)
    batch = with_traces(examples, dataset, rows, recipe.network(), recipe).batch(rows, 1)
    step, speed = 10, 1
    assert batch["traces"][1:, step, speed].tolist() == [speed_trace(4.0), speed_trace(20.0)]
    assert batch["trace_weights"][:, step, speed].tolist() == [1, 5, 5]
