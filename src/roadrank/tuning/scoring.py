"""How a study scores its trials: on which results, and by what. It never uses the test split."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.errors import UserError
from roadrank.evaluation.jackknife import Estimate, estimate
from roadrank.results.target import OUTCOME, Target
from roadrank.roads.splits import (
    Splits,
    clear_of_other_folds,
    folds,
    groups,
    split_without_families,
)
from roadrank.text.escaping import counted
from roadrank.training.data import Dataset
from roadrank.training.pipeline import fresh_rows
from roadrank.training.recipe import Recipe

# The fold of a result that is never held out.
_NO_FOLD = -1
# Every result is scored once however many folds there are, so more folds cost time and hardly
# lessen the noise. Three are the fewest of which each learns from most of the results.
_DEFAULT_FOLDS = 3


@dataclass(frozen=True)
class Scoring:
    """Each array has an entry for every result.

    Without cross-validation there is one fold, which is the validation split.
    """

    target: Target
    usable: Bools  # the train and validation splits
    fold: Ints
    scored: Bools  # those of the folds, except any with a near-twin in another fold
    cluster: Ints  # shared by the results that no fold divides

    @classmethod
    def of(cls, base: Recipe, dataset: Dataset) -> "Scoring":
        return cls._checked(base, dataset, dataset.target, dataset.splits)

    @classmethod
    def before_layout_3(cls, base: Recipe, dataset: Dataset) -> "Scoring":
        """Such a study goes by outcomes however few roads fail, and its splits know no family."""
        outcomes = Target(OUTCOME, dataset.results.failed.astype(float))
        splits = split_without_families(dataset.results, dataset.split_by)
        return cls._checked(base, dataset, outcomes, splits)

    @classmethod
    def _checked(cls, base: Recipe, dataset: Dataset, target: Target, splits: Splits) -> "Scoring":
        usable = splits.development
        cluster = groups(dataset.results, dataset.split_by)
        count = base.config.sweep.folds
        if count is None:
            validation = splits.validation & fresh_rows(base, dataset)
            ample = base.config.gate.ample_roads_of_each_outcome
            are_few = target.count_of_rarer_side(validation, dataset.results.family) < ample
            count = min(_DEFAULT_FOLDS, len(np.unique(cluster[usable]))) if are_few else 0

        fold = np.where(splits.validation, 0, _NO_FOLD)
        scored = splits.validation.copy()
        if count:
            usable_results = dataset.results.take(usable)
            fold[usable] = folds(usable_results, count, base.config.seed, dataset.split_by)
            scored[usable] = clear_of_other_folds(usable_results, fold[usable])
        scoring = cls(target, usable, fold, scored, cluster)
        scoring._check_scorable(base, dataset)
        return scoring

    @property
    def count(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def cross_validates(self) -> bool:
        return self.count > 1

    @property
    def description(self) -> str:
        results = counted(int(self.scored.sum()), "result")
        if self.cross_validates:
            return f"{self.count}-fold cross-validation on {results}"
        return f"the validation split of {results}"

    def scored_rows(self, recipe: Recipe, dataset: Dataset) -> Bools:
        """Without the roads that the recipe's starting weights were trained on."""
        return self.scored & fresh_rows(recipe, dataset)

    def score(self, dataset: Dataset, logit: Floats) -> Estimate:
        """The mean over folds and heads. `logit` is NaN for a result that was not scored.

        The logits of two folds come from two networks, so they are not ranked against each other.
        """
        rows = np.flatnonzero(self.scored)
        has_logit = np.isfinite(logit[rows])
        group = self.fold * len(dataset.set_ups) + dataset.head

        def score_of(kept: Bools) -> float:
            scored = rows[kept & has_logit]
            return self.target.score(scored, logit[scored], group[scored])

        return estimate(score_of, self.cluster[rows])

    def _check_scorable(self, base: Recipe, dataset: Dataset) -> None:
        any_order = np.arange(len(self.fold), dtype=float)
        logit = np.where(self.scored_rows(base, dataset), any_order, np.nan)
        if np.isnan(self.score(dataset, logit).value):
            raise UserError(
                f"no trial can be scored by {self.description}: that needs a failing and a "
                "passing road, or margins, that the starting weights were not trained on"
            )
