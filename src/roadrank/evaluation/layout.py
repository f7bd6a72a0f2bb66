"""A design applied to a pool of results: its folds, and the samples that each kind of tool gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Bools, Ints
from roadrank.errors import require
from roadrank.evaluation import designs
from roadrank.evaluation.designs import Design
from roadrank.evaluation.engine import HISTORY, TRAINING, Sample
from roadrank.evaluation.findings import has_one_outcome
from roadrank.evaluation.leakage import leaky_out_of_fold, learned_these_outcomes, near_training
from roadrank.evaluation.pool import (
    data_notes,
    fallback_notes,
    leakage_warning,
    of_set_up,
    seen_to_leave_out,
    set_up_notes,
)
from roadrank.ranking.fallback import answering_model
from roadrank.ranking.model import Model
from roadrank.results.conditions import UNKNOWN, SetUp
from roadrank.results.selection import choose_set_up
from roadrank.results.testset import TestSet
from roadrank.text.escaping import counted

_NO_ROWS: Ints = np.zeros(0, np.int64)


class Seen(NamedTuple):
    """The rows of the pool on roads that a tool was trained on before the comparison."""

    label: str
    rows: Bools


@dataclass(frozen=True)
class Fold:
    number: int
    training: Ints  # the rows that a tool may be trained on
    history: Ints  # those of them that a tool may adapt to, which are of one set-up
    suites: list[Ints]

    def known_to(self, learns_from: str | None) -> Ints:
        return {TRAINING: self.training, HISTORY: self.history, None: _NO_ROWS}[learns_from]


@dataclass(frozen=True)
class FoldLayout:
    """The suites are the same for every tool, seed and size."""

    design: Design
    folds: list[Fold]
    tested: Bools
    set_up: SetUp  # of the tested results
    cluster: Ints  # see `designs.clusters`
    description: str
    notes: list[str]  # on the results that were used

    def samples_by_size(self, learns_from: str | None) -> dict[int, list[Sample]]:
        """For each size on the learning curve of this kind of tool, a sample a fold and seed."""
        requested = {
            TRAINING: self.design.train_sizes,
            HISTORY: self.design.history_sizes,
            None: [],
        }[learns_from]
        largest = max((len(fold.known_to(learns_from)) for fold in self.folds), default=0)
        sizes = sorted({min(size, largest) for size in requested}) or [largest]
        return {
            size: [
                self._sample(fold, learns_from, size, seed_number)
                for fold in self.folds
                for seed_number in range(self.design.seeds)
            ]
            for size in sizes
        }

    def reference_samples(self) -> list[Sample]:
        """Random order and the ceiling learn nothing, and need only one seed."""
        return [Sample(_NO_ROWS, fold.suites, self.design.seed) for fold in self.folds]

    def _sample(self, fold: Fold, learns_from: str | None, size: int, seed_number: int) -> Sample:
        known = fold.known_to(learns_from)
        if size < len(known):
            # The shuffle does not depend on the size, so a larger draw holds the smaller ones.
            rng = np.random.default_rng([self.design.seed, seed_number, fold.number])
            known = np.sort(rng.permutation(known)[:size])
        return Sample(known, fold.suites, self.design.seed + seed_number)


def lay_out(
    pool: TestSet,
    design: Design,
    train_on_count: int,
    models: Sequence[Model],
    seen_by_recipes: Sequence[Seen],
) -> FoldLayout:
    """The first `train_on_count` rows of the pool are only to learn from."""
    partition = designs.partition(pool, design, train_on_count)
    tested_by_fold = [designs.on_new_roads(pool, held_out) for held_out in partition.held_out]
    tested = np.any(tested_by_fold, axis=0)
    near_known_count = int(np.any(partition.held_out, axis=0).sum() - tested.sum())

    set_up = choose_set_up(UNKNOWN, pool.take(tested))
    candidates = np.flatnonzero(tested)
    of_other_set_ups = candidates[~of_set_up(pool.take(candidates), set_up)]
    tested[of_other_set_ups] = False
    notes = set_up_notes(pool.take(tested), set_up, len(of_other_set_ups))
    if near_known_count:
        notes.append(
            f"Left out {counted(near_known_count, 'test')} on roads that the tools learn from, "
            "or near-twins."
        )

    notes += fallback_notes(models, set_up)
    models = [answering_model(model, set_up) for model in models]
    out_of_fold = [_out_of_fold_rows(model, pool) for model in models]
    seen = [
        Seen(model.label, near_training(model, pool) & ~scored.rows)
        for model, scored in zip(models, out_of_fold, strict=True)
    ]
    seen += seen_by_recipes
    seen_by_any = np.zeros(len(pool), bool)
    for tool in seen:
        seen_by_any |= tool.rows
    left_out_as_seen = seen_to_leave_out(seen_by_any[tested], design.include_seen)
    tested[tested] = ~left_out_as_seen

    drawn = designs.draw_suites([rows & tested for rows in tested_by_fold], design)
    folds = _folds(pool, partition.held_out, drawn, set_up)
    require(
        bool(folds) or has_one_outcome(pool.take(tested)),
        "no suite holds both a failing and a passing test; add results, or raise --suite-size",
    )

    notes += _learning_notes(pool, folds, set_up)
    notes += data_notes(pool, models, int(left_out_as_seen.sum()))
    notes += _seen_notes(tested, seen)
    for model, scored in zip(models, out_of_fold, strict=True):
        notes += _out_of_fold_notes(model, pool, int(scored.rows[tested].sum()))
    drawn_count = sum(map(len, drawn))
    kept_count = sum(len(fold.suites) for fold in folds)
    if 0 < kept_count < drawn_count:
        notes.append(
            f"{drawn_count - kept_count:,} of {drawn_count:,} suites hold only one outcome "
            "and are left out."
        )

    cluster, cluster_name = designs.clusters(pool, design, len(partition.held_out))
    seeds = f", and from {design.seeds} seeds" if design.seeds > 1 else ", with one seed"
    description = (
        f"Each tool ordered the same {kept_count:,} suites from {tested.sum():,} {pool.origin} "
        f"results, {partition.description}. Intervals come from resampling {cluster_name}{seeds}. "
        "A12 is taken over the suites, which share roads, so it is no evidence by itself."
    )
    return FoldLayout(design, folds, tested, set_up, cluster, description, notes)


def _out_of_fold_rows(model: Model, pool: TestSet) -> Seen:
    """The model's training roads for which it has an out-of-fold score, and so can be tested."""
    has_score = np.isfinite(model.out_of_fold_logit(pool.signatures))
    return Seen(model.label, has_score & ~leaky_out_of_fold(model, pool))


def _folds(
    pool: TestSet, held_out: Sequence[Bools], drawn: Sequence[list[Ints]], set_up: SetUp
) -> list[Fold]:
    """Without the suites whose tests all have one outcome, since any order is as good there."""
    failed = pool.failed
    folds = []
    for number, drawn_suites in enumerate(drawn):
        suites = [suite for suite in drawn_suites if 0 < failed[suite].sum() < len(suite)]
        if suites:
            training = np.flatnonzero(~held_out[number])
            folds.append(Fold(number, training, _history_among(pool, training, set_up), suites))
    return folds


def _history_among(pool: TestSet, rows: Ints, set_up: SetUp) -> Ints:
    """The rows of the tested set-up. Without any, as may be under --train-on, the commonest's."""
    if not len(rows):
        return rows
    known = pool.take(rows)
    applies = of_set_up(known, set_up)
    if not applies.any():
        applies = of_set_up(known, choose_set_up(UNKNOWN, known))
    return rows[applies]


def _learning_notes(pool: TestSet, folds: Sequence[Fold], set_up: SetUp) -> list[str]:
    """Says so if tools learn from other set-ups than the one that is tested."""
    notes = []
    in_histories = {
        pool.set_ups[index]
        for fold in folds
        for index in np.unique(pool.set_up_index[fold.history])
    }
    for other in sorted(map(str, in_histories - {set_up, UNKNOWN})):
        notes.append(f"The tests are of {set_up}, but a history is of {other}.")
    if any(len(fold.history) < len(fold.training) for fold in folds):
        notes.append(
            "A history holds results of one set-up only. Recipes and the boosting baseline are "
            "trained on those of every set-up and branch."
        )
    return notes


def _seen_notes(tested: Bools, seen: Sequence[Seen]) -> list[str]:
    notes = []
    for label, rows in seen:
        count = int(rows[tested].sum())
        if count:
            notes.append(leakage_warning(label, count, int(tested.sum())))
    return notes


def _out_of_fold_notes(model: Model, pool: TestSet, count: int) -> list[str]:
    if not count:
        return []
    if learned_these_outcomes(model, pool):
        return [
            f"{model.label} was trained on {count:,} of these tests, "
            "and ranks them by its out-of-fold scores, without a history."
        ]
    return [
        f"{model.label} was trained on the roads of {count:,} of these tests, under another "
        "driver. It ranks them as it would when served."
    ]
