"""The whole of `roadrank train`: cross-validate, fit, calibrate, export, register."""

import contextlib
import logging
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version as installed_version
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from roadrank import progress
from roadrank.arrays import Bools, Floats
from roadrank.evaluation.comparison import clusters_of_each_outcome
from roadrank.evaluation.metrics import auc
from roadrank.networks.base import Network
from roadrank.places import home
from roadrank.ranking import durations, logistic
from roadrank.ranking.card import Card
from roadrank.ranking.model import Model
from roadrank.registry.runs import Run
from roadrank.registry.versions import Registry, Version
from roadrank.roads import store
from roadrank.roads.identity import RoadIndex, road_numbers
from roadrank.roads.splits import folds
from roadrank.training import hardware, tracking
from roadrank.training.config import Config
from roadrank.training.data import Dataset
from roadrank.training.epochs import Metrics
from roadrank.training.export import export, with_card
from roadrank.training.fitting import Stage, fit, predict
from roadrank.training.recipe import Recipe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    model: Model


def train_and_register(recipe: Recipe, dataset: Dataset, parent_run: str | None = None) -> Version:
    registry = Registry(registered_name(recipe, dataset), create=True)
    registry.check_writable()
    if registry.name != "roadrank" and not registry.has_versions():
        log.info("Starting the new model name %s", registry.name)
    store.keep(dataset.results)
    with _checkpoints(recipe, dataset) as folder, Run.start(registry.client, "train", parent_run).running() as run:
        tracking.log_setup(run, recipe.config, dataset)
        trained = train(recipe, dataset, folder, lambda epoch, metrics: run.log_metrics({epoch: metrics}))
        model, card = trained.model.onnx_bytes, trained.model.card
        run.log_metrics({recipe.trainer.max_epochs + 1: card.metrics})
        tracking.log_model(run, model)
        return registry.register(run.id, model, card.lineage, card.metrics)


def registered_name(recipe: Recipe, dataset: Dataset) -> str:
    name = str(recipe.config["model_name"])
    return f"{name.removesuffix('-simulated')}-simulated" if dataset.results.origin == "simulated" else name


def train(recipe: Recipe, dataset: Dataset, folder: Path | None, report: Callable[[int, Metrics], None]) -> Trained:
    results, splits = dataset.results, dataset.splits
    fresh = fresh_rows(recipe, dataset)
    out_of_fold = cross_validate(recipe, dataset, count, folder) if (count := _fold_count(recipe, dataset)) else None
    seen = np.ones(len(results), bool) if recipe.trainer.refit else ~splits.test
    # Without folds, the validation split is all that is left to calibrate on.
    watched = splits.validation if out_of_fold is None else _stopping_rows(recipe, dataset, seen)
    network = _fit_on(recipe, dataset, seen, watched, Stage("training", folder, report))

    examples = dataset.examples(recipe.config["features"], hardware.device(recipe.trainer))
    logit, metrics = predict(network, examples, np.arange(len(results))), {}
    held_out = {"validation_auc": (watched & fresh, logit), "test_auc": (~seen & fresh, logit)}
    if out_of_fold is not None:
        held_out["cross_validated_auc"] = (fresh, out_of_fold)
    for name, (rows, scores) in held_out.items():
        if np.isfinite(value := auc(results.failed[rows], scores[rows])):
            metrics[name] = value
    rows, scores = (seen & fresh, out_of_fold) if out_of_fold is not None else (watched & fresh, logit)

    calibration = calibration_for(scores[rows], results.failed[rows])
    model = package(network, recipe, dataset, seen, calibration, metrics)
    if out_of_fold is not None:
        model = Model(
            with_card(model.onnx_bytes, model.card.with_out_of_fold(results.signatures, out_of_fold)), model.label
        )
    return Trained(model)


def package(
    network: Network, recipe: Recipe, dataset: Dataset, seen: Bools, calibration: tuple[float, float], metrics: Metrics
) -> Model:
    """The model file of a network that was shaped by the `seen` rows."""
    known = dataset.results.take(seen)
    outcomes = [recipe.inherited(), (known.signatures, known.failed)]
    all_seen = np.unique(np.vstack([np.column_stack(part) for part in outcomes]), axis=0).astype(float)
    card = Card(
        features=recipe.config["features"],
        network=recipe.config["model"],
        gap_steps=network.gap_steps,
        calibration=calibration,
        lineage=_lineage(recipe, dataset),
        metrics=metrics,
        seen_signatures=all_seen[:, :-1],
        seen_failed=all_seen[:, -1] > 0,
    )
    with progress.task("exporting to ONNX"):
        untimed = Model(export(network, card), "the exported model")
    seconds = durations.fit(untimed.score(known.roads).duration_terms, known.failed, known.duration_s, None)
    card = replace(card, seconds=None if seconds is None else seconds.tolist())
    return Model(with_card(untimed.onnx_bytes, card), untimed.label)


def fresh_rows(recipe: Recipe, dataset: Dataset) -> Bools:
    """The results that the starting weights have not seen, and which alone can measure anything."""
    fresh = ~RoadIndex(recipe.inherited()[0]).contains(dataset.results.signatures)
    if not fresh.all():
        log.info("The starting weights have seen %d of these roads, which no figure will count", (~fresh).sum())
    return fresh


def cross_validate(recipe: Recipe, dataset: Dataset, count: int, folder: Path | None) -> Floats:
    fold, logit = folds(dataset.results, count, recipe.seed, dataset.split_by), np.zeros(len(dataset.results))
    examples = dataset.examples(recipe.config["features"], hardware.device(recipe.trainer))
    for number in range(count):
        rest = fold != number
        network = fit_fold(recipe, dataset, rest, Stage(f"fold {number + 1} of {count}", folder))
        logit[~rest] = predict(network, examples, np.flatnonzero(~rest))
    logit[RoadIndex(recipe.inherited()[0]).contains(dataset.results.signatures)] = np.nan
    return logit


def fit_fold(recipe: Recipe, dataset: Dataset, rows: Bools, stage: Stage) -> Network:
    """Learns from these rows alone, early stopping included."""
    return _fit_on(recipe, dataset, rows, _stopping_rows(recipe, dataset, rows), stage)


def _fit_on(recipe: Recipe, dataset: Dataset, rows: Bools, watched: Bools, stage: Stage) -> Network:
    return fit(recipe, dataset, np.flatnonzero(rows & ~watched), np.flatnonzero(watched), stage)


def _stopping_rows(recipe: Recipe, dataset: Dataset, rows: Bools) -> Bools:
    stops_early = any(part.trainer.patience for part in recipe.members or [recipe])
    return rows & dataset.splits.validation & stops_early


def _fold_count(recipe: Recipe, dataset: Dataset) -> int:
    if recipe.trainer.folds is not None:
        return recipe.trainer.folds
    results, test = dataset.results, dataset.splits.test
    fewest = min(clusters_of_each_outcome(results.failed[test], road_numbers(results.signatures)[test]))
    ample = recipe.config["gate"]["ample_roads_of_each_outcome"] // (3 if hardware.is_large(recipe.network()) else 1)
    if not recipe.trainer.refit and fewest >= ample:
        return 0
    return 5 if dataset.split_by == "geometry" else min(5, len(np.unique(getattr(results, dataset.split_by))))


def calibration_for(logit: Floats, failed: Bools) -> tuple[float, float]:
    basis = np.stack([np.ones(len(logit)), logit], 1)
    (intercept, slope), _ = logistic.fit(basis, failed.astype(float), np.array([0.0, 1.0]), np.diag([1.0, 4.0]))
    return float(intercept), max(float(slope), 0.05)  # calibration never turns the order round


def _lineage(recipe: Recipe, dataset: Dataset) -> Config:
    """A model file travels, so it names its data by fingerprint and holds no path."""

    def public(part: Recipe) -> Config:
        config = {key: part.config[key] for key in ("features", "model", "loss", "trainer", "tutor", "seed")}
        start = part.start.label if part.start else None
        config["init"] = Path(start).name if start and not start.startswith("models:") else start
        return config | ({"members": [public(member) for member in part.members]} if part.members else {})

    commit = None
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        commit = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return {
        "data": dataset.results.fingerprint,
        "results": len(dataset.results),
        "origin": dataset.results.origin,
        "split_by": dataset.split_by,
        "commit": commit,
        "roadrank": installed_version("roadrank"),
        "config": public(recipe),
    }


@contextlib.contextmanager
def _checkpoints(recipe: Recipe, dataset: Dataset) -> Iterator[Path | None]:
    """A folder that the same command finds again, until it has succeeded."""
    folder = home() / "checkpoints" / f"{recipe.digest}-{dataset.results.fingerprint}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:  # the same command is running elsewhere, and the checkpoints are its own
        yield None
        return
    with lock:
        yield folder
        shutil.rmtree(folder)
