"""One trial, as a worker runs it. A worker needs no file, and reaches only the study's storage."""

import copy
import time
from dataclasses import dataclass, field

import numpy as np
import optuna
import torch
from optuna.trial import TrialState

from roadrank.arrays import Ints
from roadrank.errors import UserError
from roadrank.evaluation.metrics import auc
from roadrank.networks.base import Network
from roadrank.results.testset import TestSet
from roadrank.training import hardware
from roadrank.training.callbacks import Metrics
from roadrank.training.data import Dataset, Examples
from roadrank.training.fitting import Tracking, fit, predict
from roadrank.training.pipeline import fresh_rows
from roadrank.training.pretraining import pretrained
from roadrank.training.recipe import Recipe
from roadrank.tuning import study as studies
from roadrank.tuning.workers import cached_dataset

# About ten ticks of the processor-time clock on Windows, which ticks every 15.6 ms.
_TIMING_S = 0.15
# By judgement: enough roads that the time is mostly the network's, and not the call's.
_TIMING_BATCH_ROADS = 32


@dataclass(frozen=True)
class TrialJob:
    """All that a worker needs to run a trial, apart from the results."""

    recipe: Recipe
    storage_url: str
    study_name: str
    number: int
    prune: bool


@dataclass
class TrialResult:
    state: TrialState
    auc: float = np.nan  # on the validation split
    inference_us: float = np.nan  # for one road, in torch on one CPU thread
    training_s: float = 0
    epochs: dict[int, Metrics] = field(default_factory=dict)
    error: str = ""


def run_trial(job: TrialJob, results: TestSet) -> TrialResult:
    """Trains the trial's recipe on the train split, and scores it on the validation split."""
    result = TrialResult(TrialState.COMPLETE)
    study = studies.load_for_worker(job.study_name, job.storage_url)
    trial = studies.running_trial(study, job.storage_url, job.number)

    def report_epoch(epoch: int, metrics: Metrics) -> None:
        result.epochs[epoch] = metrics
        if job.prune and "validation_auc" in metrics:
            trial.report(metrics["validation_auc"], epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

    start_s = time.perf_counter()
    try:
        dataset = cached_dataset(results, job.recipe.config.data.split_by)
        tracking = Tracking("trial", report=report_epoch)
        result.auc, result.inference_us = _train_and_score(job.recipe, dataset, tracking)
    except optuna.TrialPruned:
        result.state = TrialState.PRUNED
    except Exception as error:
        # Divergence, lack of memory, or a fault in a user's network: only this trial fails.
        result.state = TrialState.FAIL
        result.error = str(error) if isinstance(error, UserError) else repr(error)
    result.training_s = time.perf_counter() - start_s
    torch.cuda.empty_cache()
    return result


def validation_rows(recipe: Recipe, dataset: Dataset) -> Ints:
    """The validation split, without the roads that the starting weights were trained on."""
    return np.flatnonzero(dataset.splits.validation & fresh_rows(recipe, dataset))


def _train_and_score(recipe: Recipe, dataset: Dataset, tracking: Tracking) -> tuple[float, float]:
    """The validation AUC, and the microseconds for a road if the sweep asks for them."""
    examples = dataset.examples(recipe.config.features, hardware.device(recipe.trainer))
    train = np.flatnonzero(dataset.splits.train)
    validation = validation_rows(recipe, dataset)
    network = fit(pretrained(recipe), dataset, train, validation, tracking)
    scores = predict(network, examples, validation)
    validation_auc = auc(dataset.results.failed[validation], scores, dataset.head[validation])
    if not recipe.config.sweep.inference_time:
        return validation_auc, np.nan
    return validation_auc, _inference_us(network, examples, validation[:_TIMING_BATCH_ROADS])


@torch.no_grad()
def _inference_us(network: Network, examples: Examples, rows: Ints) -> float:
    """Measured in processor time, so that busy neighbours do not make a network look slow."""
    batch = examples.batch(rows, network.gap_steps)
    steps = batch["steps"].cpu()
    places = batch["places"].cpu()
    network = copy.deepcopy(network).cpu()
    torch.set_num_threads(1)
    network(steps, places)  # to warm up
    calls = 0
    elapsed_s = 0.0
    start_s = time.thread_time()
    while elapsed_s < _TIMING_S:
        network(steps, places)
        calls += 1
        elapsed_s = time.thread_time() - start_s
    return elapsed_s / (calls * len(rows)) * 1e6
