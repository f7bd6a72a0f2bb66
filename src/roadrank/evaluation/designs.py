"""A comparison's design: which results the tools may learn from, and which suites they order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass as checked_dataclass

from roadrank.arrays import Bools, Ints
from roadrank.errors import require
from roadrank.evaluation.client import DEFAULT_TIMEOUT_S
from roadrank.results.filters import matching
from roadrank.results.testset import TestSet
from roadrank.roads.splits import folds, groups, split
from roadrank.system.schemas import STRICT

# These four were set by judgement. The tests are shuffled into suites in rounds, until there are
# enough suites for A12, and each test has been in more than one.
_MIN_SUITES = 100
_MIN_ROUNDS = 2
_MIN_TESTS = 10  # the competition's smallest suite
_MIN_CAMPAIGNS_AS_CLUSTERS = 5  # with fewer, Student's t makes the intervals too wide to be of use

_CAMPAIGNS_LISTED = 20  # in an error message


@checked_dataclass(config=STRICT, frozen=True)
class Design:
    """The settings of `compare`, which docs/comparing.md describes."""

    design: Literal["cross-validation", "test-split", "campaigns"] = "cross-validation"
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    hold_out: list[str] = field(default_factory=list)  # names of campaigns
    split_by: str = "geometry"
    seeds: Annotated[int, Field(ge=1, le=1000)] = 5  # how many
    seed: NonNegativeInt = 0  # the first
    suite_size: Annotated[int, Field(ge=5)] = 100
    train_sizes: list[PositiveInt] = field(default_factory=list)
    history_sizes: list[NonNegativeInt] = field(default_factory=list)
    metric: Literal["apfd", "apfdc"] = "apfd"
    objective: Literal["balanced", "apfd", "apfdc"] = "balanced"
    include_seen: bool = False
    focus: str | None = None  # a tool's name; only the pairs that include it are tested
    timeout_s: PositiveFloat = DEFAULT_TIMEOUT_S


@dataclass(frozen=True)
class Partition:
    held_out: list[Bools]  # for each fold, the rows that no tool may learn from
    description: str  # the end of a sentence, such as "in the test split"


def partition(pool: TestSet, design: Design, train_on_count: int) -> Partition:
    """The first `train_on_count` rows of the pool are those of --train-on."""
    choices = [train_on_count > 0, bool(design.hold_out), design.design != "cross-validation"]
    require(
        sum(choices) <= 1,
        "--train-on, --hold-out and --design each say what is tested, so give only one",
    )
    if train_on_count:
        held_out = np.arange(len(pool)) >= train_on_count
        return Partition([held_out], f"after learning from {train_on_count:,} other results")

    campaigns = sorted(set(pool.campaign))
    if design.hold_out:
        held_out = matching("campaign", pool.campaign, design.hold_out)
        require(
            bool(held_out.any()),
            f"no campaign is named {', '.join(design.hold_out)}; "
            f"there are {', '.join(campaigns[:_CAMPAIGNS_LISTED])}",
        )
        return Partition([held_out], "in the held-out campaigns")
    if design.design == "campaigns":
        require(
            len(campaigns) > 1,
            "leaving one campaign out needs two or more, and these results have one",
        )
        each_campaign = [pool.campaign == name for name in campaigns]
        return Partition(each_campaign, "leaving out each campaign in turn")

    grouping = "" if design.split_by == "geometry" else f" by {design.split_by}"
    if design.design == "test-split":
        held_out = ~split(pool, design.split_by).development
        return Partition([held_out], f"in the test split{grouping}")
    fold = folds(pool, design.folds, design.seed, design.split_by)
    each_fold = [fold == number for number in range(design.folds)]
    return Partition(each_fold, f"in {design.folds}-fold cross-validation{grouping}")


def on_new_roads(pool: TestSet, held_out: Bools) -> Bools:
    """The held-out rows whose road has neither a run nor a near-twin among the rest."""
    return held_out & ~pool.families.near(~held_out)


def draw_suites(tested_by_fold: Sequence[Bools], design: Design) -> list[list[Ints]]:
    """The suites of each fold."""
    test_counts = [int(tested.sum()) for tested in tested_by_fold]
    require(
        sum(test_counts) >= _MIN_TESTS,
        f"only {sum(test_counts)} tests are on roads that the tools cannot learn from, and "
        f"{_MIN_TESTS} are needed; add results on other roads, or choose another --design",
    )
    suite_counts = [_suites_per_round(count, design.suite_size) for count in test_counts]
    rounds = max(math.ceil(_MIN_SUITES / sum(suite_counts)), _MIN_ROUNDS)
    rng = np.random.default_rng(design.seed)
    suites_by_fold = []
    for tested, suite_count in zip(tested_by_fold, suite_counts, strict=True):
        suites: list[Ints] = []
        for _ in range(rounds if suite_count else 0):
            suites += np.array_split(rng.permutation(np.flatnonzero(tested)), suite_count)
        suites_by_fold.append(suites)
    return suites_by_fold


def _suites_per_round(test_count: int, suite_size: int) -> int:
    if not test_count:
        return 0
    # A single suite would hold the same tests in every round, and then any difference between two
    # tools would get an A12 of 1. So a fold is halved if it is large enough.
    fewest = 2 if test_count >= 2 * _MIN_TESTS else 1
    return max(round(test_count / suite_size), fewest)


def clusters(pool: TestSet, design: Design, fold_count: int) -> tuple[Ints, str]:
    """The unit that standard errors take as independent: its number for each row, and its name."""
    column = design.split_by
    if design.design == "campaigns" and fold_count >= _MIN_CAMPAIGNS_AS_CLUSTERS:
        column = "campaign"
    if column == "geometry":
        return pool.family, "families of roads"
    return groups(pool, column), "campaigns" if column == "campaign" else f"values of {column}"
