"""One fit: from a recipe and some rows of a data set to a trained network."""

import logging
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import lightning
import numpy as np
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ModelCheckpoint

from roadrank.arrays import Floats, Ints
from roadrank.errors import UserError
from roadrank.evaluation.metrics import log_loss
from roadrank.networks.base import Network, Standardise, head_count
from roadrank.networks.ensemble import Ensemble
from roadrank.networks.hazard import HazardNetwork
from roadrank.registry.connection import registry_errors
from roadrank.registry.runs import Run
from roadrank.results.target import OUTCOME
from roadrank.system import progress
from roadrank.system.places import atomic_write
from roadrank.training import hardware
from roadrank.training.callbacks import AverageFromEpoch, EpochReport, Metrics, callbacks_of
from roadrank.training.data import Dataset, Examples
from roadrank.training.loading import RoadDataModule
from roadrank.training.losses import loss_function
from roadrank.training.module import Diverged, RiskModule
from roadrank.training.recipe import Recipe
from roadrank.training.targets import with_margins, with_traces
from roadrank.training.tracking import RunLogger
from roadrank.training.trainer import trainer_for

log = logging.getLogger(__name__)

# To choose the head that a set-up starts from. Both were set by judgement: 2,000 results give an
# AUC to about 0.01, and another head must beat the default one by twice that.
_MAX_RESULTS_TO_CHOOSE_BY = 2000
_MIN_AUC_GAIN = 0.02
# To find the corner hazard that a set-up starts from. By judgement: training can make up a factor
# of 4, and seven such steps leave a hazard that no longer matters.
_CORNER_HAZARD_STEP = 0.25
_MAX_CORNER_HAZARD_STEPS = 7


@dataclass(frozen=True)
class Tracking:
    """Where one fit keeps its checkpoints and sends its metrics."""

    name: str
    folder: Path | None = None  # with a folder, the fit resumes from what it finds there
    run: Run | None = None
    report: Callable[[int, Metrics], None] = lambda epoch, metrics: None
    prefix: str = ""  # of the metrics' names in MLflow

    def of_member(self, number: int, epochs_before: int) -> "Tracking":
        """For a member of an ensemble, whose epochs are counted on from the earlier members'."""

        def report(epoch: int, metrics: Metrics) -> None:
            self.report(epochs_before + epoch, metrics)

        name = f"{self.name}, member {number}"
        return replace(self, name=name, report=report, prefix=f"member_{number}")


def fit(
    recipe: Recipe, dataset: Dataset, rows: Ints, validation: Ints, tracking: Tracking
) -> Network:
    """Learns from `rows`. The rows in `validation` serve for metrics and early stopping."""
    seed = recipe.config.seed
    torch.manual_seed(seed)
    device = hardware.device(recipe.trainer)
    network = recipe.network().to(device)
    if isinstance(network, Ensemble) and recipe.members:
        epochs_before = 0
        for index, member in enumerate(recipe.members):
            member_tracking = tracking.of_member(index + 1, epochs_before)
            network.members[index] = fit(member, dataset, rows, validation, member_tracking)
            epochs_before += member.trainer.max_epochs
        return network.eval()

    torch.set_num_threads(hardware.threads(recipe.trainer, network))
    examples = dataset.examples(recipe.config.features, device)
    if not recipe.weights:
        _fit_input_scaling(network, examples, rows)
    if isinstance(network, HazardNetwork) and not _makes_starting_weights(recipe, dataset):
        network.keep_heads(_starting_heads(network, recipe, examples, dataset, rows))
    if not recipe.trainer.max_epochs:
        return network.eval()

    if recipe.trainer.margin_weight and dataset.target.kind == OUTCOME:
        examples = with_margins(examples, dataset, rows)
    if isinstance(network, HazardNetwork):
        _lower_corner_hazards(network, examples, dataset, rows)
        examples = with_traces(examples, dataset, rows, network, recipe)
    batch_size = recipe.trainer.batch_size_for(len(rows))
    data = RoadDataModule(examples, rows, validation, batch_size, network.gap_steps, seed)
    loss = loss_function(recipe.config.loss)
    module = RiskModule(network, loss, recipe.trainer, seed, dataset.target.kind)
    optimise(module, data, recipe, tracking)
    return network.eval()


def predict(network: Network, examples: Examples, rows: Ints, output: str = "logit") -> Floats:
    """One of the network's outputs for these rows, each under its own head."""
    if not len(rows):
        return np.zeros(0)
    batch_rows = []
    batch_values = []
    for prediction in examples.outputs(network, rows):
        batch_rows.append(prediction.rows)
        batch_values.append(prediction.outputs[output].double().cpu().numpy())
    values = np.concatenate(batch_values)
    if not np.isfinite(values).all():
        raise Diverged("the network's scores are not finite; lower trainer.learning_rate")
    # Batches put long roads last, so the values go back into the order that was asked for.
    position_of_row = np.zeros(len(examples), np.int64)
    position_of_row[np.concatenate(batch_rows)] = np.arange(len(values))
    return np.asarray(values[position_of_row[rows]])


def _fit_input_scaling(network: Network, examples: Examples, rows: Ints) -> None:
    for module in network.modules():
        if isinstance(module, Standardise):
            module.fit(examples.values[:, examples.step_rows(rows)])


def _makes_starting_weights(recipe: Recipe, dataset: Dataset) -> bool:
    """Whether it only pre-trains. Such a network keeps a head for each stand-in's set-up."""
    only_pretrains = bool(recipe.config.tutor.roads) and not recipe.trainer.max_epochs
    return only_pretrains and len(dataset.set_ups) == 1


def _starting_heads(
    network: HazardNetwork, recipe: Recipe, examples: Examples, dataset: Dataset, rows: Ints
) -> list[int]:
    """For each set-up of the data set, which of the network's present heads it starts from."""
    if head_count(network) == 1:
        return [0] * len(dataset.set_ups)
    if recipe.init_card and not recipe.trainer.max_epochs:
        # A model that is taken as it is chooses its heads as it does when it ranks.
        known = [head.set_up for head in recipe.init_card.heads]
        return [set_up.nearest(known) for set_up in dataset.set_ups]
    return [
        _best_head(network, examples, dataset, rows[dataset.head[rows] == head])
        for head in range(len(dataset.set_ups))
    ]


def _best_head(network: HazardNetwork, examples: Examples, dataset: Dataset, rows: Ints) -> int:
    """The head that ranks these results best, or the default head where that is unclear."""
    rows = rows[:_MAX_RESULTS_TO_CHOOSE_BY]
    # Without its targets, a batch names no head, which the network may not have yet.
    logits = predict(network, replace(examples, targets={}), rows, "driver_logits")
    logits_by_head = logits.reshape(len(rows), head_count(network)).T
    scores = np.nan_to_num([dataset.target.score(rows, logit) for logit in logits_by_head])
    default_head = 0
    if scores.max() > scores[default_head] + _MIN_AUC_GAIN:
        return int(scores.argmax())
    return default_head


def _lower_corner_hazards(
    network: HazardNetwork, examples: Examples, dataset: Dataset, rows: Ints
) -> None:
    """Lowers each head's corner hazard for as long as that fits its results on corners better.

    It starts so high that a corner is sure to fail. Where many corners pass, the optimiser would
    spend most of the epochs on this one weight, and learn nothing else meanwhile.
    """
    if network.corners is None:
        return
    channel, threshold = network.corners
    corner_steps = np.flatnonzero((examples.values[channel].abs() > threshold).cpu().numpy())
    corners_before_start = corner_steps.searchsorted(examples.starts[rows])
    corners_before_end = corner_steps.searchsorted(examples.starts[rows] + examples.counts[rows])
    rows = rows[corners_before_end > corners_before_start]
    failed = dataset.results.failed
    for head in np.unique(dataset.head[rows[~failed[rows]]]):
        head_rows = rows[dataset.head[rows] == head][:_MAX_RESULTS_TO_CHOOSE_BY]
        best_loss = log_loss(failed[head_rows], predict(network, examples, head_rows))
        for _ in range(_MAX_CORNER_HAZARD_STEPS):
            network.scale_corner_hazard(head, _CORNER_HAZARD_STEP)
            loss = log_loss(failed[head_rows], predict(network, examples, head_rows))
            if loss >= best_loss:
                network.scale_corner_hazard(head, 1 / _CORNER_HAZARD_STEP)
                break
            best_loss = loss


def optimise(module: RiskModule, data: RoadDataModule, recipe: Recipe, tracking: Tracking) -> None:
    """Runs Lightning's training loop, or what is left of it after an interruption.

    The network ends with its averaged weights, or else a monitored checkpoint's, or else its last.
    """
    device = data.examples.values.device
    with (
        closing(data),
        tempfile.TemporaryDirectory() as scratch,
        progress.task(tracking.name, recipe.trainer.max_epochs) as advance,
    ):
        folder = tracking.folder / tracking.name if tracking.folder else Path(scratch)
        finished = folder / "finished.pt"
        if finished.exists():
            module.load_state_dict(torch.load(finished, "cpu", weights_only=True))
            return

        callbacks = _callbacks(recipe, folder, resumable=tracking.folder is not None)
        callbacks.append(EpochReport(lambda epoch, _: advance(completed=epoch)))
        callbacks.append(EpochReport(tracking.report))
        logger = RunLogger(tracking.run, tracking.prefix) if tracking.run else None
        trainer = trainer_for(recipe, module.network, callbacks, logger)

        checkpoint = None
        if zipfile.is_zipfile(folder / "last.ckpt"):  # one that a crash cut short is no zip file
            checkpoint = folder / "last.ckpt"
            log.info("Resuming %s from its checkpoint", tracking.name)
        _run(trainer, module, data, checkpoint)
        _restore_best_weights(module, trainer, callbacks)
        if tracking.folder:
            with atomic_write(finished) as draft:
                torch.save(module.state_dict(), draft)
    module.to(device)  # Lightning leaves it on the CPU


def _callbacks(recipe: Recipe, folder: Path, resumable: bool) -> list[lightning.Callback]:
    """The recipe's callbacks. Checkpoints that name no folder go into `folder`."""
    callbacks = []
    for callback in callbacks_of(recipe.config.callbacks, recipe.trainer):
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            if not callback.monitor and not resumable:
                continue  # nothing would ever read it
            callback.dirpath = str(folder)
        callbacks.append(callback)
    return callbacks


def _run(
    trainer: lightning.Trainer, module: RiskModule, data: RoadDataModule, checkpoint: Path | None
) -> None:
    try:
        with registry_errors():
            trainer.fit(module.train(), datamodule=data, ckpt_path=checkpoint, weights_only=True)
    except SystemExit as error:  # Lightning's answer to Ctrl-C
        raise KeyboardInterrupt from error
    except MisconfigurationException as error:
        raise UserError(f"Lightning: {' '.join(str(error).split())}") from error


def _restore_best_weights(
    module: RiskModule, trainer: lightning.Trainer, callbacks: list[lightning.Callback]
) -> None:
    """From the first checkpoint that monitors a metric, unless the weights were averaged."""
    for callback in callbacks:
        if isinstance(callback, AverageFromEpoch) and callback.has_started(trainer):
            return
    for callback in callbacks:
        if isinstance(callback, ModelCheckpoint) and callback.monitor and callback.best_model_path:
            checkpoint = torch.load(callback.best_model_path, "cpu", weights_only=True)
            # WeightAveraging stores its mean as `state_dict`, and the live weights beside it.
            module.load_state_dict(checkpoint.get("current_model_state", checkpoint["state_dict"]))
            return
