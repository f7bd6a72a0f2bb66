"""The shipped model has seen most public results. These train its recipe on only some."""

import sys
from functools import cache
from pathlib import Path

import numpy as np

from roadrank.evaluation.metrics import auc
from roadrank.results.testset import TestSet
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking
from roadrank.training.pipeline import train
from roadrank.training.recipe import recipe_for

sys.path.append(str(Path(__file__).parents[1] / "models"))

from gather import SET_UPS, TRAINING_SETS, known_set

DRAWS = 30  # of a history


@cache
def known_sets(folder):
    return {name: known_set(Path(folder), name) for name in SET_UPS}


def trained_on(results, split_by="geometry"):
    """The path of the model, which is kept so that a stopped run resumes."""
    # Two folds are enough to calibrate. Distillation would take ten times as long.
    recipe = recipe_for(["experiment=champion", "trainer.folds=2", "trainer.distillation_roads=0"])
    path = Path("outputs", "held-out", f"{recipe.weights_digest}-{results.fingerprint}.onnx")
    if not path.exists():
        model = train(recipe, Dataset(results, split_by), Tracking("training"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(model.onnx_bytes)
    return path


def trained_without(folder, tests):
    """The path of a model of the shipped one's results, but for these roads and their twins."""
    known = TestSet.join([known_sets(folder)[name] for name in TRAINING_SETS])
    withheld = known.families.near_signatures(tests.signatures)
    return trained_on(known.take(~withheld), "campaign")


def mean_auc(ranker, results, history_size):
    """The history holds outcomes alone, as the competition's `Initialize` sends them."""
    rng = np.random.default_rng(history_size)
    scores = ranker.model.score(results.roads, identify=True)
    aucs = []
    for _ in range(DRAWS):
        history = rng.choice(len(results), history_size, replace=False)
        adapted = ranker
        if history_size:
            adapted = ranker.adapted_to(scores, results.failed[history], road_index=history)
        suite = ~np.isin(results.family, results.family[history])
        aucs.append(auc(results.failed[suite], adapted.predict(scores).risk[suite]))
    return np.mean(aucs)
