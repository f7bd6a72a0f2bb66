"""Step 1: choose the roads on which the challenger is judged."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Ints
from roadrank.evaluation.significance import clusters_of_each_outcome
from roadrank.ranking.model import Model
from roadrank.results.conditions import SetUp, heads_of
from roadrank.results.testset import TestSet
from roadrank.results.versions import version_ages
from roadrank.roads.identity import road_numbers
from roadrank.roads.splits import folds, groups, split

_FOLDS = 5


@dataclass(frozen=True)
class JudgingRoads:
    """Each array has an entry for every result."""

    rows: Bools  # the results that judge
    history: Bools  # those that may be given as history, to another fold than their own
    road: Ints
    cluster: Ints  # the road again, or its campaign where the data is split by campaign
    fold: Ints
    driver: Ints  # no suite or history mixes set-ups
    set_ups: list[SetUp]  # of each driver
    split_by: str
    description: str


def choose(results: TestSet, challenger: Model, incumbent: Model, fewest: int = 15) -> JudgingRoads:
    """A road judges if each model either never saw it, or carries an out-of-fold score for it.

    The newest software version's results judge, and older ones only until there are `fewest` roads of each outcome.
    """
    split_by = challenger.card.lineage.get("split_by", "geometry")
    splits, signatures = split(results, split_by), results.signatures
    counted = np.ones(len(results), bool) if results.origin == "simulated" else ~results.simulated
    seen = challenger.seen.contains(signatures)
    # The validation split chose the challenger's settings, in a sweep or by hand, and so flatters it even out of fold.
    rows = counted & ~(seen & splits.validation)
    set_ups, driver = heads_of(results)
    for number, set_up in enumerate(set_ups):
        own = driver == number
        rows[own] &= ~seen[own] | np.isfinite(
            challenger.for_set_up(set_up).out_of_fold_logit(signatures[own])
        )
    # The incumbent may have learned a road under another set-up. That flatters it a little, which is the safe side.
    rows &= ~incumbent.seen.contains(signatures) | np.isfinite(
        incumbent.out_of_fold_logits(signatures)
    ).any(1)
    road, age = road_numbers(signatures), version_ages(results.software, results.run_at)
    for oldest in range(age.max() + 1):
        recent = rows & (age <= oldest)
        if min(clusters_of_each_outcome(results.failed[recent], road[recent])) >= fewest:
            break
    rows, counted = recent, counted & (age <= oldest)
    if (rows & seen).any():
        description = "out-of-fold predictions"
    else:
        description = (
            "the test split" if splits.test[rows].all() else "every road new to the challenger"
        )
    if age.any():
        description += (
            f", of software {', '.join(map(repr, sorted(set(results.software[counted]))[-5:]))}"
        )
    group = groups(results, split_by)
    cluster = road if split_by == "geometry" else group
    seed = challenger.card.lineage.get("config", {}).get(
        "seed", 0
    )  # for the folds that training used
    fold = folds(results, min(_FOLDS, group.max() + 1), seed, split_by)
    return JudgingRoads(rows, counted, road, cluster, fold, driver, set_ups, split_by, description)
