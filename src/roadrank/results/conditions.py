"""How tests are run: the driver's risk factor and top speed, and how far out of its lane a car may be."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Ints
from roadrank.errors import require
from roadrank.results.testset import SET_UP, TestSet

_SCALES = (0.4, 25.0, 0.25)  # differences that matter alike
_LIMITS = (10, 1000, 1)
_WORDS = ("risk factor {:g}", "{:g} km/h", "out-of-bounds tolerance {:g}")
_FEWEST_RESULTS, _FEWEST_OF_EACH, _MOST_DRIVERS = (
    50,
    5,
    8,
)  # for a set-up to be learned apart from the others


class SetUp(NamedTuple):
    """None for what is not known."""

    risk_factor: float | None = None
    max_speed_kmh: float | None = None
    oob_tolerance: float | None = None

    def __str__(self) -> str:
        said = [
            words.format(value)
            for words, value in zip(_WORDS, self, strict=True)
            if value is not None
        ]
        return ", ".join(said) or "an unstated set-up"

    @property
    def stated(self) -> dict[str, float]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def checked(self) -> "SetUp":
        for name, value, limit in zip(self._fields, self, _LIMITS, strict=True):
            require(
                value is None or 0 <= value <= limit,
                f"{name} is {value}; it must be from 0 to {limit}",
            )
        return self

    def filled(self, *others: "SetUp") -> "SetUp":
        """With what it lacks from the first of the others that has it."""
        return SetUp(
            *(
                next((v for v in values if v is not None), None)
                for values in zip(self, *others, strict=True)
            )
        )

    def nearest(self, known: Sequence["SetUp"]) -> int:
        """By what this one states. Of equals, the first."""

        def distance(other: SetUp) -> float:
            pairs = zip(self, other, _SCALES, strict=True)
            return sum(
                1 if b is None else ((a - b) / scale) ** 2 for a, b, scale in pairs if a is not None
            )

        return min(range(len(known)), key=lambda number: distance(known[number]))


UNKNOWN, SENSODAT, CPS = SetUp(), SetUp(1.5, 120, 0.5), SetUp(0.7, 70, 0.95)


def set_ups_of(tests: TestSet) -> list[SetUp]:
    rows = list(
        zip(
            *(np.nan_to_num(getattr(tests, name), nan=-math.inf).tolist() for name in SET_UP),
            strict=True,
        )
    )
    distinct = {row: SetUp(*(value if value >= 0 else None for value in row)) for row in set(rows)}
    return [distinct[row] for row in rows]


def usual_set_up(tests: TestSet) -> SetUp:
    """The commonest that is stated."""
    return next(
        (set_up for set_up, _ in Counter(set_ups_of(tests)).most_common() if set_up.stated), UNKNOWN
    )


def heads_of(results: TestSet) -> tuple[list[SetUp], Ints]:
    """The set-ups that have enough results to be told apart, the default first; and each result's nearest.

    The default is that of results which state none, or else the nearest to SensoDat's. Beside a single stated set-up,
    such results are taken to share it.
    """
    own = set_ups_of(results)
    counts, failures = (
        Counter(own),
        Counter(set_up for set_up, failed in zip(own, results.failed, strict=True) if failed),
    )
    known = [
        set_up
        for set_up, count in counts.most_common(_MOST_DRIVERS)
        if count >= _FEWEST_RESULTS
        and min(failures[set_up], count - failures[set_up]) >= _FEWEST_OF_EACH
    ]
    if len([set_up for set_up in known if set_up.stated]) < 2:
        return [usual_set_up(results)], np.zeros(len(own), np.int64)
    known.insert(
        0, known.pop(known.index(UNKNOWN) if UNKNOWN in known else SENSODAT.nearest(known))
    )
    numbers = {
        set_up: known.index(set_up) if set_up in known else set_up.nearest(known)
        for set_up in counts
    }
    return known, np.array([numbers[set_up] for set_up in own])
