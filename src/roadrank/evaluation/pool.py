"""Which results are tested, and the notes that say what was left out."""

from collections.abc import Sequence

import numpy as np

from roadrank.arrays import Bools
from roadrank.evaluation.leakage import unknown_training_notes
from roadrank.ranking.fallback import set_up_notice
from roadrank.ranking.model import Model
from roadrank.results.conditions import UNKNOWN, Condition, SetUp
from roadrank.results.selection import select
from roadrank.results.target import MARGIN, target_of
from roadrank.results.testset import TestSet
from roadrank.text.escaping import counted

# Set by judgement: twice the 20 results that the competition's smallest sample needs. With fewer
# unseen tests, a figure with a warning is of more use than none.
_MIN_UNSEEN_TESTS = 40


def of_set_up(results: TestSet, set_up: SetUp) -> Bools:
    """Which of the results describe this set-up."""
    return select(results, Condition(set_up)).applies


def seen_to_leave_out(seen: Bools, include_seen: bool) -> Bools:
    """The tests on roads that a model was trained on, unless too few others would be left."""
    if include_seen or (~seen).sum() < _MIN_UNSEEN_TESTS:
        return np.zeros_like(seen)
    return seen


def set_up_notes(tested: TestSet, set_up: SetUp, left_out_count: int) -> list[str]:
    notes = []
    if left_out_count:
        notes.append(
            f"These figures are for {set_up}. Left out {counted(left_out_count, 'result')} of "
            "other set-ups or branches; use --where to test those."
        )
    if set_up.stated and UNKNOWN in tested.set_ups:
        unstated_count = int((tested.set_up_index == tested.set_ups.index(UNKNOWN)).sum())
        notes.append(
            f"No set-up is stated for {counted(unstated_count, 'result')}, so that of the others "
            f"is assumed: {set_up}."
        )
    return notes


def fallback_notes(models: Sequence[Model], set_up: SetUp) -> list[str]:
    """A note for each requested model that did not learn the set-up."""
    notices = [set_up_notice(model, set_up) for model in models]
    return [f"{notice}." for notice in notices if notice]


def margin_notes(pool: TestSet, models: Sequence[Model]) -> list[str]:
    """Where too few tests fail to tell orders apart, how well each model orders their margins."""
    target = target_of(pool)
    if target.kind != MARGIN:
        return []
    notes = []
    for model in models:
        logit = model.score(pool.distinct_roads).logit[pool.road_index]
        correlation = target.score(np.arange(len(pool)), logit)
        notes.append(
            f"Without a history, the order of {model.label} has a rank correlation of "
            f"{correlation:.3f} with how near these tests came to failing."
        )
    return notes


def data_notes(pool: TestSet, models: Sequence[Model], left_out_as_seen: int) -> list[str]:
    notes = []
    if pool.origin != "real":
        notes.append(f"These results are {pool.origin}.")
    if left_out_as_seen:
        tests = counted(left_out_as_seen, "test")
        notes.append(f"Left out {tests} on roads that a model here was trained on, or near-twins.")
    notes += unknown_training_notes(models)
    for model in models:
        if model.simulated:
            notes.append(f"{model.label} was trained on simulated results.")
    if not pool.timed:
        untimed = counted(int(np.isnan(pool.duration_s).sum()), "test")
        notes.append(
            f"Metrics in seconds are left out, because there is no duration for {untimed}."
        )
    return notes


def leakage_warning(label: str, seen_count: int, test_count: int) -> str:
    return (
        f"{label} was trained on {seen_count:,} of these {test_count:,} tests or on near-twins, "
        "so its scores are too optimistic."
    )
