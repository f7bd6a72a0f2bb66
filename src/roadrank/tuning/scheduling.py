"""Asking a study for trials, and telling it and MLflow how each one ended.

Only this process asks and tells. That keeps the number of trials exact as workers come and go.
"""

import logging
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import optuna
from optuna.trial import TrialState

from roadrank.config.composing import Values
from roadrank.errors import UserError
from roadrank.registry.runs import Run
from roadrank.results.testset import TestSet
from roadrank.system import progress
from roadrank.text.escaping import counted
from roadrank.training.recipe import Recipe, recipe_for
from roadrank.tuning import study as studies
from roadrank.tuning.ranked_trials import UNTUNED, WITHOUT_BLOCK
from roadrank.tuning.scoring import Scoring
from roadrank.tuning.space import as_overrides, suggest
from roadrank.tuning.summary import settings_text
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


@dataclass(frozen=True)
class Search:
    """What a study's trials have in common."""

    overrides: list[str]  # to which each trial adds its own
    base: Recipe  # what they compose: the untuned recipe
    space: Values
    scoring: Scoring


class TrialScheduler:
    """Runs the trials that a study still lacks, each with an MLflow run under `parent_run`."""

    def __init__(
        self, study: optuna.Study, search: Search, results: TestSet, parent_run: Run
    ) -> None:
        self._study = study
        self._search = search
        self._results = results
        self._kind = search.scoring.target.kind
        self._parent_run = parent_run
        self._options = search.base.config.sweep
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
        name = self._study.study_name
        if self._started_count:
            finished = counted(self._finished_count, "finished trial")
            log.info("Resuming the study %s, which has %s", name, finished)
        else:
            log.info("Starting the study %s", name)
        log.info("Scoring each trial by %s", self._search.scoring.description)
        workers = start_workers(
            self._search.base, self._results, options.trials, options.workers, options.scheduler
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
                finished = counted(self._finished_count, "finished trial")
                log.warning("Stopped with %s; the same command resumes", finished)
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
        search = self._search
        for trial in self._trials():
            params = self._params(trial)
            self._open_runs[trial.number] = self._open_run(trial, params)
            try:
                recipe = recipe_for([*search.overrides, *as_overrides(search.space, params)])
            except UserError as error:  # these parameters do not go together
                self._finish(trial, TrialResult(TrialState.FAIL, error=str(error)))
                continue
            job = TrialJob(
                recipe,
                search.scoring,
                self._storage_url,
                self._study.study_name,
                trial.number,
                prune,
            )
            yield Task(partial(run_trial, job), partial(self._collect, trial))

    def _params(self, trial: optuna.Trial) -> Values:
        """The untuned recipe has none, since its values need not lie in the search space."""
        if trial.number == 0 and self._options.untuned_first:
            trial.set_user_attr(UNTUNED, True)
            return {}
        return suggest(trial, self._search.space)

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
            cause = f"its worker was lost, perhaps for lack of memory: {error!r}"
            result = TrialResult(TrialState.FAIL, error=cause)
        self._finish(trial, result)

    def _finish(self, trial: optuna.Trial, result: TrialResult) -> None:
        # The study is told last. If this process dies before that, the trial runs again.
        _close_run(self._open_runs.pop(trial.number), result, self._kind.metric_key)
        trial.set_user_attr("training_s", result.training_s)
        if result.error:
            trial.set_user_attr("error", result.error[:_MAX_ERROR_LENGTH])
        if result.score is None:
            self._study.tell(trial, state=result.state)
        else:
            trial.set_user_attr(WITHOUT_BLOCK, result.score.without_block)
            objectives = [result.score.value]
            if self._options.inference_time:
                objectives.append(result.inference_us)
            self._study.tell(trial, objectives, TrialState.COMPLETE)
        self._finished_count += 1
        self._log_ending(trial, result)

    def _log_ending(self, trial: optuna.Trial, result: TrialResult) -> None:
        if result.score is not None:
            ending = f"scored {self._kind.metric_title} {result.score.value:.3f}"
        else:
            ending = "was pruned" if result.state == TrialState.PRUNED else "failed"
        line = (
            f"[{self._finished_count}/{self._options.trials}] Trial {trial.number} {ending} "
            f"after {result.training_s:.1f} s, with {settings_text(trial.params)}"
        )
        if result.error:
            log.warning("%s: %.300s", line, result.error)
        else:
            log.info("%s", line)


def _close_run(run: Run, result: TrialResult, score_key: str) -> None:
    final_metrics = {
        score_key: result.score.value if result.score else math.nan,
        "inference_us": result.inference_us,
        "training_s": result.training_s,
    }
    run.log_metrics(result.epochs | {0: final_metrics})  # epochs count from 1
    tags = {"trial_state": result.state.name.lower()}
    if result.error:
        tags["error"] = result.error[:_MAX_ERROR_LENGTH]
    run.set_tags(tags)
    run.set_status(_MLFLOW_STATUS[result.state])
