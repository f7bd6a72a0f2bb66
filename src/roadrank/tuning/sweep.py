"""A whole sweep: open its study, run the trials that are left, and choose the recipe."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import optuna

from roadrank.config.composing import Values
from roadrank.config.overrides import with_ranges_as_space
from roadrank.errors import UserError
from roadrank.registry.connection import connect
from roadrank.registry.runs import Run
from roadrank.training import tracking
from roadrank.training.data import Dataset
from roadrank.training.recipe import Recipe, ensemble_of, recipe_for
from roadrank.tuning import study as studies
from roadrank.tuning.identity import StudyIdentity, start_or_resume
from roadrank.tuning.scheduling import TrialScheduler
from roadrank.tuning.space import as_overrides, space_to_search, suggest
from roadrank.tuning.summary import auc_of, best_first, write_summary
from roadrank.tuning.trial import validation_rows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepResult:
    """What a sweep found."""

    study: str  # its name
    run: str  # the id of its MLflow run
    folder: Path  # holds best.yaml and the charts
    trials: dict[str, int]  # how many ended in each state
    best: list[list[str]]  # the overrides of each trial that is part of the recipe, the best first
    validation_auc: float  # of the best trial
    recipe: Recipe


def base_recipe(overrides: Sequence[str]) -> Recipe:
    """The recipe that each trial changes. Overrides that give ranges join its search space."""
    return recipe_for(with_ranges_as_space(overrides))


def sweep(overrides: Sequence[str], dataset: Dataset) -> SweepResult:
    """Starts the study that the overrides describe, or resumes it."""
    overrides = with_ranges_as_space(overrides)
    base = recipe_for(overrides)
    options = base.config.sweep
    space = space_to_search(options.space, overrides)
    _check_space(space, overrides)
    _check_validation_split(base, dataset)

    identity = StudyIdentity.of(base, dataset, space)
    name = options.name or identity.default_name()
    client = connect(create=True)
    seed = base.config.seed
    with studies.open_study(name, options.storage, options.inference_time, seed) as study:
        run = Run.find(client, study.user_attrs.get("run"))
        space = start_or_resume(study, identity, run)
        if run is None:
            run = Run.start(client, options.name or f"{name}: {base.title}")
            tracking.log_setup(run, base.values, dataset)
            study.set_user_attr("run", run.id)
        with run.running():
            TrialScheduler(study, base, space, overrides, dataset.results, run).run()
            return _conclude(study, base, space, overrides, run)


def final_recipe(
    overrides: Sequence[str], ranked: list[list[str]], count: int
) -> tuple[Recipe, list[list[str]]]:
    """The best trial's recipe, or an ensemble of the best `count` that have its features.

    `ranked` holds each trial's overrides, the best first. Those that were used are returned too.
    """
    members: list[Recipe] = []
    used = []
    for trial_overrides in ranked:
        recipe = base_recipe([*overrides, *trial_overrides])
        if not members or recipe.config.features == members[0].config.features:
            members.append(recipe)
            used.append(trial_overrides)
        if len(members) == count:
            break
    if len(members) == 1:
        return members[0], used
    return ensemble_of(members[0], members), used


def _check_space(space: Values, overrides: Sequence[str]) -> None:
    """Builds one trial's recipe, so that a mistyped key is one error and not a failure of each."""
    throwaway_study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    params = suggest(throwaway_study.ask(), space)
    recipe = recipe_for([*overrides, *as_overrides(space, params)])
    if recipe.note:
        log.warning("%s", recipe.note)


def _check_validation_split(base: Recipe, dataset: Dataset) -> None:
    failed = dataset.results.failed[validation_rows(base, dataset)]
    if failed.all() or not failed.any():
        raise UserError(
            "no trial can be scored: the validation split needs a failing and a passing road "
            "that the starting weights were not trained on"
        )


def _conclude(
    study: optuna.Study, base: Recipe, space: Values, overrides: Sequence[str], run: Run
) -> SweepResult:
    """Chooses the recipe, and records the choice."""
    options = base.config.sweep
    trials = best_first(study, options)
    ranked = [as_overrides(space, trial.params) for trial in trials]
    recipe, best_overrides = final_recipe(overrides, ranked, options.ensemble)
    write_summary(study, recipe, best_overrides, run)

    winner = trials[0]
    run.log_final_metrics({"validation_auc": auc_of(winner), "best_trial": winner.number})
    run.set_tags({f"best.{key}": str(value) for key, value in winner.params.items()})
    states = Counter(trial.state.name.lower() for trial in study.trials)
    return SweepResult(
        study=study.study_name,
        run=run.id,
        folder=studies.folder(study.study_name),
        trials=dict(sorted(states.items())),
        best=best_overrides,
        validation_auc=auc_of(winner),
        recipe=recipe,
    )
