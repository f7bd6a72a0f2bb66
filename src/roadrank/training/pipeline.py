"""From a recipe and a data set to a model file: pre-train, cross-validate, fit, calibrate, export."""

import contextlib
import logging
import subprocess
from dataclasses import replace
from importlib.metadata import version as installed_version

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.config.composing import Values
from roadrank.evaluation.metrics import auc
from roadrank.evaluation.significance import clusters_of_each_outcome
from roadrank.networks.base import Network
from roadrank.ranking import durations, logistic
from roadrank.ranking.card import NO_HEAD, Calibration, Card, Head
from roadrank.ranking.model import Model
from roadrank.roads.identity import RoadIndex, road_numbers
from roadrank.roads.splits import folds, groups
from roadrank.system import progress
from roadrank.training import hardware
from roadrank.training.callbacks import enabled
from roadrank.training.data import Dataset
from roadrank.training.export import export, with_card
from roadrank.training.fitting import Tracking, fit, predict
from roadrank.training.pretraining import pretrained
from roadrank.training.recipe import Recipe

log = logging.getLogger(__name__)

_AMPLE_CAMPAIGNS = 20


def train(recipe: Recipe, dataset: Dataset, tracking: Tracking) -> Model:
    results, splits, lineage = dataset.results, dataset.splits, _lineage(recipe, dataset)
    fresh, recipe = fresh_rows(recipe, dataset), pretrained(recipe, tracking.folder)
    if len(dataset.set_ups) > 1:
        log.info(
            "Learning %d set-ups apart: %s",
            len(dataset.set_ups),
            "; ".join(map(str, dataset.set_ups)),
        )
    if not fresh.all():
        log.info(
            "The starting weights have seen %d of these roads, which no figure will count",
            (~fresh).sum(),
        )
    out_of_fold = np.where(
        fresh, cross_validate(recipe, dataset, _fold_count(recipe, dataset), tracking), np.nan
    )
    has_folds = np.isfinite(out_of_fold)
    seen = np.ones(len(results), bool) if recipe.trainer.refit else ~splits.test
    # Without folds, the validation split is all that is left to calibrate on.
    validation = (
        _stopping_rows(recipe, dataset, seen)
        if has_folds.any() or recipe.trainer.refit
        else splits.validation
    )
    network = fit(
        recipe, dataset, np.flatnonzero(seen & ~validation), np.flatnonzero(validation), tracking
    )

    examples = dataset.examples(recipe.config.features, hardware.device(recipe.trainer))
    logit = predict(network, examples, np.arange(len(results)))
    held_out = {
        "validation_auc": (validation & fresh, logit),
        "test_auc": (~seen & fresh, logit),
        "cross_validated_auc": (has_folds, out_of_fold),
    }
    metrics = {
        name: auc(results.failed[rows], scores[rows], dataset.head[rows])
        for name, (rows, scores) in held_out.items()
    }
    metrics = {name: value for name, value in metrics.items() if np.isfinite(value)}
    rows, scores = (
        (seen & has_folds, out_of_fold) if has_folds.any() else (validation & fresh, logit)
    )
    own_rows = [rows & (dataset.head == number) for number in range(len(dataset.set_ups))]
    calibrations = [calibration_for(scores[own], results.failed[own]) for own in own_rows]
    model = package(network, recipe, dataset, seen, calibrations)
    card = model.card.with_out_of_fold(results.signatures, out_of_fold, dataset.head)
    return Model(
        with_card(model.onnx_bytes, replace(card, lineage=lineage, metrics=metrics)), model.label
    )


def package(
    network: Network,
    recipe: Recipe,
    dataset: Dataset,
    seen: Bools,
    calibrations: list[Calibration] | None = None,
) -> Model:
    """The model file of a network that was shaped by the `seen` rows."""
    known, driver = dataset.results.take(seen), dataset.head[seen]
    signatures, failed, theirs = recipe.inherited()
    inherited_driver = np.where(theirs == 0, 0, NO_HEAD)
    parts = [(signatures, failed, inherited_driver), (known.signatures, known.failed, driver)]
    all_seen = np.unique(np.vstack([np.column_stack(part) for part in parts]), axis=0).astype(float)
    calibrations = calibrations or [(0.0, 1.0)] * len(dataset.set_ups)
    drivers = [Head(*own) for own in zip(dataset.set_ups, calibrations, strict=True)]
    card = Card(recipe.config.features, recipe.config.model, network.gap_steps, drivers)
    card = replace(
        card,
        seen_signatures=all_seen[:, :-2],
        seen_failed=all_seen[:, -2] > 0,
        seen_head=all_seen[:, -1].astype(int),
    )
    with progress.task("exporting to ONNX"):
        untimed = Model(export(network, card), "the exported model")
    for number in range(len(drivers)):
        own = known.take(driver == number)
        seconds = durations.fit(
            untimed.for_head(number).score(own.roads).duration_terms,
            own.failed,
            own.duration_s,
            None,
        )
        drivers[number] = replace(
            drivers[number], seconds=None if seconds is None else seconds.tolist()
        )
    return Model(with_card(untimed.onnx_bytes, replace(card, heads=drivers)), untimed.label)


def fresh_rows(recipe: Recipe, dataset: Dataset) -> Bools:
    """The results that the starting weights have not seen, and which alone can measure anything."""
    return ~RoadIndex(recipe.inherited()[0]).contains(dataset.results.signatures)


def cross_validate(recipe: Recipe, dataset: Dataset, count: int, tracking: Tracking) -> Floats:
    """For each result, the logit of a network that was trained without its fold; NaN if there are no folds."""
    logit = np.full(len(dataset.results), np.nan)
    if not count:
        return logit
    fold = folds(dataset.results, count, recipe.config.seed, dataset.split_by)
    for number in range(count):
        rest = fold != number
        network = fit_fold(
            recipe, dataset, rest, Tracking(f"fold {number + 1} of {count}", tracking.folder)
        )
        examples = dataset.examples(recipe.config.features, hardware.device(recipe.trainer))
        logit[~rest] = predict(network, examples, np.flatnonzero(~rest))
    return logit


def fit_fold(recipe: Recipe, dataset: Dataset, rows: Bools, tracking: Tracking) -> Network:
    """Learns from these rows alone, early stopping included."""
    stopping = _stopping_rows(recipe, dataset, rows)
    return fit(
        recipe, dataset, np.flatnonzero(rows & ~stopping), np.flatnonzero(stopping), tracking
    )


def _stopping_rows(recipe: Recipe, dataset: Dataset, rows: Bools) -> Bools:
    callbacks = [
        entry
        for part in recipe.members or [recipe]
        for entry in enabled(part.config.callbacks).values()
    ]
    return (
        rows
        & dataset.splits.validation
        & any(str(entry.get("monitor")).startswith("val") for entry in callbacks)
    )


def _fold_count(recipe: Recipe, dataset: Dataset) -> int:
    if recipe.config.trainer.get("fast_dev_run"):
        return 0
    if recipe.trainer.folds is not None:
        return recipe.trainer.folds
    results, test, group = (
        dataset.results,
        dataset.splits.test,
        groups(dataset.results, dataset.split_by),
    )
    fewest = min(
        clusters_of_each_outcome(results.failed[test], road_numbers(results.signatures)[test])
    )
    ample = recipe.config.gate.ample_roads_of_each_outcome // (
        3 if hardware.is_large(recipe.network()) else 1
    )
    enough = fewest >= ample and len(np.unique(group[test])) >= _AMPLE_CAMPAIGNS
    return 0 if enough and not recipe.trainer.refit else min(5, group.max() + 1)


def calibration_for(logit: Floats, failed: Bools) -> Calibration:
    basis = np.stack([np.ones(len(logit)), logit], 1)
    (intercept, slope), _ = logistic.fit(
        basis, failed.astype(float), np.array([0.0, 1.0]), np.diag([1.0, 4.0])
    )
    return float(intercept), max(float(slope), 0.05)  # calibration never turns the order round


def _lineage(recipe: Recipe, dataset: Dataset) -> Values:
    commit = None
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        commit = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return {
        "experiment": recipe.experiment,
        "recipe": recipe.digest,
        "data": dataset.results.fingerprint,
        "results": len(dataset.results),
        "origin": dataset.results.origin,
        "split_by": dataset.split_by,
        "last_run_at": float(np.nan_to_num(dataset.results.run_at).max()) or None,
        "commit": commit,
        "roadrank": installed_version("roadrank"),
        "config": recipe.settings,
    }
