"""What is on record for each test of a suite."""

from collections.abc import Sequence

import numpy as np

from roadrank.arrays import Floats
from roadrank.results.testset import NO_RESULT, Result
from roadrank.roads.identity import TOLERANCE_M, RoadIndex

_REMEMBERED = 10  # runs of a test, by which it is judged flaky
_SETTLED_RUNS = 5  # in a row, after which it no longer is
_RESTLESS_FLIPS = 3


class Outcomes:
    """Versions are numbered in the order of their first runs. Arrays have an entry for each test."""

    def __init__(self, count: int) -> None:
        self._recent: list[list[tuple[bool, int]]] = [
            [] for _ in range(count)
        ]  # failed, and the version
        self.last = np.full(count, NO_RESULT, np.int8)
        self.version = np.zeros(count, np.int64)  # of the last result
        self.attempt = np.zeros(
            count, np.int64
        )  # how many attempts were on record after its last one
        self.attempts = 0

    def add(self, row: int, outcome: int, version: int) -> None:
        self.attempts += 1
        self.attempt[row] = self.attempts
        if outcome != NO_RESULT:
            self._recent[row] = [*self._recent[row][1 - _REMEMBERED :], (bool(outcome), version)]
            self.last[row], self.version[row] = outcome, version

    def flips(self, row: int) -> list[int]:
        """Which of its recent runs ended otherwise than the one before."""
        runs = self._recent[row]
        return [place for place in range(1, len(runs)) if runs[place][0] != runs[place - 1][0]]

    def is_flaky(self, row: int) -> bool:
        """A single run went the other way and the same version undid it, or the test keeps changing."""
        runs, flips = self._recent[row], self.flips(row)
        if len(flips) < 2 or len(runs) - flips[-1] >= _SETTLED_RUNS:
            return False
        undone = any(place - 1 in flips and runs[place - 1][1] == runs[place][1] for place in flips)
        return undone or len(flips) >= _RESTLESS_FLIPS

    def failing_share(self, row: int) -> float:
        return float(np.mean([failed for failed, _ in self._recent[row]]))


def rows_of(
    runs: Sequence[Result], run_signatures: Floats, ids: Sequence[str], signatures: Floats
) -> list[int]:
    """Each run's test in the suite, or -1. A test is its road, and its id tells apart two tests of one road."""
    index, row_of_id = RoadIndex(signatures), {test_id: row for row, test_id in enumerate(ids)}
    row_of_entry = np.full(len(index) + 1, -1)
    row_of_entry[index.entry_of[::-1]] = np.arange(len(ids))[::-1]
    by_road, by_id = (
        row_of_entry[index.first_match(run_signatures)],
        np.array([row_of_id.get(r.id, -1) for r in runs], int),
    )
    same_road = (by_id >= 0) & (np.abs(signatures[by_id] - run_signatures) <= TOLERANCE_M).all(1)
    return np.where(same_road, by_id, by_road).tolist()
