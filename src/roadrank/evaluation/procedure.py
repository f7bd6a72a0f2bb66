"""The competition's procedure: samples of subjects drawn at random, the first subject of each going to Initialize."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Ints
from roadrank.errors import UserError
from roadrank.results.testset import TestSet
from roadrank.roads.identity import road_numbers

SIZES = range(10, 201, 10)  # of samples and of subjects
_QUICK_SAMPLE_SIZES = (21,)


@dataclass(frozen=True)
class Procedure:
    full_grid: bool = False
    history: int | None = None  # tests for Initialize; by default one subject's worth
    selection: bool = False  # also call Select
    score_suites_without_failure: bool = False
    seed: int = 0
    timeout_s: float = 120


@dataclass(frozen=True)
class Sample:
    number: int
    history: Ints
    suites: list[Ints]


def grid(pool_size: int, procedure: Procedure) -> list[tuple[int, int]]:
    """Each sample's count of subjects and their size, without the sizes that the pool cannot fill."""
    sizes = [size for size in SIZES if 2 * size <= pool_size]
    if not sizes:
        raise UserError(
            f"the procedure needs at least {2 * SIZES[0]} results, and there are {pool_size}"
        )
    return [
        (subjects, size)
        for subjects in (SIZES if procedure.full_grid else _QUICK_SAMPLE_SIZES)
        for size in sizes
    ]


def samples(pool: TestSet, procedure: Procedure) -> Iterator[Sample]:
    """Suites are drawn independently of each other, but none holds any run of a road that Initialize got.

    They come from one half of the roads and the history from the other, so the history's size does not change them. A
    history of more than that half leaves the suites only what it does not take.
    """
    road = road_numbers(pool.signatures)
    for number, (subjects, size) in enumerate(grid(len(pool), procedure)):
        rng, wanted = np.random.default_rng([procedure.seed, number]), procedure.history
        order = rng.permutation(len(pool))
        order = order[rng.permutation(road.max() + 1)[road[order]].argsort(kind="stable")]
        kept_back = order[: max(len(pool) // 2, wanted or 0)]
        rest = np.flatnonzero(~np.isin(road, road[kept_back]))
        if len(rest) < SIZES[0] and wanted and wanted > len(pool) // 2:
            raise UserError(
                f"a history of {wanted} leaves fewer than {SIZES[0]} of {len(pool)} results for the suites"
            )
        if len(rest):
            suites = [
                rng.choice(rest, min(size, len(rest)), replace=False) for _ in range(subjects - 1)
            ]
            yield Sample(
                number, rng.permutation(kept_back)[: size if wanted is None else wanted], suites
            )
