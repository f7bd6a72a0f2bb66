"""Recognising a road after it was moved, rotated, rounded or saved in another format.

No hash can do this alone, since some road always lies on the edge of a rounding step. So a road has a signature of six
lengths in metres, and two roads are the same where all six agree within a tolerance. Models store the signatures of
their training roads: a change here is a new model format.
"""

from collections.abc import Iterator

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, ranges
from roadrank.roads.geometry import Roads, Trace, trace

SIGNATURE_SIZE = 6
TOLERANCE_M = 0.15

_MARKS = np.linspace(0, 1, 13)
_STRIDE = 1e7  # more cells than any road is long, so that two lengths make one search key
_PAIRS_AT_ONCE = 50_000


def signatures_along(traced: Trace) -> Floats:
    """[usable roads, 6]: three chords, the length, and two signed bends, which tell a road from its mirror image."""
    marks = traced.at(traced.start_m[:, None] + traced.length_m[:, None] * _MARKS)
    signatures = np.empty((len(marks), SIGNATURE_SIZE), np.float32)
    signatures[:, :3] = np.abs(marks[:, (12, 8, 12)] - marks[:, (0, 0, 4)])
    # Measured through the marks, because rounding adds a zigzag that lengthens the road itself.
    signatures[:, 3] = np.abs(marks[:, 1:] - marks[:, :-1]).sum(1)
    thirds = marks[:, 4::4] - marks[:, :-4:4]
    signatures[:, 4:] = (thirds[:, 1:] * thirds[:, :-1].conj()).imag * (
        2 / traced.length_m[:, None]
    )
    return signatures


def signatures_of(roads: Roads) -> Floats:
    """The signatures of the usable roads among these."""
    return np.concatenate([signatures_along(trace(block)) for block in roads.blocks()])


class RoadIndex:
    """Finds which of a fixed set of signatures match others, in time that grows with the matches.

    An entry is the box around the signatures in one cell as wide as the tolerance, which are all the same road. So
    thousands of noisy copies of a road make a few entries, and are never compared pair by pair.
    """

    def __init__(self, signatures: Floats) -> None:
        exact = signatures.astype(np.float64)
        cells = np.floor(exact / TOLERANCE_M)
        order = np.lexsort(cells.T[::-1])
        starts_entry = np.ones(len(order), bool)
        starts_entry[1:] = (cells[order[1:]] != cells[order[:-1]]).any(1)
        starts = np.flatnonzero(starts_entry)
        self._low, self._high = (
            edge.reduceat(exact[order], starts) for edge in (np.minimum, np.maximum)
        )
        self._keys = cells[order[starts], 0] * _STRIDE + cells[order[starts], 1]
        self.entry_of: Ints = np.empty(
            len(order), np.int64
        )  # for each signature given, its entry in the index
        self.entry_of[order] = starts_entry.cumsum() - 1

    def __len__(self) -> int:
        return len(self._keys)

    def totals(self, signatures: Floats, amounts: Floats | Ints) -> Floats:
        """[kinds, signatures]: the sums of `amounts` [kinds, entries] over the entries that are the same road."""
        totals = np.zeros((len(amounts), len(signatures)))
        asked = signatures.astype(np.float64)
        for rows, entries in self._matches(asked):
            totals += [np.bincount(rows, amount[entries], len(asked)) for amount in amounts]
        return totals

    def means(self, signatures: Floats, values: Floats) -> Floats:
        """Of one value for each signature of the index, over those that are the same road. NaN where none is."""
        counts, sums = self.totals(
            signatures, np.array([np.bincount(self.entry_of, v) for v in (None, values)])
        )
        return sums / np.where(counts > 0, counts, np.nan)

    def contains(self, signatures: Floats) -> Bools:
        return self.first_match(signatures) < len(self)

    def first_match(self, signatures: Floats) -> Ints:
        """For each signature, the first entry that is the same road, or the number of entries."""
        first = np.full(len(signatures), len(self))
        for rows, entries in self._matches(signatures.astype(np.float64)):
            np.minimum.at(first, rows, entries)
        return first

    def pairs(self) -> Ints:
        """[2, pairs] of entries that are the same road. A scan would try too many where thousands look alike."""
        from scipy.spatial import KDTree  # slow to import, and serving never comes here

        centres = (self._low + self._high) / 2
        reach_m = TOLERANCE_M + (self._high - self._low).max(initial=0)
        left, right = pairs = (
            KDTree(centres).query_pairs(reach_m, p=np.inf, output_type="ndarray").T
        )
        return pairs[:, self._touch(self._low[left], self._high[left], right)]

    def _matches(self, asked: Floats) -> Iterator[tuple[Ints, Ints]]:
        """Pairs of a row and an entry, a bounded number at a time. Candidates neighbour in the first two lengths."""
        cells = np.floor(asked[:, :2] / TOLERANCE_M)
        keys = ((cells[:, :1] + (-1, 0, 1)) * _STRIDE + cells[:, 1:]).ravel()
        starts = self._keys.searchsorted(keys - 1)
        counts = self._keys.searchsorted(keys + 1, "right") - starts
        if counts.any():
            portion = counts.cumsum() // _PAIRS_AT_ONCE
            for part in np.split(
                np.arange(len(keys)), np.flatnonzero(portion[1:] != portion[:-1]) + 1
            ):
                rows, entries = part.repeat(counts[part]) // 3, ranges(starts[part], counts[part])
                same = self._touch(own := asked[rows], own, entries)
                yield rows[same], entries[same]

    def _touch(self, low: Floats, high: Floats, entries: Ints) -> Bools:
        return np.asarray(
            (np.maximum(low - self._high[entries], self._low[entries] - high) <= TOLERANCE_M).all(1)
        )


def road_numbers(signatures: Floats) -> Ints:
    """A number for each signature, shared by the runs of one road."""
    index = RoadIndex(signatures)
    left, right = index.pairs()
    numbers = np.arange(len(index))
    while (numbers[left] != numbers[right]).any():
        np.minimum.at(numbers, left, numbers[right])
        np.minimum.at(numbers, right, numbers[left])
        numbers = numbers[numbers]
    return numbers[index.entry_of]
