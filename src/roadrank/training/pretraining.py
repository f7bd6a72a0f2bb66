"""Pre-training on generated roads under stand-in drivers.

It uses no result, so one pre-training serves every fold.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from roadrank.features.base import feature_set
from roadrank.networks.base import Outputs
from roadrank.networks.hazard import TRACES, HazardNetwork
from roadrank.simulation.targets import PRETRAINED_HEADS, generated_roads, step_targets
from roadrank.system import progress
from roadrank.training import hardware
from roadrank.training.data import Batch, Examples, StepTable
from roadrank.training.fitting import Tracking, optimise
from roadrank.training.loading import RoadDataModule
from roadrank.training.losses import CrossEntropy
from roadrank.training.module import RiskModule
from roadrank.training.recipe import Recipe

# These replace the recipe's `trainer` settings, which are meant for the fit on results. They were
# set by judgement.
_TRAINER_SETTINGS = {"batch_size": 64, "weight_decay": 0.02}
# Keeps the logarithm of a chance of failing finite.
_MIN_HAZARD = 1e-6
# About the deviation of the planners' offsets in metres, which the priors of adaptation expect.
_TRACE_DEVIATION = 0.5


class SurvivalModule(RiskModule):
    """Learns where on a road the stand-ins fail, and not only whether they do."""

    def outcome_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        """The negative log-likelihood of surviving each step, or of failing in it."""
        hazards = outputs["hazards"].float()  # [roads, steps, heads]
        survival = batch["survival"]  # the same shape: the chance of being in the lane after a step
        survival_before = functional.pad(survival, (0, 0, 1, 0), value=1)[:, :-1]
        on_road = (batch["places"] > 0)[:, :, None]
        fails_here = (survival_before - survival) * on_road
        surviving_loss = survival * hazards
        log_chance_of_failing = torch.log(-torch.expm1(-hazards - _MIN_HAZARD))
        step_loss = surviving_loss - fails_here * log_chance_of_failing
        return step_loss.sum((1, 2)).mean()


def pretrained(recipe: Recipe, folder: Path | None = None, name: str = "pre-training") -> Recipe:
    """The recipe with pre-trained starting weights, if its `tutor` settings ask for them."""
    if recipe.members:
        members = [
            pretrained(member, folder, f"{name}, member {number}")
            for number, member in enumerate(recipe.members, 1)
        ]
        return replace(recipe, members=tuple(members))
    if not (recipe.config.tutor.roads and recipe.config.tutor.epochs):
        return recipe
    network = _pretrain(_for_pretraining(recipe), Tracking(name, folder))
    weights = {key: weight.cpu().numpy() for key, weight in network.state_dict().items()}
    return replace(recipe, weights=weights)


def _for_pretraining(recipe: Recipe) -> Recipe:
    tutor = recipe.config.tutor
    trainer = _TRAINER_SETTINGS | {"max_epochs": tutor.epochs, "learning_rate": tutor.learning_rate}
    return recipe.for_generated_roads(trainer)


def _pretrain(recipe: Recipe, tracking: Tracking) -> HazardNetwork:
    seed = recipe.config.seed
    device = hardware.device(recipe.trainer)
    examples = _generated_examples(recipe, device)

    torch.manual_seed(seed)
    network = recipe.network().to(device)
    assert isinstance(network, HazardNetwork)
    network.keep_heads(_extended(network.head_count, PRETRAINED_HEADS))
    network.keep_traces(_extended(network.trace_count, TRACES))
    network.trace_scale = _trace_scale(examples)
    torch.set_num_threads(hardware.threads(recipe.trainer, network))

    data = RoadDataModule(
        examples,
        train_rows=np.arange(len(examples)),
        validation_rows=np.arange(0),
        batch_size=recipe.trainer.batch_size_for(len(examples)),
        gap_steps=network.gap_steps,
        seed=seed,
    )
    optimise(SurvivalModule(network, CrossEntropy(), recipe.trainer, seed), data, recipe, tracking)
    return network


def _extended(present: int, wanted: int) -> list[int]:
    """Numbers of heads or traces. One that the starting weights lack is a copy of their first."""
    return [number if number < present else 0 for number in range(wanted)]


def _trace_scale(examples: Examples) -> Tensor:
    assert examples.step_targets is not None
    return _TRACE_DEVIATION / examples.step_targets.columns["traces"].std(0)


def _generated_examples(recipe: Recipe, device: torch.device) -> Examples:
    """Generated roads, with what the stand-ins did at each step."""
    config = recipe.config
    with progress.task(f"driving {config.tutor.roads:,} generated roads"):
        roads = generated_roads(config.tutor.roads)
        examples = Examples.of(roads, feature_set(config.features), device)
        rng = np.random.default_rng(config.seed)
        targets = step_targets(roads, examples.counts, config.features["step_m"], rng)
    reached = np.isfinite(targets.traces)  # a stand-in has no trace where it never came
    columns = {
        "survival": examples.on_device(targets.survival),
        "traces": examples.on_device(np.nan_to_num(targets.traces)),
        "trace_weights": examples.on_device(reached),
    }
    return replace(examples, step_targets=StepTable(columns, examples.starts))
