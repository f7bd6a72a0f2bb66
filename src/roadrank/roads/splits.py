"""Train, validation and test splits. They depend on each road alone, so they hold as data grows."""

import hashlib
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, group_numbers
from roadrank.errors import UserError

# These are constants, and not settings: changing one would turn the training roads of stored models
# into test roads. The shares are 65% for training, 15% for validation and 20% for testing.
_VALIDATION_FROM = 0.65
_TEST_FROM = 0.80
_CELL_M = 2.0  # roads are hashed by the cell of this size in which their signature lies
_CELL_SHIFT = 0.382  # keeps round lengths, which generators favour, away from a cell's edge
_HASHED_LENGTHS = 4  # of a signature; the signed bends are left out


class Splittable(Protocol):
    """What a split needs to know of each result."""

    @property
    def signatures(self) -> Floats: ...

    @property
    def road_number(self) -> Ints: ...

    def labels(self, column: str) -> list[str]: ...


@dataclass(frozen=True)
class Splits:
    train: Bools
    validation: Bools
    test: Bools


def split(results: Splittable, by: str = "geometry") -> Splits:
    draw = _draws(results, by)
    train = draw < _VALIDATION_FROM
    test = draw >= _TEST_FROM
    return Splits(train, ~train & ~test, test)


def groups(results: Splittable, by: str) -> Ints:
    """A number for each result, shared by those that must stay in one split."""
    return group_numbers(_draws(results, by))


def folds(results: Splittable, count: int, seed: int, by: str = "geometry") -> Ints:
    """A fold number for each result, the same throughout a group."""
    group = groups(results, by)
    group_count = group.max() + 1
    if group_count < count:
        raise UserError(
            f"{count} folds need as many distinct values of {by}, and there are {group_count}"
        )
    return np.random.default_rng(seed).permutation(group_count)[group] % count


def _draws(results: Splittable, by: str) -> Floats:
    """A number from 0 to 1 for each result, from a hash of its label, or else of its geometry."""
    lengths_m = results.signatures[:, :_HASHED_LENGTHS].astype(float)
    cells = np.floor(lengths_m / _CELL_M + _CELL_SHIFT).astype("<i8")
    labels = [""] * len(cells) if by == "geometry" else results.labels(by)
    keys = [label.encode() or cell.tobytes() for label, cell in zip(labels, cells, strict=True)]
    draw_of_key = {key: _hash_to_share(key) for key in set(keys)}

    # Runs of one road that straddle a cell's edge, or two campaigns, join the run that is nearest
    # to training.
    lowest_of_road = np.ones(len(keys))
    np.minimum.at(lowest_of_road, results.road_number, [draw_of_key[key] for key in keys])
    return lowest_of_road[results.road_number]


def _hash_to_share(key: bytes) -> float:
    return int.from_bytes(hashlib.sha256(key).digest()[:6]) / 2**48
