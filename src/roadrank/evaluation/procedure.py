"""The competition's procedure, which draws the samples for `evaluate`.

A subject is a random set of tests, and a sample is a number of subjects of one size. A sample's
first subject goes to Initialize as the history, and each of the others is a suite to order.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadrank.errors import require
from roadrank.evaluation.client import DEFAULT_TIMEOUT_S
from roadrank.evaluation.engine import Sample
from roadrank.results.testset import TestSet

# The sizes of both samples and subjects in the ICST 2026 competition report.
SIZES = range(10, 201, 10)
# Without the full grid: a history and 20 suites for each subject size, or 400 suites in all.
_QUICK_SAMPLE_SIZE = 21


@dataclass(frozen=True)
class Procedure:
    full_grid: bool = False
    history: int | None = None  # how many tests go to Initialize; by default one subject
    selection: bool = False  # whether Select is called too
    score_suites_without_failure: bool = False
    seed: int = 0
    timeout_s: float = DEFAULT_TIMEOUT_S


class GridCell(NamedTuple):
    sample_size: int  # in subjects
    subject_size: int  # in tests


def grid(pool_size: int, procedure: Procedure) -> list[GridCell]:
    """The size of each sample. Subjects of more than half of the pool are left out."""
    subject_sizes = [size for size in SIZES if 2 * size <= pool_size]
    require(
        bool(subject_sizes),
        f"the procedure needs at least {2 * SIZES[0]} results, and there are {pool_size}",
    )
    sample_sizes = SIZES if procedure.full_grid else [_QUICK_SAMPLE_SIZE]
    return [
        GridCell(sample_size, subject_size)
        for sample_size in sample_sizes
        for subject_size in subject_sizes
    ]


def draw_samples(pool: TestSet, procedure: Procedure) -> dict[int, Sample]:
    """The samples, by the number of their cell in the grid."""
    samples = {}
    for number, cell in enumerate(grid(len(pool), procedure)):
        sample = _draw_sample(pool, cell, number, procedure)
        if sample is not None:
            samples[number] = sample
    return samples


def _draw_sample(pool: TestSet, cell: GridCell, number: int, procedure: Procedure) -> Sample | None:
    """Draws the history from one half of the families, and the suites from the other.

    So no suite holds a road of the history or a near-twin, and the history's size does not change
    the suites unless it needs more than half. The result is None if no road is left for the suites.
    """
    family = pool.family
    rng = np.random.default_rng([procedure.seed, number])
    half = len(pool) // 2
    history_size = cell.subject_size if procedure.history is None else procedure.history

    # Shuffles the rows so that the runs of one family stay together.
    rows = rng.permutation(len(pool))
    place_of_family = rng.permutation(family.max() + 1)
    rows = rows[place_of_family[family[rows]].argsort(kind="stable")]

    for_history = rows[: max(half, history_size)]
    for_suites = np.flatnonzero(~pool.families.near(np.isin(family, family[for_history])))
    require(
        history_size <= half or len(for_suites) >= SIZES[0],
        f"a history of {history_size} leaves fewer than {SIZES[0]} of {len(pool)} results "
        "for the suites; give a smaller --history-size",
    )
    if not len(for_suites):
        return None
    suite_size = min(cell.subject_size, len(for_suites))
    suites = [
        rng.choice(for_suites, suite_size, replace=False) for _ in range(cell.sample_size - 1)
    ]
    history = rng.permutation(for_history)[:history_size].copy()  # a view would keep all the rows
    return Sample(history, suites, procedure.seed + number)
