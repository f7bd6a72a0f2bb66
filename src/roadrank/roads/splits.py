"""Train, validation and test splits, and folds. They go by family, or by a label such as campaign.

Near-twins can still be parted, where a long chain is cut or two campaigns hold them. The one that
would be scored is then left out.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, group_numbers
from roadrank.errors import UserError
from roadrank.roads.families import Families
from roadrank.roads.hashing import hashed, road_keys

# These are constants, and not settings: changing one would turn the training roads of stored models
# into test roads. The shares are 65% for training, 15% for validation and 20% for testing.
_VALIDATION_FROM = 0.65
_TEST_FROM = 0.80


class Splittable(Protocol):
    """What a split needs to know of each result."""

    @property
    def signatures(self) -> Floats: ...

    @property
    def road_number(self) -> Ints: ...

    @property
    def families(self) -> Families: ...

    def labels(self, column: str) -> list[str]: ...


@dataclass(frozen=True)
class Splits:
    """A result is in none of the three if it has a near-twin in an earlier one."""

    train: Bools
    validation: Bools
    test: Bools

    @property
    def development(self) -> Bools:
        """All that may shape a model which is then scored on the test split."""
        return self.train | self.validation


def split(results: Splittable, by: str = "geometry") -> Splits:
    drawn = _splits_at(_draws(results, by))
    validation = drawn.validation & ~results.families.near(drawn.train)
    test = drawn.test & ~results.families.near(drawn.train | validation)
    return Splits(drawn.train, validation, test)


def split_without_families(results: Splittable, by: str = "geometry") -> Splits:
    """The splits on which the trials of study formats 1 and 2 were scored."""
    return _splits_at(_draws_of_roads(results, _labels(results, by)))


def groups(results: Splittable, by: str) -> Ints:
    """A number for each result, shared by those that must stay in one split."""
    return group_numbers(_draws(results, by))


def folds(results: Splittable, count: int, seed: int, by: str = "geometry") -> Ints:
    """A fold number for each result, the same throughout a group. See `clear_of_other_folds`."""
    group = groups(results, by)
    group_count = group.max() + 1
    if group_count < count:
        unit = "families of roads" if by == "geometry" else f"distinct values of {by}"
        raise UserError(f"{count} folds need as many {unit}, and there are {group_count}")
    return np.random.default_rng(seed).permutation(group_count)[group] % count


def clear_of_other_folds(results: Splittable, fold: Ints) -> Bools:
    """The results that cross-validation may score, since no other fold holds a near-twin."""
    clear = np.ones(len(fold), bool)
    for number in np.unique(fold):
        in_fold = fold == number
        clear[in_fold] = ~results.families.near(~in_fold)[in_fold]
    return clear


def _splits_at(draw: Floats) -> Splits:
    train = draw < _VALIDATION_FROM
    test = draw >= _TEST_FROM
    return Splits(train, ~train & ~test, test)


def _draws(results: Splittable, by: str) -> Floats:
    """A number from 0 to 1 for each result: that of its label, or else of its family's founder."""
    labels = _labels(results, by)
    draw = _draws_of_roads(results, labels)
    labelled = np.array([bool(label) for label in labels], bool)
    on_labelled_road = np.isin(results.road_number, results.road_number[labelled])
    founder_row = results.families.founder_row[results.families.number]
    return np.where(on_labelled_road, draw, draw[founder_row])


def _draws_of_roads(results: Splittable, labels: list[str]) -> Floats:
    """From a hash of each result's label, or else of its road."""
    of_roads = road_keys(results.signatures)
    keys = [label.encode() or key for label, key in zip(labels, of_roads, strict=True)]

    # Runs of one road that straddle a cell's edge, or two campaigns, join the run that is nearest
    # to training.
    lowest_of_road = np.ones(len(keys))
    np.minimum.at(lowest_of_road, results.road_number, hashed(keys))
    return lowest_of_road[results.road_number]


def _labels(results: Splittable, by: str) -> list[str]:
    return [""] * len(results.road_number) if by == "geometry" else results.labels(by)
