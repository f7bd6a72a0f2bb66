"""Train, validation and test splits that depend on each road alone, so they hold as a data set grows."""

import hashlib
from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.errors import UserError
from roadrank.results.testset import GROUPINGS, TestSet
from roadrank.roads.identity import road_numbers

# These are constants, not settings: moving one would turn stored models' training roads into test roads.
_VALIDATION_FROM, _TEST_FROM = 0.65, 0.80
_CELL_M = 2.0
_CELL_SHIFT = 0.382  # keeps round lengths, which generators favour, away from a cell's edge


@dataclass(frozen=True)
class Splits:
    train: Bools
    validation: Bools
    test: Bools


def split(results: TestSet, by: str = "geometry") -> Splits:
    place = _places(results, by)
    return Splits(
        place < _VALIDATION_FROM,
        (place >= _VALIDATION_FROM) & (place < _TEST_FROM),
        place >= _TEST_FROM,
    )


def groups(results: TestSet, by: str) -> Ints:
    """A number for each test, shared by those that share a split by rule."""
    return np.unique(_places(results, by), return_inverse=True)[1]


def folds(results: TestSet, count: int, seed: int, by: str = "geometry") -> Ints:
    """A fold number for each test, the same throughout a group."""
    group = groups(results, by)
    if group.max() + 1 < count:
        raise UserError(
            f"{count} folds need as many distinct values of {by}, and there are {group.max() + 1}"
        )
    return np.random.default_rng(seed).permutation(group.max() + 1)[group] % count


def _places(results: TestSet, by: str) -> Floats:
    """A number from 0 to 1 for each test. One that has no campaign, say, goes by its geometry."""
    if by not in ("geometry", *GROUPINGS):
        raise UserError(f"data.split_by is geometry or one of {', '.join(GROUPINGS)}, not {by!r}")
    cells = np.floor(results.signatures[:, :4].astype(float) / _CELL_M + _CELL_SHIFT).astype("<i8")
    names = [""] * len(results) if by == "geometry" else getattr(results, by).tolist()
    keys = [str(name).encode() or cell.tobytes() for name, cell in zip(names, cells, strict=True)]
    hashed = np.array([int.from_bytes(hashlib.sha256(key).digest()[:6]) / 2**48 for key in keys])
    # Runs of one road that straddle a cell's edge, or two campaigns, join the run nearest to training.
    road, lowest = road_numbers(results.signatures), np.ones(len(results))
    np.minimum.at(lowest, road, hashed)
    return lowest[road]
