"""Asking a study for trials, and telling it and MLflow how each one ended.

Only this process asks and tells. That keeps the number of trials exact as workers come and go.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import partial

import optuna
from optuna.trial import TrialState

from roadrank.config.composing import Values
from roadrank.errors import UserError
from roadrank.registry.runs import Run
from roadrank.results.testset import TestSet
from roadrank.system import progress
from roadrank.training.recipe import Recipe, recipe_for
from roadrank.tuning import study as studies
from roadrank.tuning.space import as_overrides, suggest
from roadrank.tuning.tasks import Task, run_tasks
from roadrank.tuning.trial import TrialJob, TrialResult, run_trial
from roadrank.tuning.workers import start_workers

log = logging.getLogger(__name__)

_MLFLOW_STATUS = {
    TrialState.COMPLETE: "FINISHED",
    TrialState.PRUNED: "KILLED",
    TrialState.FAIL: "FAILED",
}
# Set by judgement: enough for torch's longest messages, and well within MLflow's limit for a tag.
_MAX_ERROR_LENGTH = 2000


class TrialScheduler:
    """Runs the trials that a study still lacks, each with an MLflow run under `parent_run`."""

    def __init__(
        self,
        study: optuna.Study,
        base: Recipe,
        space: Values,
        overrides: Sequence[str],
        results: TestSet,
        parent_run: Run,
    ) -> None:
        self._study = study
        self._base = base
        self._space = space
        self._overrides = overrides
        self._results = results
        self._parent_run = parent_run
        self._options = base.config.sweep
        self._storage_url = studies.storage_url(study.study_name, self._options.storage)
        # The clock goes on from where an earlier command left it.
        self._start_s = time.monotonic() - study.user_attrs.get("elapsed_s", 0)
        # Trials that an earlier command left running. They run again with the same parameters.
        self._interrupted = [
            trial.number for trial in study.get_trials(states=[TrialState.RUNNING])
        ]
        self._started_count = sum(trial.state != TrialState.WAITING for trial in study.trials)
        self._finished_count = self._started_count - len(self._interrupted)
        self._open_runs: dict[int, Run] = {}  # by trial number

    def run(self) -> None:
        if not self._interrupted and not self._may_start_trial():
            return
        options = self._options
        workers = start_workers(
            self._base, self._results, options.trials, options.workers, options.scheduler
        )
        with closing(workers), progress.task("trials", options.trials) as advance:

            def record_progress() -> None:
                advance(completed=self._finished_count)
                self._study.set_user_attr("elapsed_s", self._elapsed_s())

            try:
                run_tasks(self._tasks(), workers, record_progress)
            except KeyboardInterrupt:
                for run in self._open_runs.values():
                    run.set_status("KILLED")
                log.warning(
                    "Stopped after %d trials; the same command resumes", self._finished_count
                )
                raise

    def _elapsed_s(self) -> float:
        return time.monotonic() - self._start_s

    def _may_start_trial(self) -> bool:
        if self._started_count >= self._options.trials:
            return False
        # However short the time limit, a study needs one trial to have a winner.
        if self._options.minutes is None or self._started_count == 0:
            return True
        return self._elapsed_s() < 60 * self._options.minutes

    def _trials(self) -> Iterator[optuna.Trial]:
        for number in self._interrupted:
            yield studies.running_trial(self._study, self._storage_url, number)
        while self._may_start_trial():
            self._started_count += 1
            yield self._study.ask()

    def _tasks(self) -> Iterator[Task[TrialResult]]:
        # Optuna can prune only a study that has one objective.
        prune = self._options.prune and not self._options.inference_time
        for trial in self._trials():
            params = suggest(trial, self._space)
            self._open_runs[trial.number] = self._open_run(trial, params)
            try:
                recipe = recipe_for([*self._overrides, *as_overrides(self._space, params)])
            except UserError as error:  # these parameters do not go together
                self._finish(trial, TrialResult(TrialState.FAIL, error=str(error)))
                continue
            job = TrialJob(recipe, self._storage_url, self._study.study_name, trial.number, prune)
            yield Task(partial(run_trial, job), partial(self._collect, trial))

    def _open_run(self, trial: optuna.Trial, params: Values) -> Run:
        """A new MLflow run, or the one that an interrupted trial has already."""
        client = self._parent_run.client
        run = Run.find(client, trial.user_attrs.get("run"))
        if run is not None:
            run.set_status("RUNNING")
            return run
        run = Run.start(client, f"trial {trial.number}", self._parent_run.id)
        run.log_params(params)
        run.log_data(self._results, "training")
        trial.set_user_attr("run", run.id)
        return run

    def _collect(self, trial: optuna.Trial, future: Future[TrialResult]) -> None:
        # run_trial catches the errors of training, so an exception here is the worker's.
        error = future.exception()
        if error is None:
            result = future.result()
        else:
            result = TrialResult(TrialState.FAIL, error=f"its worker was lost: {error!r}")
        self._finish(trial, result)

    def _finish(self, trial: optuna.Trial, result: TrialResult) -> None:
        # The study is told last. If this process dies before that, the trial runs again.
        _close_run(self._open_runs.pop(trial.number), result)
        trial.set_user_attr("training_s", result.training_s)
        if result.error:
            trial.set_user_attr("error", result.error[:_MAX_ERROR_LENGTH])
            log.warning("Trial %d failed: %.300s", trial.number, result.error)
        if result.state != TrialState.COMPLETE:
            self._study.tell(trial, state=result.state)
        elif self._options.inference_time:
            self._study.tell(trial, [result.auc, result.inference_us], TrialState.COMPLETE)
        else:
            self._study.tell(trial, result.auc, TrialState.COMPLETE)
        self._finished_count += 1


def _close_run(run: Run, result: TrialResult) -> None:
    final_metrics = {
        "auc": result.auc,
        "inference_us": result.inference_us,
        "training_s": result.training_s,
    }
    run.log_metrics(result.epochs | {0: final_metrics})  # epochs count from 1
    tags = {"trial_state": result.state.name.lower()}
    if result.error:
        tags["error"] = result.error[:_MAX_ERROR_LENGTH]
    run.set_tags(tags)
    run.set_status(_MLFLOW_STATUS[result.state])
