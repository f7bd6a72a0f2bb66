"""A comparison's design: which results the tools may learn from, and which suites they then order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass as checked_dataclass

from roadrank.arrays import Bools, Ints
from roadrank.errors import require
from roadrank.evaluation.tools import HISTORY, TRAINING
from roadrank.results.filters import matching
from roadrank.results.testset import TestSet
from roadrank.roads.identity import road_numbers
from roadrank.roads.splits import folds, groups, split
from roadrank.system.schemas import STRICT

_SUITES, _FEWEST_ROUNDS = (
    100,
    2,
)  # the tests are dealt into suites again and again, until there are this many
_FEWEST_TO_HALVE = 20
_FEWEST_CAMPAIGNS = 5  # to resample


@checked_dataclass(config=STRICT, frozen=True)
class Design:
    design: Literal["cross-validation", "test-split", "campaigns"] = "cross-validation"
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    hold_out: list[str] = field(default_factory=list)  # campaigns
    split_by: str = "geometry"
    seeds: Annotated[int, Field(ge=1, le=1000)] = 5
    seed: NonNegativeInt = 0
    suite_size: Annotated[int, Field(ge=5)] = 100
    train_sizes: list[PositiveInt] = field(default_factory=list)
    history_sizes: list[NonNegativeInt] = field(default_factory=list)
    metric: Literal["apfd", "apfdc"] = "apfd"
    objective: Literal["balanced", "apfd", "apfdc"] = "balanced"
    include_seen: bool = False
    timeout_s: PositiveFloat = 120


@dataclass(frozen=True)
class Fold:
    number: int
    known: Ints
    suites: list[Ints]


@dataclass(frozen=True)
class Plan:
    """The same for every tool and seed."""

    design: Design
    folds: list[Fold]
    tested: Bools
    cluster: Ints
    description: str
    notes: list[str]

    def sizes(self, learns_from: str | None) -> list[int]:
        """How many known results a tool gets, at each point of its curve. The last is that of the tables."""
        most = max((len(fold.known) for fold in self.folds), default=0)
        asked: dict[str | None, Sequence[int]] = {
            TRAINING: self.design.train_sizes,
            HISTORY: self.design.history_sizes,
        }
        return sorted({min(size, most) for size in asked.get(learns_from, [0]) or [most]})

    def known(self, fold: Fold, seed: int, size: int) -> Ints:
        """A larger draw holds the smaller ones."""
        return np.sort(
            np.random.default_rng([self.design.seed, seed, fold.number]).permutation(fold.known)[
                :size
            ]
        )


def parts_of(pool: TestSet, design: Design, given: int) -> tuple[list[tuple[Bools, Bools]], str]:
    """Each fold's rows to learn from and to test, and the design in words. `given` rows are only to learn from."""
    by = "" if design.split_by == "geometry" else f" by {design.split_by}"
    chosen = [bool(given), bool(design.hold_out), design.design != "cross-validation"]
    require(
        sum(chosen) < 2,
        "--train-on, --hold-out and --design each say what is tested, so give only one",
    )
    if given:
        tests, words = (
            [np.arange(len(pool)) >= given],
            f"after learning from {given:,} other results",
        )
    elif design.hold_out:
        tests, words = (
            [matching("campaign", pool.campaign, design.hold_out)],
            "in the held-out campaigns",
        )
        names = ", ".join(sorted(set(pool.campaign))[:20])
        require(
            bool(tests[0].any()),
            f"no campaign is named {', '.join(design.hold_out)}; there are {names}",
        )
    elif design.design == "campaigns":
        tests, words = (
            [pool.campaign == name for name in sorted(set(pool.campaign))],
            "leaving out each campaign in turn",
        )
        require(
            len(tests) > 1, "leaving one campaign out needs two or more, and these results have one"
        )
    elif design.design == "test-split":
        tests, words = [split(pool, design.split_by).test], f"in the test split{by}"
    else:
        fold = folds(pool, design.folds, design.seed, design.split_by)
        tests, words = (
            [fold == number for number in range(design.folds)],
            f"in {design.folds}-fold cross-validation{by}",
        )
    road = road_numbers(pool.signatures)
    return [(~test, test & ~np.isin(road, road[~test])) for test in tests], words


def plan_of(pool: TestSet, design: Design, parts: list[tuple[Bools, Bools]], words: str) -> Plan:
    tested = np.any([test for _, test in parts], 0)
    require(
        tested.sum() >= 10,
        f"only {tested.sum()} tests are on roads that the tools cannot learn from; 10 are needed",
    )
    # A fold that made a single suite would make the same one each time, and any difference would get an A12 of 1.
    counts = [
        max(round(test.sum() / design.suite_size), 1 + (test.sum() >= _FEWEST_TO_HALVE))
        for _, test in parts
    ]
    rounds, rng = (
        max(-(-_SUITES // sum(counts)), _FEWEST_ROUNDS),
        np.random.default_rng(design.seed),
    )
    planned, drawn, failed = [], 0, pool.failed
    for number, ((known, test), count) in enumerate(zip(parts, counts, strict=True)):
        suites = [
            suite
            for _ in range(rounds)
            for suite in np.array_split(rng.permutation(np.flatnonzero(test)), count)
        ]
        drawn += len(suites) if test.any() else 0
        if mixed := [suite for suite in suites if 0 < failed[suite].sum() < len(suite)]:
            planned.append(Fold(number, np.flatnonzero(known), mixed))
    kept = sum(len(fold.suites) for fold in planned)
    notes = [f"{drawn - kept:,} of {drawn:,} suites hold only one outcome and are left out."] * (
        0 < kept < drawn
    )

    by_campaign = design.design == "campaigns" and len(parts) >= _FEWEST_CAMPAIGNS
    by = "campaign" if by_campaign else design.split_by
    cluster = road_numbers(pool.signatures) if by == "geometry" else groups(pool, by)
    description = f"Each tool ordered the same {kept:,} suites from {tested.sum():,} {pool.origin} results, {words}. "
    description += (
        f"Intervals come from resampling {'roads' if by == 'geometry' else f'values of {by}'}"
    )
    description += f" and {design.seeds} seeds." if design.seeds > 1 else ", with one seed."
    return Plan(design, planned, tested, cluster, description, notes)
