"""Distillation: a fitted network goes on to learn a teacher's risks, on many generated roads.

teacher.py says what the teacher is. It learns from the same results as the network, and no others.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from torch import Tensor
from torch.nn import functional

from roadrank.arrays import Bools, Floats, Ints
from roadrank.errors import require
from roadrank.features.base import feature_set
from roadrank.networks.base import Network, Outputs
from roadrank.networks.hazard import HazardNetwork
from roadrank.ranking.logistic import sigmoid
from roadrank.results.target import OUTCOME
from roadrank.roads.geometry import Roads
from roadrank.roads.splits import folds
from roadrank.simulation.targets import generated_roads
from roadrank.system import progress
from roadrank.training import hardware
from roadrank.training.data import Batch, Dataset, Examples, StepTable
from roadrank.training.fitting import Tracking, fit, optimise, predict
from roadrank.training.loading import RoadDataModule
from roadrank.training.losses import CrossEntropy
from roadrank.training.module import RiskModule
from roadrank.training.recipe import Recipe
from roadrank.training.targets import predicted_traces
from roadrank.training.teacher import Lessons, Opinions, teacher_logit

# With these, the network ranked SensoDat's train and validation splits as well as its teacher did,
# so no others were tried.
_TRAINER_SETTINGS = {"max_epochs": 6, "batch_size": 64, "learning_rate": 3e-3}
_RISK_WEIGHT = 3.0  # of each head's loss, beside that of the traces


class DistillationModule(RiskModule):
    """Learns the teacher's risk under every head at once."""

    def outcome_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        losses = functional.binary_cross_entropy_with_logits(
            outputs["logits"].float(), batch["teacher_risks"], reduction="none"
        )
        return _RISK_WEIGHT * losses.sum(1).mean()


def fit_and_distil(
    recipe: Recipe, dataset: Dataset, rows: Ints, validation: Ints, tracking: Tracking
) -> Network:
    """As `fit`, followed by distillation if the recipe asks for it."""
    if not recipe.trainer.distillation_roads:
        return fit(recipe, dataset, rows, validation, tracking)
    require(
        dataset.target.kind == OUTCOME,
        "distillation learns from outcomes, and these results teach only margins; "
        "set trainer.distillation_roads=0",
    )
    network = fit(recipe, dataset, rows, validation, tracking)
    assert isinstance(network, HazardNetwork)

    roads, opinions = _roads_and_opinions(dataset, recipe.trainer.distillation_roads)
    examples = Examples.of(
        roads, feature_set(recipe.config.features), hardware.device(recipe.trainer)
    )
    every_road = np.arange(len(roads))
    network_logits = predict(network, examples, every_road, "logits")
    logits = [
        teacher_logit(network_logits[:, head], opinions, lessons)
        for head, lessons in enumerate(_lessons(recipe, dataset, rows, validation, tracking))
    ]
    risks = sigmoid(np.column_stack(logits)).astype(np.float32)
    traces, starts = predicted_traces(examples, every_road, network)
    examples = examples.with_targets({"teacher_risks": risks})
    examples = replace(examples, step_targets=StepTable({"traces": traces}, starts))

    # The results' own roads are taught too, as they may be unlike any generated one.
    own_roads = np.unique(dataset.results.road_index[rows])
    generated = every_road[len(dataset.results.distinct_roads) :]
    _teach(network, examples, np.append(own_roads, generated), recipe, tracking)
    return network.eval()


@lru_cache(maxsize=1)  # they hold no outcome, so all folds share them
def _roads_and_opinions(dataset: Dataset, generated_count: int) -> tuple[Roads, Opinions]:
    """The data set's distinct roads come first, and then the generated ones."""
    roads = Roads.join([dataset.results.distinct_roads, generated_roads(generated_count)])
    with progress.task(f"driving {len(roads):,} roads with a committee of stand-ins"):
        return roads, Opinions.of(roads)


def _lessons(
    recipe: Recipe, dataset: Dataset, rows: Ints, validation: Ints, tracking: Tracking
) -> list[Lessons]:
    """For each head. This fits a network to each half of the rows, to score the other half."""
    results = dataset.results.take(rows)
    in_first_half: Bools = folds(results, 2, recipe.config.seed, dataset.split_by) == 0
    examples = dataset.examples(recipe.config.features, hardware.device(recipe.trainer))
    logit: Floats = np.empty(len(rows))
    for number, half in enumerate((in_first_half, ~in_first_half), 1):
        half_tracking = Tracking(f"{tracking.name}, half {number}", tracking.folder)
        network = fit(recipe, dataset, rows[~half], validation, half_tracking)
        logit[half] = predict(network, examples, rows[half])

    road = dataset.results.road_index[rows]
    of_each_head = [dataset.head[rows] == head for head in range(len(dataset.set_ups))]
    return [
        Lessons(road[of_head], results.failed[of_head], in_first_half[of_head], logit[of_head])
        for of_head in of_each_head
    ]


def _teach(
    network: HazardNetwork, examples: Examples, rows: Ints, recipe: Recipe, tracking: Tracking
) -> None:
    recipe = recipe.for_generated_roads(_TRAINER_SETTINGS)
    seed = recipe.config.seed
    batch_size = recipe.trainer.batch_size_for(len(rows))
    data = RoadDataModule(examples, rows, np.arange(0), batch_size, network.gap_steps, seed)
    module = DistillationModule(network, CrossEntropy(), recipe.trainer, seed)
    optimise(module, data, recipe, Tracking(f"{tracking.name}, distillation", tracking.folder))
