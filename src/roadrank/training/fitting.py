"""From a recipe and some rows of a data set to a trained network."""

import inspect
import logging
import os
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar

from roadrank.arrays import Floats, Ints
from roadrank.config.composing import instantiated
from roadrank.config.schema import OWN_TRAINER_KEYS
from roadrank.errors import UserError, require
from roadrank.evaluation.metrics import auc
from roadrank.networks.base import Network, Standardise
from roadrank.networks.ensemble import Ensemble
from roadrank.networks.hazard import HazardNetwork
from roadrank.registry.connection import registry_errors
from roadrank.registry.runs import Run
from roadrank.system import progress
from roadrank.system.places import replacing
from roadrank.training import hardware
from roadrank.training.callbacks import AverageFromEpoch, EpochReport, Metrics, callbacks_of
from roadrank.training.data import Dataset, Examples, RoadDataModule
from roadrank.training.losses import loss_function
from roadrank.training.module import Diverged, RiskModule
from roadrank.training.recipe import Recipe
from roadrank.training.targets import with_margins, with_traces
from roadrank.training.tracking import RunLogger

_ROADS_TO_CHOOSE_BY = 2000

log = logging.getLogger(__name__)
for _name in ("lightning", "lightning.pytorch", "lightning.fabric"):
    logging.getLogger(_name).setLevel(logging.WARNING)
logging.getLogger("lightning.pytorch.profilers").setLevel(logging.INFO)
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # what repeatable results on a GPU need


@dataclass(frozen=True)
class Tracking:
    """Where one fit keeps its checkpoints and sends its metrics. With a folder, it resumes from there."""

    name: str
    folder: Path | None = None
    run: Run | None = None
    report: Callable[[int, Metrics], None] = lambda epoch, metrics: None
    prefix: str = ""  # of the metrics in MLflow

    def of_member(self, number: int, epochs_before: int) -> "Tracking":
        def report(epoch: int, metrics: Metrics) -> None:
            self.report(epochs_before + epoch, metrics)

        return replace(
            self, name=f"{self.name}, member {number}", report=report, prefix=f"member_{number}"
        )


def fit(
    recipe: Recipe, dataset: Dataset, rows: Ints, validation: Ints, tracking: Tracking
) -> Network:
    """Learns from `rows`. `validation` serves metrics and early stopping."""
    torch.manual_seed(recipe.config.seed)
    network = recipe.network().to(device := hardware.device(recipe.trainer))
    if isinstance(network, Ensemble) and recipe.members:
        epochs = 0
        for number, member in enumerate(recipe.members):
            trained = fit(member, dataset, rows, validation, tracking.of_member(number + 1, epochs))
            network.members[number] = trained
            epochs += member.trainer.max_epochs
        return network.eval()

    torch.set_num_threads(hardware.threads(recipe.trainer, network))
    examples = dataset.examples(recipe.config.features, device)
    if not recipe.weights:
        for module in network.modules():
            if isinstance(module, Standardise):
                module.fit(examples.values[:, examples.step_rows(rows)])
    only_pretrained = (
        recipe.config.tutor.roads and not recipe.trainer.max_epochs and len(dataset.set_ups) == 1
    )
    if (
        isinstance(network, HazardNetwork) and not only_pretrained
    ):  # starting weights keep a head for each stand-in
        network.keep_heads(_starting_heads(network, recipe, examples, dataset, rows))
    if recipe.trainer.max_epochs:
        if recipe.trainer.margin_weight:
            examples = with_margins(examples, dataset, rows)
        if isinstance(network, HazardNetwork):
            examples = with_traces(examples, dataset, network, recipe)
        batch_size = recipe.trainer.batch_size_for(len(rows))
        data = RoadDataModule(
            examples, rows, validation, batch_size, network.gap_steps, recipe.config.seed
        )
        optimise(
            RiskModule(
                network, loss_function(recipe.config.loss), recipe.trainer, recipe.config.seed
            ),
            data,
            recipe,
            tracking,
        )
    return network.eval()


def predict(network: Network, examples: Examples, rows: Ints, output: str = "logit") -> Floats:
    """Each road's under its own driver."""
    parts = [
        (group, outputs[output].double().cpu().numpy())
        for group, _, outputs in examples.outputs(network, rows)
    ]
    logit = np.zeros((len(examples.counts), *(parts[0][1].shape[1:] if parts else ())))
    for group, values in parts:
        logit[group] = values
    if not np.isfinite(logit).all():
        raise Diverged("the network's scores are not finite; lower trainer.learning_rate")
    return logit[rows]


def _starting_heads(
    network: HazardNetwork, recipe: Recipe, examples: Examples, dataset: Dataset, rows: Ints
) -> list[int]:
    """For each driver of the results, the head that ranks them best so far. The first wins where that is unclear."""
    if network.drivers == 1:
        return [0] * len(dataset.set_ups)
    if (
        recipe.init_card and not recipe.trainer.max_epochs
    ):  # a model that is taken as it is chooses as it does alone
        return [
            set_up.nearest([own.set_up for own in recipe.init_card.heads])
            for set_up in dataset.set_ups
        ]
    heads = []
    for driver in range(len(dataset.set_ups)):
        own = rows[dataset.head[rows] == driver][:_ROADS_TO_CHOOSE_BY]
        logits = predict(network, replace(examples, per_road={}), own, "driver_logits").reshape(
            len(own), network.drivers
        )
        aucs = np.nan_to_num([auc(dataset.results.failed[own], logit) for logit in logits.T])
        heads.append(int(aucs.argmax()) if aucs.max() > aucs[0] + 0.02 else 0)
    return heads


def optimise(module: RiskModule, data: RoadDataModule, recipe: Recipe, tracking: Tracking) -> None:
    """Leaves the network with its averaged weights, or else a monitored checkpoint's best, or else its last."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        progress.task(tracking.name, recipe.trainer.max_epochs) as advance,
    ):
        folder = tracking.folder / tracking.name if tracking.folder else Path(scratch)
        finished, last = folder / "finished.pt", folder / "last.ckpt"
        if finished.exists():
            module.load_state_dict(torch.load(finished, "cpu", weights_only=True))
            return
        callbacks = []
        for callback in callbacks_of(recipe.config.callbacks, recipe.trainer):
            if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
                callback.dirpath = str(folder)
                if not (callback.monitor or tracking.folder):  # nothing would resume from it
                    continue
            callbacks.append(callback)
        reports = [
            EpochReport(lambda epoch, _: advance(completed=epoch)),
            EpochReport(tracking.report),
        ]
        trainer = _trainer(recipe, module.network, [*callbacks, *reports], tracking)
        if resumes := zipfile.is_zipfile(last):
            log.info("Resuming %s from its checkpoint", tracking.name)
        try:
            with registry_errors():
                trainer.fit(
                    module.train(),
                    datamodule=data,
                    ckpt_path=last if resumes else None,
                    weights_only=True,
                )
        except SystemExit as exit_:  # Lightning's answer to Ctrl-C
            raise KeyboardInterrupt from exit_
        except MisconfigurationException as error:
            raise UserError(f"Lightning: {' '.join(str(error).split())}") from error
        averaged = any(
            isinstance(c, AverageFromEpoch) and trainer.current_epoch >= c.epoch for c in callbacks
        )
        best = next(
            (c.best_model_path for c in callbacks if isinstance(c, ModelCheckpoint) and c.monitor),
            None,
        )
        if best and not averaged:
            checkpoint = torch.load(best, "cpu", weights_only=True)
            module.load_state_dict(checkpoint.get("current_model_state", checkpoint["state_dict"]))
        if tracking.folder:
            with replacing(finished) as draft:
                torch.save(module.state_dict(), draft)
    module.to(data.examples.values.device)  # Lightning leaves it on the CPU


def _trainer(
    recipe: Recipe, network: Network, callbacks: list[lightning.Callback], tracking: Tracking
) -> lightning.Trainer:
    device = hardware.device(recipe.trainer)
    arguments: dict[str, Any] = {
        "accelerator": device.type,
        "devices": [device.index] if device.type == "cuda" else 1,
        "precision": hardware.precision(recipe.trainer, network),
        "max_epochs": recipe.trainer.max_epochs,
        "gradient_clip_val": 1.0,
        "deterministic": "warn" if device.type == "cuda" else None,
        "callbacks": callbacks,
        "plugins": [LightningEnvironment()],  # one process, also inside a SLURM job
        "logger": RunLogger(tracking.run, tracking.prefix) if tracking.run else False,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": any(
            isinstance(callback, ModelCheckpoint) for callback in callbacks
        ),
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
        "enable_model_summary": False,
    }
    given = {
        key: value for key, value in recipe.config.trainer.items() if key not in OWN_TRAINER_KEYS
    }
    for key in given:
        require(
            key in inspect.signature(lightning.Trainer).parameters,
            f"Lightning's Trainer has no argument {key!r}",
        )
    arguments |= instantiated(given, "trainer")
    if not arguments["enable_checkpointing"]:
        arguments["callbacks"] = [
            callback for callback in callbacks if not isinstance(callback, ModelCheckpoint)
        ]
    try:
        trainer = lightning.Trainer(**arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"trainer: {' '.join(str(error).split())}") from error
    require(trainer.world_size == 1, "one fit runs on one device; a sweep's workers use several")
    return trainer
