"""One trial, as a worker runs it. A worker needs no file, and reaches only the study's storage."""

import copy
import time
from dataclasses import dataclass, field

import numpy as np
import optuna
import torch
from optuna.trial import TrialState

from roadrank.arrays import Bools, Floats, Ints
from roadrank.errors import UserError
from roadrank.evaluation.jackknife import Estimate
from roadrank.networks.base import Network
from roadrank.results.testset import TestSet
from roadrank.training import hardware
from roadrank.training.callbacks import Metrics
from roadrank.training.data import Dataset, Examples
from roadrank.training.fitting import Tracking, fit, predict
from roadrank.training.pipeline import fit_fold
from roadrank.training.pretraining import pretrained
from roadrank.training.recipe import Recipe
from roadrank.tuning import study as studies
from roadrank.tuning.ranked_trials import is_untuned
from roadrank.tuning.scoring import Scoring
from roadrank.tuning.workers import cached_dataset

# About ten ticks of the processor-time clock on Windows, which ticks every 15.6 ms.
_TIMING_S = 0.15
# By judgement: enough roads that the time is mostly the network's, and not the call's.
_TIMING_BATCH_ROADS = 32


@dataclass(frozen=True)
class TrialJob:
    """All that a worker needs to run a trial, apart from the results."""

    recipe: Recipe
    scoring: Scoring
    storage_url: str
    study_name: str
    number: int
    prune: bool


@dataclass
class TrialResult:
    state: TrialState
    score: Estimate | None = None  # of a trial that completed
    inference_us: float = np.nan  # for one road, in torch on one CPU thread
    training_s: float = 0
    epochs: dict[int, Metrics] = field(default_factory=dict)
    error: str = ""


def run_trial(job: TrialJob, results: TestSet) -> TrialResult:
    """Trains the trial's recipe for each fold, and scores it on the results that it left out."""
    result = TrialResult(TrialState.COMPLETE)
    study = studies.load_for_worker(job.study_name, job.storage_url, job.scoring.cross_validates)
    trial = studies.running_trial(study, job.storage_url, job.number)
    start_s = time.perf_counter()
    try:
        dataset = cached_dataset(results, job.recipe.config.data.split_by)
        _Training(job, dataset, trial, result).run()
    except optuna.TrialPruned:
        result.state = TrialState.PRUNED
    except Exception as error:
        # Divergence, lack of memory, or a fault in a user's network: only this trial fails.
        result.state = TrialState.FAIL
        result.error = str(error) if isinstance(error, UserError) else repr(error)
    result.training_s = time.perf_counter() - start_s
    torch.cuda.empty_cache()
    return result


class _Training:
    """The fits of one trial. They fill in its result as they go, so a pruned one has its epochs."""

    def __init__(
        self, job: TrialJob, dataset: Dataset, trial: optuna.Trial, result: TrialResult
    ) -> None:
        self._job = job
        self._dataset = dataset
        self._trial = trial
        self._result = result
        self._recipe = pretrained(job.recipe)
        self._scored = job.scoring.scored_rows(job.recipe, dataset)
        self._examples = dataset.examples(
            job.recipe.config.features, hardware.device(job.recipe.trainer)
        )

    def run(self) -> None:
        scoring = self._job.scoring
        logit: Floats = np.full(len(scoring.fold), np.nan)
        for number in range(scoring.count):
            in_fold = scoring.fold == number
            held_out = np.flatnonzero(in_fold & self._scored)
            network = self._fit(scoring.usable & ~in_fold, held_out)
            logit[held_out] = predict(network, self._examples, held_out)
            if number + 1 < scoring.count:
                self._prune_if_poor(scoring.score(self._dataset, logit).value, step=number + 1)

        if self._recipe.config.sweep.inference_time:
            timed_rows = np.flatnonzero(self._scored)[:_TIMING_BATCH_ROADS]
            self._result.inference_us = _inference_us(network, self._examples, timed_rows)
        self._result.score = scoring.score(self._dataset, logit)

    def _fit(self, train: Bools, held_out: Ints) -> Network:
        """A cross-validated trial is pruned between its folds, and any other between its epochs."""
        epochs_before = max(self._result.epochs, default=0)
        epoch_score = f"validation_{self._job.scoring.target.kind.metric_key}"
        cross_validates = self._job.scoring.cross_validates

        def report_epoch(epoch: int, metrics: Metrics) -> None:
            self._result.epochs[epochs_before + epoch] = metrics
            if not cross_validates and epoch_score in metrics:
                self._prune_if_poor(metrics[epoch_score], step=epoch)

        tracking = Tracking("trial", report=report_epoch)
        if cross_validates:
            return fit_fold(self._recipe, self._dataset, train, tracking)
        return fit(self._recipe, self._dataset, np.flatnonzero(train), held_out, tracking)

    def _prune_if_poor(self, score: float, step: int) -> None:
        # A fold with one outcome has no score, and Optuna would prune every trial for that.
        if not self._job.prune or np.isnan(score):
            return
        self._trial.report(score, step)
        # Every other trial is compared with the untuned one, so that one always completes.
        if not is_untuned(self._trial) and self._trial.should_prune():
            raise optuna.TrialPruned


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
