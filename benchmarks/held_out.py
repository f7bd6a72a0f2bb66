"""The shipped model has seen every public set. These train its recipe on only some results."""

import sys
from functools import cache
from pathlib import Path

from roadrank.results.testset import TestSet
from roadrank.roads.identity import RoadIndex
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking
from roadrank.training.pipeline import train
from roadrank.training.recipe import recipe_for

sys.path.append(str(Path(__file__).parents[1] / "models"))

from gather import SET_UPS, known_set


@cache
def known_sets(folder):
    return {name: known_set(Path(folder), name) for name in SET_UPS}


def trained_on(results, split_by="geometry"):
    """The path of the model, which is kept so that a stopped run resumes."""
    recipe = recipe_for(["experiment=champion", "trainer.folds=2"])  # enough to calibrate
    path = Path("outputs", "held-out", f"{recipe.weights_digest}-{results.fingerprint}.onnx")
    if not path.exists():
        model = train(recipe, Dataset(results, split_by), Tracking("training"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(model.onnx_bytes)
    return path


def trained_without(folder, tests):
    """The path of a model that was trained on every public result but those on these roads."""
    known = TestSet.join(list(known_sets(folder).values()))
    withheld = RoadIndex(tests.signatures).contains(known.signatures)
    return trained_on(known.take(~withheld), "campaign")
