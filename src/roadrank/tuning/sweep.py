"""The sweep's driver. It alone asks and tells, which keeps the budget exact however workers come and go."""

import json
import logging
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from roadrank import progress
from roadrank.errors import UserError
from roadrank.evaluation.metrics import auc
from roadrank.registry.connection import connect
from roadrank.registry.runs import Run
from roadrank.registry.versions import Registry, Version
from roadrank.training import tracking
from roadrank.training.config import require, settings
from roadrank.training.data import Dataset
from roadrank.training.pipeline import fresh_rows, registered_name, train_and_register
from roadrank.training.recipe import Recipe, ensemble_of, recipe_for
from roadrank.tuning import study as studies
from roadrank.tuning import workers
from roadrank.tuning.findings import best_first, write_findings
from roadrank.tuning.settings import SweepSettings, as_overrides, distributions, searched
from roadrank.tuning.trial import Job, Outcome

log = logging.getLogger(__name__)

_RUN_STATUS = {"COMPLETE": "FINISHED", "PRUNED": "KILLED", "FAIL": "FAILED"}
_CLOCK_EVERY_S = 5


@dataclass(frozen=True)
class Swept:
    study: str
    folder: Path
    trials: dict[str, int]  # by state
    best: list[list[str]]  # the overrides of the trials that make up the model, the best first
    validation_auc: float
    version: Version | None


def sweep(overrides: Sequence[str], dataset: Dataset | None = None, register: bool = True) -> Swept:
    base = recipe_for(overrides)
    options = settings(SweepSettings, base.config, "sweep")
    options.space = searched(options.space, overrides)
    example = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).ask(distributions(options.space))
    recipe_for([*overrides, *as_overrides(options.space, example.params)])  # a mistyped key would fail every trial
    dataset = dataset or Dataset.load(base.config)
    judging = dataset.results.failed[dataset.splits.validation & fresh_rows(base, dataset)]
    require(
        np.isfinite(auc(judging, judging * 1.0)),
        "the starting weights have seen the validation roads, so no trial can be judged",
    )

    fixed = {key: value for key, value in base.config.items() if key not in ("sweep", "gate", "data")}
    fixed["trainer"] = fixed["trainer"] | {"threads": None, "accelerator": None}  # a study may move to other hardware
    identity = {
        "data": f"{dataset.results.fingerprint} by {dataset.split_by}",
        "search space": json.dumps([options.space, options.inference_time], sort_keys=True),
        "settings": replace(base, config=fixed).digest,
    }
    name = options.name or studies.default_name(identity)
    with studies.driving(name, options.storage, identity, 1 + options.inference_time, base.seed) as study:
        with _parent_run(study, base, dataset).running() as run:
            _Driver(study, options, overrides, run).run(base, dataset)
            ranked = best_first(study, options)
            chosen = [as_overrides(options.space, trial.params) for trial in ranked]
            recipe, chosen = final_recipe(overrides, chosen, options.ensemble)
            write_findings(study, studies.folder(name), recipe, chosen, run)
            version = _registered(study, recipe, dataset, run) if register else None
        states = [trial.state.name.lower() for trial in study.trials]
        counts = {state: states.count(state) for state in sorted(set(states))}
        return Swept(name, studies.folder(name), counts, chosen, ranked[0].values[0], version)


def final_recipe(overrides: Sequence[str], ranked: list[list[str]], count: int) -> tuple[Recipe, list[list[str]]]:
    """The best trial's recipe, or an ensemble of the best that share its features; and the overrides that it took."""
    members: list[tuple[Recipe, list[str]]] = []
    for own in ranked:
        recipe = recipe_for([*overrides, *own])
        if not members or recipe.config["features"] == members[0][0].config["features"]:
            members.append((recipe, own))
        if len(members) == count:
            break
    recipes = [recipe for recipe, _ in members]
    return ensemble_of(recipes[0], recipes) if len(recipes) > 1 else recipes[0], [own for _, own in members]


def _parent_run(study: optuna.Study, base: Recipe, dataset: Dataset) -> Run:
    client = connect(create=True)
    if run := Run.resume(client, study.user_attrs.get("run")):
        return run
    run = Run.start(client, study.study_name)
    tracking.log_setup(run, base.config, dataset)
    study.set_user_attr("run", run.id)
    return run


def _registered(study: optuna.Study, recipe: Recipe, dataset: Dataset, run: Run) -> Version:
    """The same command again, with no new winner, registers nothing new."""
    key = f"version of {replace(recipe, config=recipe.config | {'sweep': None, 'data': None}).digest} in {run.id}"
    number = study.user_attrs.get(key)
    if number is None or (version := Registry(registered_name(recipe, dataset)).find(number)) is None:
        version = train_and_register(recipe, dataset, run.id)
        study.set_user_attr(key, version.number)
    return version


class _Driver:
    def __init__(self, study: optuna.Study, options: SweepSettings, overrides: Sequence[str], run: Run) -> None:
        self._study, self._options, self._overrides, self._run = study, options, overrides, run
        self._running: dict[Future[Outcome], tuple[optuna.Trial, Run]] = {}
        self._began_s = time.monotonic() - study.user_attrs.get("elapsed_s", 0)
        # Trials that an earlier driver left unfinished run again as they were, under their own numbers.
        self._unfinished: list[FrozenTrial] = study.get_trials(states=[TrialState.RUNNING])
        self._asked = sum(trial.state != TrialState.WAITING for trial in study.trials)

    def run(self, base: Recipe, dataset: Dataset) -> None:
        if not self._has_work():
            return
        finished = self._asked - len(self._unfinished)
        with (
            closing(workers.start(self._options, base.trainer, dataset.results)) as pool,
            progress.task("trials", self._options.trials) as advance,
        ):
            try:
                while self._running or self._has_work():
                    while self._has_work() and len(self._running) < pool.size():
                        self._start(pool)
                    for future in wait(self._running, _CLOCK_EVERY_S, FIRST_COMPLETED).done:
                        self._finish(future)
                        finished += 1
                    advance(completed=finished)
                    self._study.set_user_attr("elapsed_s", time.monotonic() - self._began_s)
            except KeyboardInterrupt:
                for _, run in self._running.values():
                    run.set_status("KILLED")
                log.warning("Stopped after %d trials; the same command goes on", finished)
                raise

    def _has_work(self) -> bool:
        in_time = self._options.minutes is None or time.monotonic() - self._began_s < 60 * self._options.minutes
        return bool(self._unfinished) or (self._asked < self._options.trials and (in_time or not self._asked))

    def _start(self, pool: workers.Workers) -> None:
        space = distributions(self._options.space)
        if self._unfinished:
            trial = optuna.Trial(self._study, self._unfinished.pop(0)._trial_id)
        else:
            trial, self._asked = self._study.ask(), self._asked + 1
        params = {key: trial._suggest(key, distribution) for key, distribution in space.items()}  # keeps those it has
        if (run := Run.resume(self._run.client, trial.user_attrs.get("run"))) is None:
            run = Run.start(self._run.client, f"trial {trial.number}", self._run.id)
            run.log_params(params)
            trial.set_user_attr("run", run.id)
        try:
            recipe = recipe_for([*self._overrides, *as_overrides(self._options.space, params)])
            url = studies.storage_url(self._study.study_name, self._options.storage)
            prune = self._options.prune and not self._options.inference_time  # Optuna prunes on one objective only
            future = pool.submit(Job(recipe, url, self._study.study_name, trial._trial_id, prune))
        except UserError as error:
            future = Future()
            future.set_result(Outcome("FAIL", error=str(error)))
        self._running[future] = (trial, run)

    def _finish(self, future: "Future[Outcome]") -> None:
        trial, run = self._running.pop(future)
        lost = future.exception()
        outcome = Outcome("FAIL", error=f"its worker was lost: {lost!r}") if lost else future.result()
        run.log_metrics(outcome.epochs)
        final = {"auc": outcome.auc, "inference_us": outcome.inference_us, "training_s": outcome.training_s}
        run.log_metrics({0: final})
        run.set_tags(
            {"trial_state": outcome.state.lower()} | ({"error": outcome.error[:2000]} if outcome.error else {})
        )
        run.set_status(_RUN_STATUS[outcome.state])
        trial.set_user_attr("training_s", outcome.training_s)
        if outcome.error:
            trial.set_user_attr("error", outcome.error[:2000])
            log.warning("Trial %d failed: %.300s", trial.number, outcome.error)
        values = [outcome.auc, outcome.inference_us][: len(self._study.directions)]
        self._study.tell(trial, values if outcome.state == "COMPLETE" else None, TrialState[outcome.state])
