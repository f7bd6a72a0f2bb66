"""Handing trials to workers. Only this process asks and tells, which keeps the budget exact as workers come and go."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing

import optuna
from optuna.trial import TrialState

from roadrank.config.composing import Values
from roadrank.errors import UserError
from roadrank.registry.runs import Run
from roadrank.system import progress
from roadrank.training.data import Dataset
from roadrank.training.recipe import Recipe, recipe_for
from roadrank.tuning import study as studies
from roadrank.tuning import workers
from roadrank.tuning.space import as_overrides, suggest
from roadrank.tuning.trial import Job, Outcome, run_trial

log = logging.getLogger(__name__)

_RUN_STATUS = {"COMPLETE": "FINISHED", "PRUNED": "KILLED", "FAIL": "FAILED"}
_CLOCK_EVERY_S = 5


class Scheduler:
    def __init__(
        self, study: optuna.Study, base: Recipe, space: Values, overrides: Sequence[str], run: Run
    ) -> None:
        self._study, self._base, self._space, self._overrides, self._run = (
            study,
            base,
            space,
            overrides,
            run,
        )
        self._options = base.config.sweep
        self._url = studies.storage_url(study.study_name, self._options.storage)
        self._running: dict[Future[Outcome], tuple[optuna.Trial, Run]] = {}
        self._began_s = time.monotonic() - study.user_attrs.get("elapsed_s", 0)
        # Trials that an earlier command left unfinished run again as they were, under their own numbers.
        self._unfinished = [trial.number for trial in study.get_trials(states=[TrialState.RUNNING])]
        self._asked = sum(trial.state != TrialState.WAITING for trial in study.trials)

    def run(self, dataset: Dataset) -> None:
        if not self._has_work():
            return
        finished = self._asked - len(self._unfinished)
        sizes = self._options.trials, self._options.workers, self._options.scheduler
        with (
            closing(workers.start(self._base, dataset.results, *sizes)) as pool,
            progress.task("trials", self._options.trials) as advance,
        ):
            try:
                while self._running or self._has_work():
                    while self._has_work() and len(self._running) < pool.size():
                        self._start(pool, dataset)
                    for future in wait(self._running, _CLOCK_EVERY_S, FIRST_COMPLETED).done:
                        self._finish(future)
                        finished += 1
                    advance(completed=finished)
                    self._study.set_user_attr("elapsed_s", time.monotonic() - self._began_s)
            except KeyboardInterrupt:
                for _, run in self._running.values():
                    run.set_status("KILLED")
                log.warning("Stopped after %d trials; the same command resumes", finished)
                raise

    def _has_work(self) -> bool:
        in_time = (
            self._options.minutes is None
            or time.monotonic() - self._began_s < 60 * self._options.minutes
        )
        return bool(self._unfinished) or (
            self._asked < self._options.trials and (in_time or not self._asked)
        )

    def _start(self, pool: workers.Workers, dataset: Dataset) -> None:
        if self._unfinished:
            trial = studies.trial_of(self._study, self._url, self._unfinished.pop(0))
        else:
            trial, self._asked = self._study.ask(), self._asked + 1
        params = suggest(trial, self._space)
        if run := Run.find(self._run.client, trial.user_attrs.get("run")):
            run.set_status("RUNNING")
        else:
            run = Run.start(self._run.client, f"trial {trial.number}", self._run.id)
            run.log_params(params)
            run.log_data(dataset.results, "training")
            trial.set_user_attr("run", run.id)
        try:
            recipe = recipe_for([*self._overrides, *as_overrides(self._space, params)])
            prune = (
                self._options.prune and not self._options.inference_time
            )  # Optuna prunes on one objective only
            future = pool.submit(
                run_trial, Job(recipe, self._url, self._study.study_name, trial.number, prune)
            )
        except UserError as error:
            future = Future()
            future.set_result(Outcome("FAIL", error=str(error)))
        self._running[future] = (trial, run)

    def _finish(self, future: "Future[Outcome]") -> None:
        trial, run = self._running.pop(future)
        lost = future.exception()
        outcome = (
            Outcome("FAIL", error=f"its worker was lost: {lost!r}") if lost else future.result()
        )
        final = {
            "auc": outcome.auc,
            "inference_us": outcome.inference_us,
            "training_s": outcome.training_s,
        }
        run.log_metrics(outcome.epochs | {0: final})
        run.set_tags(
            {"trial_state": outcome.state.lower()}
            | ({"error": outcome.error[:2000]} if outcome.error else {})
        )
        run.set_status(_RUN_STATUS[outcome.state])
        trial.set_user_attr("training_s", outcome.training_s)
        if outcome.error:
            trial.set_user_attr("error", outcome.error[:2000])
            log.warning("Trial %d failed: %.300s", trial.number, outcome.error)
        values = [outcome.auc, outcome.inference_us][: len(self._study.directions)]
        self._study.tell(
            trial, values if outcome.state == "COMPLETE" else None, TrialState[outcome.state]
        )
