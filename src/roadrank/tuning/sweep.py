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
from roadrank.tuning.ranked_trials import best_first, completed_trials
from roadrank.tuning.scheduling import Search, TrialScheduler
from roadrank.tuning.scoring import Scoring
from roadrank.tuning.space import as_overrides, space_to_search, suggest
from roadrank.tuning.summary import SweepSummary, summarise, write_files

log = logging.getLogger(__name__)

# By judgement. A space in which half of the trials can be built is refused once in 1,000 times.
_TRIALS_TO_CHECK = 10


@dataclass(frozen=True)
class SweepResult:
    """What a sweep found."""

    study: str  # its name
    run: str  # the id of its MLflow run
    folder: Path  # holds best.yaml and the charts
    trials: dict[str, int]  # how many ended in each state
    best: list[list[str]]  # the overrides of each trial that is part of the recipe, the best first
    scores: dict[str, float]  # the winner's `validation_auc`, say, and the `untuned_auc`
    summary: SweepSummary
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
    scoring = Scoring.of(base, dataset)  # before the study exists, since it can refuse the data

    folds = scoring.count if scoring.cross_validates else 0
    identity = StudyIdentity.of(base, dataset, space, folds)
    name = options.name or identity.default_name()
    client = connect(create=True)
    seed = base.config.seed
    with studies.open_study(name, options.storage, options.inference_time, seed) as study:
        run = Run.find(client, study.user_attrs.get("run"))
        original, restoring = start_or_resume(study, identity, overrides, run)
        if original.code != identity.code:
            base = recipe_for([*overrides, *restoring])
            scoring_of = Scoring.before_layout_3 if original.layout < 3 else Scoring.of
            scoring = scoring_of(base, dataset)
        search = Search([*overrides, *restoring], base, original.space, scoring)
        if run is None:
            run = Run.start(client, options.name or f"{name}: {base.title}")
            tracking.log_setup(run, base.values, dataset)
            study.set_user_attr("run", run.id)
        with run.running():
            TrialScheduler(study, search, dataset.results, run).run()
            return _conclude(study, search, restoring, run)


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
    """Builds a trial's recipe, so that a mistyped key is one error and not a failure of each.

    Some parameters of a sound space may not go together, so several random trials are tried.
    """
    throwaway_study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    errors = []
    for _ in range(_TRIALS_TO_CHECK):
        params = suggest(throwaway_study.ask(), space)
        try:
            recipe = recipe_for([*overrides, *as_overrides(space, params)])
        except UserError as error:
            errors.append(error)
            continue
        if recipe.note:
            log.warning("%s", recipe.note)
        return
    raise errors[0]


def _conclude(study: optuna.Study, search: Search, restoring: list[str], run: Run) -> SweepResult:
    """Chooses the recipe, and records the choice."""
    options = search.base.config.sweep
    metric_key = search.scoring.target.kind.metric_key
    ranked = best_first(completed_trials(study, search.space), options)
    summary = summarise(study, ranked, search.scoring)

    # With the study's own settings, the winner's overrides make its recipe in any later command.
    own_settings = [override for override in restoring if not override.startswith("sweep.")]
    ranked_overrides = [[*own_settings, *trial.overrides] for trial in ranked]
    recipe, best_overrides = final_recipe(search.overrides, ranked_overrides, options.ensemble)
    folder = studies.folder(study.study_name)
    write_files(summary, recipe, best_overrides, folder, run)

    winner = summary.winner
    scores = {f"validation_{metric_key}": winner.score}
    if summary.untuned is not None:
        scores[f"untuned_{metric_key}"] = summary.untuned.score
    run.log_final_metrics(scores | {"best_trial": winner.number})
    run.set_tags({f"best.{key}": str(value) for key, value in winner.params.items()})
    states = Counter(trial.state.name.lower() for trial in study.trials)
    return SweepResult(
        study=study.study_name,
        run=run.id,
        folder=folder,
        trials=dict(sorted(states.items())),
        best=best_overrides,
        scores=scores,
        summary=summary,
        recipe=recipe,
    )
