"""From a recipe and a data set to a model: pre-train, cross-validate, fit, calibrate, export."""

import logging
import subprocess
import time
from dataclasses import dataclass, replace
from importlib.metadata import version as installed_version

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.config.composing import Values
from roadrank.networks.base import Network
from roadrank.ranking import logistic
from roadrank.ranking.card import Calibration
from roadrank.ranking.model import Model
from roadrank.results.target import MARGIN
from roadrank.roads.splits import clear_of_other_folds, folds, groups
from roadrank.text.escaping import counted
from roadrank.training import hardware
from roadrank.training.callbacks import monitors_validation
from roadrank.training.data import Dataset
from roadrank.training.distillation import fit_and_distil
from roadrank.training.export import with_card
from roadrank.training.fitting import Tracking, predict
from roadrank.training.packaging import package
from roadrank.training.pretraining import pretrained
from roadrank.training.recipe import Recipe

log = logging.getLogger(__name__)

# scikit-learn's default.
_DEFAULT_FOLDS = 5
# When a test split is large enough to do without folds. Both were set by judgement: a standard
# error over fewer groups is itself unsure, and folds of a large network cost so much time that a
# third of the roads has to do.
_MIN_TEST_GROUPS = 20
_LARGE_NETWORK_DIVISOR = 3

# Calibration's prior is to change nothing, with a standard deviation of 1 for the intercept and
# 0.5 for the slope. That was set by judgement, so that a handful of results moves risks little.
_CALIBRATION_PRIOR_MEAN = np.array([0.0, 1.0])
_CALIBRATION_PRIOR_PRECISION = np.diag([1.0, 4.0])
# Any positive slope keeps the network's order of the roads.
_MIN_CALIBRATION_SLOPE = 0.05


@dataclass(frozen=True)
class HeldOut:
    """Results that can be measured on, because the network that scored them did not learn them."""

    rows: Bools
    logit: Floats  # for every result of the data set


def train(recipe: Recipe, dataset: Dataset, tracking: Tracking) -> Model:
    lineage = _lineage(recipe, dataset)
    fresh = fresh_rows(recipe, dataset)
    recipe = pretrained(recipe, tracking.folder)
    _log_plan(dataset, fresh)

    out_of_fold = cross_validate(recipe, dataset, _fold_count(recipe, dataset), tracking)
    out_of_fold[~fresh] = np.nan
    has_fold = np.isfinite(out_of_fold)

    seen = dataset.splits.development
    if recipe.trainer.refit:
        seen = np.ones(len(dataset.results), bool)
    if has_fold.any() or recipe.trainer.refit:
        validation = _early_stopping_rows(recipe, dataset, seen)
    else:
        validation = dataset.splits.validation  # nothing else is left to calibrate on
    train_rows = np.flatnonzero(seen & ~validation)
    network = fit_and_distil(recipe, dataset, train_rows, np.flatnonzero(validation), tracking)

    unlearned = validation | ~seen
    logit = np.full(len(dataset.results), np.nan)
    logit[unlearned] = _logits(network, recipe, dataset, unlearned)
    dataset.forget_examples()
    on_validation = HeldOut(validation & fresh, logit)
    metric = dataset.target.kind.metric_key
    scores = {
        f"validation_{metric}": _score(dataset, on_validation),
        f"test_{metric}": _score(dataset, HeldOut(dataset.splits.test & ~seen & fresh, logit)),
        f"cross_validated_{metric}": _score(dataset, HeldOut(has_fold, out_of_fold)),
    }
    metrics = {name: value for name, value in scores.items() if np.isfinite(value)}

    calibrate_on = HeldOut(seen & has_fold, out_of_fold) if has_fold.any() else on_validation
    model = package(network, recipe, dataset, seen, _calibrations(dataset, calibrate_on))
    card = model.card.with_out_of_fold(dataset.results.signatures, out_of_fold, dataset.head)
    card = replace(card, lineage=lineage, metrics=metrics)
    return Model(with_card(model.onnx_bytes, card), model.label)


def fresh_rows(recipe: Recipe, dataset: Dataset) -> Bools:
    """The results that can be measured on: the starting weights saw no road like theirs."""
    return ~recipe.has_seen(dataset.results)


def cross_validate(recipe: Recipe, dataset: Dataset, count: int, tracking: Tracking) -> Floats:
    """Each result's logit from a network that was trained without its fold.

    It is NaN with no folds, and for a result that has a near-twin in another fold.
    """
    logit = np.full(len(dataset.results), np.nan)
    if not count:
        return logit
    fold = folds(dataset.results, count, recipe.config.seed, dataset.split_by)
    for number in range(count):
        in_fold = fold == number
        fold_tracking = Tracking(f"fold {number + 1} of {count}", tracking.folder)
        network = fit_fold(recipe, dataset, ~in_fold, fold_tracking)
        logit[in_fold] = _logits(network, recipe, dataset, in_fold)
    logit[~clear_of_other_folds(dataset.results, fold)] = np.nan
    return logit


def fit_fold(recipe: Recipe, dataset: Dataset, rows: Bools, tracking: Tracking) -> Network:
    """Learns from these rows alone, early stopping included."""
    validation = _early_stopping_rows(recipe, dataset, rows)
    train_rows = np.flatnonzero(rows & ~validation)
    return fit_and_distil(recipe, dataset, train_rows, np.flatnonzero(validation), tracking)


def _early_stopping_rows(recipe: Recipe, dataset: Dataset, rows: Bools) -> Bools:
    """Those of `rows` that are held back for callbacks which monitor a validation metric."""
    networks = recipe.members or (recipe,)
    if any(monitors_validation(network.config.callbacks) for network in networks):
        return rows & dataset.splits.validation
    return np.zeros(len(rows), bool)


def _fold_count(recipe: Recipe, dataset: Dataset) -> int:
    if recipe.is_dry_run:
        return 0
    if recipe.trainer.folds is not None:
        return recipe.trainer.folds
    group = groups(dataset.results, dataset.split_by)
    test_groups = len(np.unique(group[dataset.splits.test]))
    test_split_suffices = _has_ample_test_roads(recipe, dataset) and test_groups >= _MIN_TEST_GROUPS
    if test_split_suffices and not recipe.trainer.refit:
        return 0
    return min(_DEFAULT_FOLDS, int(group.max()) + 1)


def _has_ample_test_roads(recipe: Recipe, dataset: Dataset) -> bool:
    results = dataset.results
    test = dataset.splits.test
    needed = recipe.config.gate.ample_roads_of_each_outcome
    if hardware.is_large(recipe.network()):
        needed //= _LARGE_NETWORK_DIVISOR
    return dataset.target.count_of_rarer_side(test, results.family) >= needed


def _logits(network: Network, recipe: Recipe, dataset: Dataset, rows: Bools) -> Floats:
    examples = dataset.examples(recipe.config.features, hardware.device(recipe.trainer))
    return predict(network, examples, np.flatnonzero(rows))


def _score(dataset: Dataset, held_out: HeldOut) -> float:
    """The mean over the heads."""
    rows = held_out.rows
    return dataset.target.score(rows, held_out.logit[rows], dataset.head[rows])


def _calibrations(dataset: Dataset, held_out: HeldOut) -> list[Calibration]:
    values = dataset.target.values
    calibrations = []
    for head in range(len(dataset.set_ups)):
        rows = held_out.rows & (dataset.head == head) & np.isfinite(values)
        calibrations.append(_calibration(held_out.logit[rows], values[rows]))
    return calibrations


def _calibration(logit: Floats, target: Floats) -> Calibration:
    """Platt scaling: a logistic regression of the target on the network's logits."""
    inputs = np.column_stack([np.ones(len(logit)), logit])
    posterior = logistic.fit(inputs, target, _CALIBRATION_PRIOR_MEAN, _CALIBRATION_PRIOR_PRECISION)
    intercept, slope = posterior.weights
    return float(intercept), max(float(slope), _MIN_CALIBRATION_SLOPE)


def _log_plan(dataset: Dataset, fresh: Bools) -> None:
    if dataset.target.kind == MARGIN:
        log.info(
            "Learning from margins alone, since %d of %d results fail. The model will score "
            "nearness to failing, and give no chance of failing",
            dataset.results.failed.sum(),
            len(dataset.results),
        )
    if len(dataset.set_ups) > 1:
        names = "; ".join(map(str, dataset.set_ups))
        log.info("Learning %d set-ups apart: %s", len(dataset.set_ups), names)
    if not fresh.all():
        log.info(
            "Left out of the scores: %s on roads like those that the starting weights learned",
            counted(int((~fresh).sum()), "result"),
        )


def _lineage(recipe: Recipe, dataset: Dataset) -> Values:
    """Where the model came from, for its card and the registry."""
    results = dataset.results
    return {
        "experiment": recipe.experiment,
        "recipe": recipe.digest,
        "data": results.fingerprint,
        "results": len(results),
        "origin": results.origin,
        "split_by": dataset.split_by,
        "folds_keep_families": True,  # without it, out-of-fold scores may leak: see leakage.py
        # A time in the future, from a wrong clock, would hide later runs from the monitor.
        "last_run_at": min(float(np.nan_to_num(results.run_at).max()), time.time()) or None,
        "commit": _git_commit(),
        "roadrank": installed_version("roadrank"),
        "config": recipe.settings,
    }


def _git_commit() -> str | None:
    """The commit of the working folder, if it is in a Git repository."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
