"""From a recipe and some rows of a data set to a trained network."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import lightning
import numpy as np
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment

from roadrank import progress
from roadrank.arrays import Floats, Ints
from roadrank.evaluation.metrics import auc, log_loss
from roadrank.features.base import feature_set
from roadrank.networks.base import Network, Standardise
from roadrank.networks.ensemble import Ensemble
from roadrank.networks.hazard import HazardNetwork
from roadrank.places import replacing
from roadrank.simulation.fitting import fit_drivers
from roadrank.simulation.lessons import lesson_roads, lessons, random_drivers
from roadrank.training import hardware
from roadrank.training.config import TrainerSettings
from roadrank.training.data import Dataset, Examples, RoadDataModule
from roadrank.training.epochs import EpochEnd, Metrics
from roadrank.training.losses import loss_function
from roadrank.training.module import Diverged, RiskModule
from roadrank.training.recipe import Recipe

log = logging.getLogger(__name__)
for _name in ("lightning", "lightning.pytorch", "lightning.fabric"):
    logging.getLogger(_name).setLevel(logging.WARNING)
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # what repeatable results on a GPU need


@dataclass(frozen=True)
class Stage:
    """A named part of a run. With a folder, it keeps its progress there and goes on from it."""

    name: str
    folder: Path | None = None
    report: Callable[[int, Metrics], None] = lambda epoch, metrics: None

    def part(self, name: str) -> "Stage":
        return Stage(f"{self.name}, {name}", self.folder)

    def file(self, suffix: str) -> Path | None:
        return self.folder / f"{self.name}{suffix}" if self.folder else None


def fit(recipe: Recipe, dataset: Dataset, rows: Ints, validation: Ints, stage: Stage) -> Network:
    """Learns from `rows`. `validation` is only watched, for reports and early stopping."""
    torch.manual_seed(recipe.seed)
    network = recipe.network().to(device := hardware.device(recipe.trainer))
    if isinstance(network, Ensemble) and recipe.members:
        for number, member in enumerate(recipe.members):
            trained = fit(member, dataset, rows, validation, stage.part(f"member {number + 1}"))
            network.members[number].load_state_dict(trained.state_dict())
        return network.eval()

    torch.set_num_threads(hardware.threads(recipe.trainer, network))
    examples = dataset.examples(recipe.config["features"], device)
    if not recipe.start:
        for module in network.modules():
            if isinstance(module, Standardise):
                module.fit(examples.values[:, examples.step_rows(rows)])
    if recipe.tutor.roads:
        tutor = stage.part("tutor")
        _once(network, tutor, lambda: _tutor(network, recipe, dataset, rows, tutor))

    def validate() -> Metrics:
        if not len(validation):
            return {}
        logit, failed = predict(network, examples, validation), dataset.results.failed[validation]
        return {"validation_loss": log_loss(failed, logit), "validation_auc": auc(failed, logit)}

    def learn() -> None:
        taught = isinstance(network, HazardNetwork) and bool(recipe.start or recipe.tutor.roads)
        _optimise(
            network, recipe, recipe.trainer, _anchored(network, examples) if taught else examples, rows, stage, validate
        )

    if recipe.trainer.max_epochs:
        _once(network, stage, learn)
    return network.eval()


@torch.no_grad()
def predict(network: Network, examples: Examples, rows: Ints) -> Floats:
    network.eval()
    batches = examples.batches(rows, 128, network.gap_steps)
    logit = torch.cat([network(batch["steps"], batch["places"])["logit"] for batch in batches])
    if not logit.isfinite().all():
        raise Diverged("the network's scores are not finite; lower trainer.learning_rate")
    return logit.double().cpu().numpy()


def _once(network: Network, stage: Stage, learn: Callable[[], None]) -> None:
    finished = stage.file(".pt")
    if finished and finished.exists():
        network.load_state_dict(torch.load(finished, "cpu", weights_only=True))
        return
    learn()
    if finished:
        with replacing(finished) as draft:
            torch.save(network.state_dict(), draft)


def _tutor(network: Network, recipe: Recipe, dataset: Dataset, rows: Ints, stage: Stage) -> None:
    tutor, rng, device = recipe.tutor, np.random.default_rng(recipe.seed), hardware.device(recipe.trainer)
    drivers = random_drivers(rng)
    if tutor.fit_rounds:
        with progress.task(f"{stage.name}: fitting the stand-in driver", tutor.fit_rounds) as advance:
            drivers = fit_drivers(dataset.results.take(rows), tutor.fit_rounds, rng, advance)
    with progress.task(f"{stage.name}: driving {tutor.roads:,} generated roads"):
        roads = lesson_roads(tutor.roads)
        examples = Examples.of(roads, feature_set(recipe.config["features"]), device)
        taught = lessons(roads, examples.counts, recipe.config["features"]["step_m"], drivers, rng)
    examples.per_step["survival"] = torch.from_numpy(taught.survival).to(device)
    examples.per_step["traces"] = torch.from_numpy(taught.traces).T.contiguous().to(device)
    settings = replace(recipe.trainer, max_epochs=tutor.epochs, learning_rate=tutor.learning_rate, batch_size=64)
    settings = replace(settings, weight_decay=0.02, schedule="one_cycle", average_from_epoch=None, patience=None)
    _optimise(network, recipe, settings, examples, np.arange(len(roads)), stage, dict)


@torch.no_grad()
def _anchored(network: Network, examples: Examples) -> Examples:
    """Adds the network's present traces as targets, so that a few real outcomes do not wash out what it was taught."""
    batches = examples.batches(np.arange(len(examples.counts)), 128, network.gap_steps)
    traces = torch.cat([network(batch["steps"], batch["places"])["traces"][batch["places"] > 0] for batch in batches])
    return replace(examples, per_step={"traces": traces})


def _optimise(
    network: Network,
    recipe: Recipe,
    settings: TrainerSettings,
    examples: Examples,
    rows: Ints,
    stage: Stage,
    validate: Callable[[], Metrics],
) -> None:
    device, checkpoint = examples.values.device, stage.file(".ckpt")
    data = RoadDataModule(examples, rows, settings.batch_size, network.gap_steps, recipe.seed)
    loss = loss_function(recipe.config["loss"])
    module = RiskModule(network.train(), loss, settings, settings.max_epochs * data.batches_per_epoch)
    resumed = checkpoint if checkpoint and checkpoint.exists() else None
    if resumed:
        log.info("Resuming %s from its checkpoint", stage.name)
    with progress.task(stage.name, settings.max_epochs) as advance:

        def report(epoch: int, metrics: Metrics) -> None:
            advance(completed=epoch)
            stage.report(epoch, metrics)

        epoch_end = EpochEnd(validate, report, checkpoint)
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            precision=hardware.precision(settings, network),
            max_epochs=settings.max_epochs,
            deterministic="warn" if device.type == "cuda" else None,
            callbacks=[epoch_end],
            plugins=[LightningEnvironment()],  # one process, also inside a SLURM job
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(module, datamodule=data, ckpt_path=resumed, weights_only=True)
        except SystemExit as exit_:  # Lightning's answer to Ctrl-C
            raise KeyboardInterrupt from exit_
    if weights := epoch_end.kept_weights:
        network.load_state_dict(weights)
    network.to(device)  # Lightning leaves it on the CPU
