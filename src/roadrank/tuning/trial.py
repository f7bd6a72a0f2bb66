"""One trial, as a worker runs it. A worker needs no file, and reaches only the study's storage."""

import copy
import time
from dataclasses import dataclass, field

import numpy as np
import optuna
import torch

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

_TIMED_S = 0.15  # on Windows, that clock ticks only every 15.6 ms
_datasets: dict[
    tuple[str, str], Dataset
] = {}  # a worker's last one, with its features on the device


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    storage_url: str
    study_name: str
    number: int
    prune: bool


@dataclass
class Outcome:
    state: str  # a TrialState's name
    auc: float = np.nan
    inference_us: float = np.nan  # a road, in torch on one CPU thread
    training_s: float = 0
    epochs: dict[int, Metrics] = field(default_factory=dict)
    error: str = ""


def run_trial(job: Job, results: TestSet) -> Outcome:
    outcome = Outcome("COMPLETE")
    study = optuna.load_study(
        study_name=job.study_name,
        storage=studies.storage_at(job.storage_url),
        pruner=studies.pruner(),
    )
    trial = studies.trial_of(study, job.storage_url, job.number)

    def report(epoch: int, metrics: Metrics) -> None:
        outcome.epochs[epoch] = metrics
        if job.prune and "validation_auc" in metrics:
            trial.report(metrics["validation_auc"], epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

    start_s = time.perf_counter()
    try:
        dataset = worker_dataset(results, job.recipe.config.data.split_by)
        examples = dataset.examples(job.recipe.config.features, hardware.device(job.recipe.trainer))
        train = np.flatnonzero(dataset.splits.train)
        validation = np.flatnonzero(dataset.splits.validation & fresh_rows(job.recipe, dataset))
        network = fit(
            pretrained(job.recipe), dataset, train, validation, Tracking("trial", report=report)
        )
        outcome.auc = auc(
            results.failed[validation],
            predict(network, examples, validation),
            dataset.head[validation],
        )
        if job.recipe.config.sweep.inference_time:
            outcome.inference_us = _inference_us(network, examples, validation[:32])
    except optuna.TrialPruned:
        outcome.state = "PRUNED"
    except Exception as error:  # divergence, lack of memory, or a fault in a user's network: this trial fails alone
        outcome.state, outcome.error = (
            "FAIL",
            str(error) if isinstance(error, UserError) else repr(error),
        )
    outcome.training_s = time.perf_counter() - start_s
    torch.cuda.empty_cache()
    return outcome


def worker_dataset(results: TestSet, split_by: str) -> Dataset:
    if (key := (results.fingerprint, split_by)) not in _datasets:
        _datasets.clear()
        _datasets[key] = Dataset(results, split_by)
    return _datasets[key]


@torch.no_grad()
def _inference_us(network: Network, examples: Examples, rows: np.ndarray) -> float:
    """In processor time, which other workers do not stretch."""
    batch, network = examples.batch(rows, network.gap_steps), copy.deepcopy(network).cpu()
    inputs, calls = (batch["steps"].cpu(), batch["places"].cpu()), 0
    torch.set_num_threads(1)
    network(*inputs)
    start_s = time.thread_time()
    while (took_s := time.thread_time() - start_s) < _TIMED_S:
        network(*inputs)
        calls += 1
    return took_s / calls / len(rows) * 1e6
