"""Choosing the roads on which a challenger is judged."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.ranking.model import Model
from roadrank.registry import gate
from roadrank.registry.versions import OutOfFold
from roadrank.roads.identity import road_numbers
from roadrank.roads.splits import folds, split
from roadrank.roads.testset import TestSet


@dataclass(frozen=True)
class Jury:
    """The judging rows, in rounds. Each round has its own history, which holds none of that round's roads."""

    description: str
    rows: Bools
    round: Ints  # for every row
    history: Bools  # the rows that may be sent as history
    challenger_logit: Floats | None = None  # out of fold; None where the challenger is asked over gRPC
    against_random: bool = False


def choose(
    results: TestSet,
    challenger: Model,
    incumbent: Model,
    out_of_fold: OutOfFold | None,
    thresholds: gate.Thresholds,
    random_may_stand_in: bool,
) -> Jury:
    split_by = challenger.card.lineage.get("split_by", "geometry")
    splits, road, everything = split(results, split_by), road_numbers(results.signatures), np.ones(len(results), bool)
    counted = everything if results.origin == "simulated" else ~results.simulated
    unseen = counted & ~challenger.seen.contains(results.signatures)

    def fewest(rows: Bools) -> int:
        return min(gate.roads_of_each_outcome(results.failed[rows], road[rows]))

    def best(eligible: Bools, against_random: bool) -> Jury:
        test = splits.test & unseen & eligible
        wide = eligible & (counted & np.isfinite(out_of_fold.logit) if out_of_fold else unseen)
        if fewest(test) >= min(thresholds.ample_roads_of_each_outcome, fewest(wide)):
            return Jury("the test split", test, splits.test.astype(int), splits.train, None, against_random)
        if out_of_fold:
            return Jury(
                "out-of-fold predictions", wide, out_of_fold.fold, everything, out_of_fold.logit, against_random
            )
        return Jury("every road new to both", wide, folds(results, 5, seed=0), everything, None, against_random)

    jury = best(~incumbent.seen.contains(results.signatures), against_random=False)
    if random_may_stand_in and fewest(jury.rows) < thresholds.min_roads_of_each_outcome:
        fallback = best(everything, against_random=True)
        return fallback if fewest(fallback.rows) > fewest(jury.rows) else jury
    return jury
