"""Recipes as tools for `compare`, which are trained again for each fold, seed and size."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from roadrank.arrays import Ints
from roadrank.errors import require
from roadrank.evaluation.client import Answer
from roadrank.evaluation.engine import TRAINING, Sample, Tool
from roadrank.evaluation.layout import Seen
from roadrank.evaluation.tools import ModelTool
from roadrank.ranking.model import Model
from roadrank.results.conditions import SetUp
from roadrank.results.testset import TestSet
from roadrank.text.escaping import split_words
from roadrank.training.recipe import Recipe, recipe_for
from roadrank.tuning import fits


@dataclass(frozen=True)
class NamedRecipe:
    label: str
    overrides: list[str]
    recipe: Recipe

    @classmethod
    def parse(cls, text: str) -> "NamedRecipe":
        """From Hydra overrides, which may follow `NAME:`."""
        named = re.fullmatch(r"(?s)(?P<name>[^=:]+):(?P<overrides>.*)", text)
        label = named["name"] if named else text
        overrides = split_words(named["overrides"] if named else text)
        require(
            not any(re.match(r"\W*data\b", override) for override in overrides),
            f"the recipe {text!r} must not set `data`, because compare gives it its data",
        )
        return cls(label.strip() or "default recipe", overrides, recipe_for(overrides))

    def with_seed(self, seed: int) -> Recipe:
        """The comparison's seed is added to the recipe's."""
        return recipe_for([*self.overrides, f"seed={self.recipe.config.seed + seed}"])


class RecipeTrainer:
    """Implements `evaluation.comparison.Recipes` on the sweep's workers."""

    def __init__(
        self, texts: Sequence[str], objective: str, workers: int | None, scheduler: str | None
    ) -> None:
        self._recipes = [NamedRecipe.parse(text) for text in texts]
        self._objective = objective
        self._workers = workers
        self._scheduler = scheduler

    def settings(self) -> list[dict[str, Any]]:
        return [
            {
                "tool": named.label,
                "overrides": named.overrides,
                "digest": named.recipe.digest,
                "config": named.recipe.settings,
            }
            for named in self._recipes
        ]

    def seen_in_pretraining(self, pool: TestSet) -> list[Seen]:
        return [Seen(named.label, named.recipe.has_seen(pool)) for named in self._recipes]

    def train(self, pool: TestSet, set_up: SetUp, samples: Sequence[Sample]) -> list[Tool]:
        require(
            all(len(sample.history) > 1 for sample in samples),
            "a recipe needs at least two results to be trained on",
        )
        all_jobs = []
        tools: list[Tool] = []
        for named in self._recipes:
            by_seed = {seed: named.with_seed(seed) for seed in {sample.seed for sample in samples}}
            model_files = {}
            for sample in samples:
                job = fits.TrainingJob.of(named.label, by_seed[sample.seed], pool, sample.history)
                all_jobs.append(job)
                model_files[sample] = job.path
            tools.append(RecipeTool(named.label, model_files, pool, set_up, self._objective))
        fits.train_all(all_jobs, pool, self._workers, self._scheduler)
        return tools


class RecipeTool(Tool):
    """Answers for each sample with the model that was trained on that sample's history."""

    learns_from = TRAINING

    def __init__(
        self,
        label: str,
        model_files: dict[Sample, Path],
        pool: TestSet,
        set_up: SetUp,
        objective: str,
    ) -> None:
        self.label = label
        self._model_files = model_files
        self._pool = pool
        self._set_up = set_up
        self._objective = objective

    def initialize(self, sample: Sample) -> float:
        model = Model(self._model_files[sample].read_bytes(), self.label).for_set_up(self._set_up)
        # Only this sample's suites are scored, and not the whole pool.
        self._rows = np.unique(np.concatenate(sample.suites))
        self._model_tool = ModelTool(model, self._pool.take(self._rows), self._objective)
        return math.nan

    def prioritize(self, suite: Ints) -> Answer:
        return self._model_tool.prioritize(self._rows.searchsorted(suite))
