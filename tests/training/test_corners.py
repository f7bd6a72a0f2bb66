"""Fine-tuning on roads that bend more sharply than the corner threshold."""

import numpy as np
import pytest

from roadrank.results.result import Result
from roadrank.results.testset import TestSet
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking, fit, predict
from roadrank.training.recipe import recipe_for

pytestmark = pytest.mark.slow


def sharp_results(count):
    """Every road has four bends of radius 5 to 11 m. The half that turn furthest right fail."""
    rng = np.random.default_rng(0)
    roads = []
    right_turns = []
    for _ in range(count):
        curvatures = rng.uniform(0.09, 0.2, 4) * rng.choice([-1, 1], 4)
        bends_m = rng.integers(8, 16, 4)
        metres = []
        for curvature, bend_m in zip(curvatures, bends_m, strict=True):
            metres += [0] * rng.integers(15, 35) + [curvature] * bend_m
        roads.append(np.exp(1j * np.cumsum(metres + [0] * 15)).cumsum())
        right_turns.append(max(-curvatures * bends_m))
    failed = right_turns > np.median(right_turns)
    return TestSet.of([Result(str(row), roads[row], int(failed[row])) for row in range(count)])


def test_fine_tuning_learns_from_the_first_epoch_where_half_of_the_corners_pass():
    dataset = Dataset(sharp_results(400), "geometry")
    epochs = []
    tracking = Tracking("test", report=lambda _, metrics: epochs.append(metrics))
    fit(recipe_for([]), dataset, np.arange(260), np.arange(260, 400), tracking)
    assert epochs[0]["train_loss"] < 2
    assert epochs[3]["validation_auc"] > 0.9


def test_corners_stay_risky_if_training_holds_none(results):
    dataset = Dataset(TestSet.join([results.take(np.arange(200)), sharp_results(20)]), "geometry")
    recipe = recipe_for(["trainer.max_epochs=2"])
    network = fit(recipe, dataset, np.arange(200), np.arange(0), Tracking("test"))
    examples = dataset.examples(recipe.config.features, next(network.parameters()).device)
    assert predict(network, examples, np.arange(200, 220)).min() > 5
