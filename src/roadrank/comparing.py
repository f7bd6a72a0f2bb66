"""Recipes, models, baselines and outside tools, compared over seeds. The command and Python both call this."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import roadrank
from roadrank.arrays import Bools, Ints
from roadrank.errors import require
from roadrank.evaluation import comparison
from roadrank.evaluation.client import Answer
from roadrank.evaluation.designs import Design, Plan, parts_of, plan_of
from roadrank.evaluation.findings import (
    Findings,
    data_notes,
    flattered,
    left_out,
    one_outcome,
    to_repeat,
)
from roadrank.evaluation.tools import TRAINING, Entrants, Function, Local, Tool, label_apart
from roadrank.ranking.model import Model
from roadrank.registry.location import DEFAULT_NAME
from roadrank.reports import records
from roadrank.results.conditions import SetUp, usual_set_up
from roadrank.results.testset import TestSet
from roadrank.roads.identity import RoadIndex
from roadrank.system.schemas import validated
from roadrank.text.escaping import split_words

if TYPE_CHECKING:
    from roadrank.tuning.fits import Fit


def compare(
    results: TestSet,
    *,
    recipes: Sequence[str] = (),
    models: Sequence[str | Path] = (),
    urls: Sequence[str] = (),
    baselines: Sequence[str] = (),
    functions: Mapping[str, Function] | None = None,
    train_on: TestSet | None = None,
    model_name: str = DEFAULT_NAME,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> Findings:
    """The settings are those of `Design`. The reports are written only if `out` names a folder."""
    design, given = validated(Design, settings), [train_on.results()] if train_on else []
    pool = TestSet.join([*given, results.results()]) if given else results.results()
    require(design.metric == "apfd" or pool.timed, "APFDc needs a duration for every test")
    require(
        any((recipes, models, urls, baselines, functions)),
        "name at least one recipe, model, URL or baseline",
    )
    entrants = Entrants(
        [roadrank.load(ref, model_name).model for ref in models], urls, baselines, functions or {}
    )
    parts, words = parts_of(pool, design, sum(map(len, given)))
    tested, dropped = np.any([test for _, test in parts], 0), np.zeros(len(pool), bool)
    entrants, set_up = entrants.for_tests(pool.take(tested)), usual_set_up(pool.take(tested))
    trained = [_Recipe(text, pool, design, set_up) for text in recipes]

    scored = {
        model.label: np.isfinite(model.out_of_fold_logit(pool.signatures))
        for model in entrants.models
    }
    seen = {
        model.label: model.seen.contains(pool.signatures) & ~scored[model.label]
        for model in entrants.models
    }
    seen |= {recipe.label: recipe.inherited for recipe in trained}
    dropped[tested] = left_out(np.any([dropped, *seen.values()], 0)[tested], design.include_seen)
    plan = plan_of(pool, design, [(known, test & ~dropped) for known, test in parts], words)
    require(
        bool(plan.folds or one_outcome(pool.take(plan.tested))),
        "no suite holds both a failing and a passing test",
    )

    notes = data_notes(pool, entrants.models, int(dropped.sum()))
    for label, own in seen.items():
        notes += flattered(label, int((own & plan.tested).sum()), int(plan.tested.sum()))
    for label, own in scored.items():
        if count := (own & plan.tested).sum():
            notes.append(
                f"{label} was trained on {count:,} of these tests, and ranks them by its out-of-fold scores."
            )
    if trained and design.seeds == 1:
        notes.append(
            "With one seed, the intervals leave out how a recipe varies from one training to the next."
        )
    about = asdict(design) | {"urls": list(urls), "baselines": [*baselines, *entrants.functions]}
    repeat = to_repeat(pool, entrants.models, about) | {
        "recipes": [recipe.settings for recipe in trained]
    }

    with ExitStack() as stack:
        tools = [
            *trained,
            *entrants.opened(pool, stack, design.objective, design.timeout_s, served=False),
        ]
        label_apart(tools)
        if trained:
            from roadrank.tuning import fits

            fits.train(
                [fit for recipe in trained for fit in recipe.fits(plan)], pool, workers, scheduler
            )
        findings = comparison.run(pool, plan, tools, notes, repeat)
    if out is not None:
        records.keep_comparison(findings, Path(out))
    return findings


class _Recipe(Tool):
    """Hydra overrides, perhaps after `NAME:`. Its seeds count up from its own."""

    learns_from = TRAINING

    def __init__(self, text: str, pool: TestSet, design: Design, set_up: SetUp) -> None:
        from roadrank.training.recipe import recipe_for  # only recipes need the `train` extra

        named = re.fullmatch(r"(?s)([^=:]+):(.*)", text)
        overrides = split_words(named[2] if named else text)
        require(
            not any(re.match(r"\W*data\b", word) for word in overrides),
            f"compare gives {text!r} its data",
        )
        self.label = named[1].strip() if named else text.strip() or "default recipe"
        base = recipe_for(overrides)
        seeds = range(design.seed, design.seed + design.seeds)
        self._recipes = {
            seed: recipe_for([*overrides, f"seed={base.config.seed + seed}"]) for seed in seeds
        }
        self._pool, self._design, self._set_up = pool, design, set_up
        self.inherited: Bools = RoadIndex(base.inherited()[0]).contains(pool.signatures)
        self.settings = {
            "tool": self.label,
            "overrides": overrides,
            "digest": base.digest,
            "config": base.settings,
        }

    def fits(self, plan: Plan) -> list["Fit"]:
        require(
            all(len(fold.known) > 1 for fold in plan.folds),
            f"no result is left to train {self.label} on",
        )
        return [
            self._fit(plan.known(fold, number, size), seed)
            for number, seed in enumerate(self._recipes)
            for size in plan.sizes(TRAINING)
            for fold in plan.folds
        ]

    def initialize(self, known: Ints, seed: int) -> float:
        model = Model(self._fit(known, seed).path(self._pool).read_bytes(), self.label)
        self._local = Local(model.for_set_up(self._set_up), self._pool, self._design.objective)
        return math.nan

    def prioritize(self, suite: Ints) -> Answer:
        return self._local.prioritize(suite)

    def _fit(self, known: Ints, seed: int) -> "Fit":
        from roadrank.tuning.fits import Fit

        return Fit(self.label, self._recipes[seed], known)
