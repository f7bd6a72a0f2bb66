"""Pre-training on generated roads under stand-in drivers. It uses no result, so one serves every fold."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from roadrank.features.base import feature_set
from roadrank.networks.base import Outputs
from roadrank.networks.hazard import HazardNetwork
from roadrank.simulation.targets import generated_roads, step_targets
from roadrank.system import progress
from roadrank.training import hardware
from roadrank.training.data import Batch, Examples, RoadDataModule
from roadrank.training.fitting import Tracking, optimise
from roadrank.training.losses import CrossEntropy
from roadrank.training.module import RiskModule
from roadrank.training.recipe import Recipe

_TRAINER = {
    "batch_size": 64,
    "weight_decay": 0.02,
    "schedule": "one_cycle",
    "average_from_epoch": None,
    "patience": None,
}


class SurvivalModule(RiskModule):
    def outcome_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        """The likelihood of where each stand-in left the lane, if it did."""
        hazards, survival = outputs["hazards"].float(), batch["survival"]
        before = functional.pad(survival, (0, 0, 1, 0), value=1)[:, :-1]
        fails_here = (before - survival) * (batch["places"] > 0)[:, :, None]
        return (
            (survival * hazards - fails_here * torch.log(-torch.expm1(-hazards - 1e-6)))
            .sum((1, 2))
            .mean()
        )


def pretrained(recipe: Recipe, folder: Path | None = None, name: str = "pre-training") -> Recipe:
    """The recipe with pre-trained starting weights, where its `tutor` asks for them."""
    if recipe.members:
        members = (
            pretrained(member, folder, f"{name}, member {n}")
            for n, member in enumerate(recipe.members, 1)
        )
        return replace(recipe, members=tuple(members))
    tutor, seed, device = recipe.config.tutor, recipe.config.seed, hardware.device(recipe.trainer)
    if not (tutor.roads and tutor.epochs):
        return recipe
    with progress.task(f"driving {tutor.roads:,} generated roads"):
        roads = generated_roads(tutor.roads)
        examples = Examples.of(roads, feature_set(recipe.config.features), device)
        targets = step_targets(
            roads, examples.counts, recipe.config.features["step_m"], np.random.default_rng(seed)
        )
    per_step = {
        "survival": targets.survival,
        "traces": np.nan_to_num(targets.traces),
        "trace_weights": np.isfinite(
            targets.traces
        ),  # a stand-in leaves no trace where it never came
    }
    examples.per_step.update(
        {key: torch.from_numpy(values).to(device) for key, values in per_step.items()}
    )

    own = recipe.changed(
        trainer=_TRAINER | {"max_epochs": tutor.epochs, "learning_rate": tutor.learning_rate},
        callbacks=dict.fromkeys(set(recipe.config.callbacks) - {"checkpoint"}),
    )
    torch.manual_seed(seed)
    network, rows = own.network().to(device), np.arange(len(roads))
    assert isinstance(network, HazardNetwork)
    network.keep_heads(range(2) if network.drivers > 1 else [0, 0])
    torch.set_num_threads(hardware.threads(own.trainer, network))
    data = RoadDataModule(
        examples, rows, rows[:0], own.trainer.batch_size_for(len(rows)), network.gap_steps, seed
    )
    optimise(
        SurvivalModule(network, CrossEntropy(), own.trainer, seed),
        data,
        own,
        Tracking(name, folder),
    )
    return replace(
        recipe, weights={key: weight.cpu().numpy() for key, weight in network.state_dict().items()}
    )
