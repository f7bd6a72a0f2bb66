"""A whole sweep: open its study, run the trials that are left, and choose the recipe."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import optuna

from roadrank.config.overrides import with_ranges_as_space
from roadrank.errors import require
from roadrank.registry.connection import connect
from roadrank.registry.runs import Run
from roadrank.training import tracking
from roadrank.training.data import Dataset
from roadrank.training.pipeline import fresh_rows
from roadrank.training.recipe import Recipe, ensemble_of, recipe_for
from roadrank.tuning import study as studies
from roadrank.tuning.findings import best_first, write_findings
from roadrank.tuning.identity import default_name, identity_of, space_to_resume
from roadrank.tuning.scheduling import Scheduler
from roadrank.tuning.space import as_overrides, searched, suggest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Swept:
    study: str
    run: str  # in MLflow
    folder: Path
    trials: dict[str, int]  # by state
    best: list[list[str]]  # the overrides of the trials that make up the recipe, the best first
    validation_auc: float
    recipe: Recipe


def base_recipe(overrides: Sequence[str]) -> Recipe:
    return recipe_for(with_ranges_as_space(overrides))


def sweep(overrides: Sequence[str], dataset: Dataset) -> Swept:
    base, overrides = base_recipe(overrides), with_ranges_as_space(overrides)
    options = base.config.sweep
    space = searched(options.space, overrides)
    example = suggest(optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).ask(), space)
    if note := recipe_for(
        [*overrides, *as_overrides(space, example)]
    ).note:  # a mistyped key would fail every trial
        log.warning("%s", note)
    judging = dataset.results.failed[dataset.splits.validation & fresh_rows(base, dataset)]
    require(
        len(set(judging)) == 2,
        "the starting weights have seen the validation roads, so no trial can be judged",
    )

    identity, client = identity_of(base, dataset, space), connect(create=True)
    name = options.name or default_name(identity)
    with studies.opened(
        name, options.storage, 1 + options.inference_time, base.config.seed
    ) as study:
        run = Run.find(client, study.user_attrs.get("run"))
        space = space_to_resume(study, identity, run)
        if run is None:
            run = Run.start(client, options.name or f"{name}: {base.title}")
            tracking.log_setup(run, base.values, dataset)
            study.set_user_attr("run", run.id)
        with run.running():
            Scheduler(study, base, space, overrides, run).run(dataset)
            ranked = best_first(study, options)
            recipe, chosen = final_recipe(
                overrides, [as_overrides(space, t.params) for t in ranked], options.ensemble
            )
            write_findings(study, studies.folder(name), recipe, chosen, run)
            run.log_final_metrics(
                {"validation_auc": ranked[0].values[0], "best_trial": ranked[0].number}
            )
            run.set_tags({f"best.{key}": str(value) for key, value in ranked[0].params.items()})
        counts = dict(sorted(Counter(trial.state.name.lower() for trial in study.trials).items()))
        return Swept(
            name, run.id, studies.folder(name), counts, chosen, ranked[0].values[0], recipe
        )


def final_recipe(
    overrides: Sequence[str], ranked: list[list[str]], count: int
) -> tuple[Recipe, list[list[str]]]:
    """The best trial's recipe, or an ensemble of the best that share its features; and the overrides that it took."""
    members: list[tuple[Recipe, list[str]]] = []
    for own in ranked:
        recipe = base_recipe([*overrides, *own])
        if not members or recipe.config.features == members[0][0].config.features:
            members.append((recipe, own))
        if len(members) == count:
            break
    recipes = [recipe for recipe, _ in members]
    return ensemble_of(recipes[0], recipes) if len(recipes) > 1 else recipes[0], [
        own for _, own in members
    ]
