"""Step 1: choose the results on which the challenger and the incumbent are compared."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.evaluation.leakage import leaky_out_of_fold, near_training
from roadrank.gate.thresholds import MIN_SUBGROUP_ROADS
from roadrank.ranking.model import Model
from roadrank.results.conditions import SetUp, Software
from roadrank.results.heads import heads_of
from roadrank.results.selection import Selection, select_each
from roadrank.results.target import Target, target_of
from roadrank.results.testset import TestSet
from roadrank.roads.splits import clear_of_other_folds, folds, groups, split

# Training's default number of folds. With its seed too, the gate's folds are training's.
_FOLDS = 5
# By judgement: a verdict names no more versions than fit on a line or two.
_MAX_VERSIONS_NAMED = 5


@dataclass(frozen=True)
class HeldOutSet:
    """The results of one comparison. Each array has an entry for every result in `results`."""

    results: TestSet
    target: Target  # by which the better order is told
    compared: Bools  # whether the two models are compared on it
    history_weight: Floats  # how much it counts in the history of the other folds
    cluster: Ints  # the unit of the standard error: its family, or its campaign if split by that
    fold: Ints
    set_up_index: Ints  # its set-up in `set_ups`; no suite or history mixes set-ups
    set_ups: list[SetUp]
    split_by: str
    description: str  # of the compared results, for the verdict


def choose_held_out(
    results: TestSet, challenger: Model, incumbent: Model, min_roads_of_each_outcome: int
) -> HeldOutSet:
    """The results that count, and that neither model would score from having learned them.

    Under each set-up the current software's results are used. Older ones are added only until
    there are enough roads.
    """
    if results.origin != "simulated":  # simulated results are not used beside real ones
        results = results.take(~results.simulated)
    lineage = challenger.card.lineage
    split_by = lineage.get("split_by", "geometry")
    splits = split(results, split_by)
    selection = select_each(results)
    target = target_of(results, selection.counted)
    set_ups, set_up_index = _set_ups_to_compare(results, target)

    # The validation split chose the challenger's settings, so even its out-of-fold scores are
    # biased in the challenger's favour.
    trained_on = challenger.seen.contains(results.signatures)
    eligible = selection.counted & ~(trained_on & splits.validation)
    has_score = _has_out_of_fold_score(challenger, results, set_ups, set_up_index)
    eligible &= _is_fair_to_score(challenger, results, has_score)
    eligible &= np.isfinite(target.values)
    eligible &= _held_out_from_incumbent(incumbent, results)

    group = groups(results, split_by)
    training_seed = lineage.get("config", {}).get("seed", 0)
    fold = folds(results, min(_FOLDS, group.max() + 1), training_seed, split_by)
    eligible &= clear_of_other_folds(results, fold)  # the other folds are a result's history

    compared = np.zeros(len(results), bool)
    for index in range(len(set_ups)):
        candidates = eligible & (set_up_index == index)
        compared |= _newest_that_suffice(
            results, target, candidates, selection, min_roads_of_each_outcome
        )

    if challenger.training_roads_unknown:
        description = "which the challenger may have been trained on"
    elif trained_on[compared].any():
        description = "out-of-fold predictions"
    elif splits.test[compared].all():
        description = "the test split"
    else:
        description = "every road new to the challenger"
    if len(set(results.software)) > 1 and compared.any():
        description += f", of software {_software_names(results, compared, selection)}"

    return HeldOutSet(
        results=results,
        target=target,
        compared=compared,
        history_weight=selection.weight,
        cluster=results.family if split_by == "geometry" else group,
        fold=fold,
        set_up_index=set_up_index,
        set_ups=set_ups,
        split_by=split_by,
        description=description,
    )


def _set_ups_to_compare(results: TestSet, target: Target) -> tuple[list[SetUp], Ints]:
    """The set-ups that training would tell apart, and any other that can be checked alone.

    A set-up can be too small for a head and still large enough to show a loss.
    """
    set_ups, set_up_index = heads_of(results)
    for index, set_up in enumerate(results.set_ups):
        rows = results.set_up_index == index
        lacks_head = bool(set_up.stated) and set_up not in set_ups
        road_count = target.count_of_rarer_side(rows, results.family)
        if lacks_head and road_count >= MIN_SUBGROUP_ROADS:
            set_up_index[rows] = len(set_ups)
            set_ups.append(set_up)
    return set_ups, set_up_index


def _has_out_of_fold_score(
    model: Model, results: TestSet, set_ups: list[SetUp], set_up_index: Ints
) -> Bools:
    """Whether the model has such a score for each result, under that result's set-up."""
    has_score = np.zeros(len(results), bool)
    for index, set_up in enumerate(set_ups):
        rows = set_up_index == index
        logit = model.for_set_up(set_up).out_of_fold_logit(results.signatures[rows])
        has_score[rows] = np.isfinite(logit)
    return has_score


def _held_out_from_incumbent(incumbent: Model, results: TestSet) -> Bools:
    """Roads that it never learned, or for which it has an out-of-fold score under any set-up.

    If it learned a road under another set-up, its file scores that road. That is a small bias in
    its favour, which errs on the side of keeping it.
    """
    has_score = np.isfinite(incumbent.out_of_fold_logits(results.signatures)).any(axis=1)
    return _is_fair_to_score(incumbent, results, np.asarray(has_score))


def _is_fair_to_score(model: Model, results: TestSet, has_out_of_fold_score: Bools) -> Bools:
    """Whether the network that scores each result learned neither its road nor a near-twin."""
    has_sound_score = has_out_of_fold_score & ~leaky_out_of_fold(model, results)
    return has_sound_score | ~near_training(model, results)


def _newest_that_suffice(
    results: TestSet,
    target: Target,
    candidates: Bools,
    selection: Selection,
    min_roads_of_each_outcome: int,
) -> Bools:
    """The candidates of the fewest newest versions that have enough roads, or else all."""
    for oldest_age in np.unique(selection.age[candidates]):
        recent = candidates & (selection.age <= oldest_age)
        if target.count_of_rarer_side(recent, results.family) >= min_roads_of_each_outcome:
            return np.asarray(recent)
    return candidates


def _software_names(results: TestSet, compared: Bools, selection: Selection) -> str:
    """The versions of the compared results, newest first."""
    rows = np.flatnonzero(compared)
    newest_first = rows[np.argsort(selection.age[rows], kind="stable")]
    software = map(Software, results.software[newest_first], results.branch[newest_first])
    names = list(dict.fromkeys(map(str, software)))
    text = ", ".join(names[:_MAX_VERSIONS_NAMED])
    if len(names) > _MAX_VERSIONS_NAMED:
        text += f" and {len(names) - _MAX_VERSIONS_NAMED} more"
    return text
