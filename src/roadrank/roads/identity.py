"""Recognising a road after it was moved, rotated, rounded or saved in another format.

No hash can do this alone, since some road always lies on the edge of a rounding step. So a road has
a signature of six lengths in metres, and two roads are the same where all six agree within a
tolerance. Models store the signatures of their training roads: a change here is a new model format.
"""

from collections.abc import Iterator

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, Points, ranges
from roadrank.roads.geometry import Roads, Trace, trace

SIGNATURE_SIZE = 6
# It covers rounding to centimetres and float32, and confuses none of 1,500 generated roads with
# another. tests/roads/test_identity.py checks both.
TOLERANCE_M = 0.15

_MARK_SHARES = np.linspace(0, 1, 13)  # of a road's length; every fourth mark ends a third of it
_LENGTH_COLUMN = 3  # of a signature
# A search key has a digit for the cell of the first chord and of each bend. Of the sets of three
# columns that were tried, these leave the fewest false candidates on the public data sets. A cell
# that overflows its digit only adds candidates, and the largest key is still exact as a float.
_KEY_WEIGHTS = np.array([1e8, 0, 0, 0, 1e4, 1])
# From a key to those of its neighbours in the first two digits. A range covers the third.
_NEIGHBOURING_KEYS = np.add.outer([-1e8, 0, 1e8], [-1e4, 0, 1e4]).ravel()
# These keep the arrays of a search to a few megabytes.
_ROWS_AT_ONCE = 5_000
_PAIRS_AT_ONCE = 50_000


def marks_along(traced: Trace) -> Points:
    """[usable roads, 13]: evenly spaced points, from each road's start to its end."""
    return traced.at(traced.start_m[:, None] + traced.length_m[:, None] * _MARK_SHARES)


def signatures_along(traced: Trace) -> Floats:
    """[usable roads, 6]: three chords, the length, and two signed bends.

    The bends tell a road from its mirror image.
    """
    marks = marks_along(traced)
    start, one_third, two_thirds, end = marks[:, ::4].T
    chords_m = np.abs([end - start, two_thirds - start, end - one_third])

    # Measured through the marks, because rounding adds a zigzag that lengthens the road itself.
    length_m = np.abs(marks[:, 1:] - marks[:, :-1]).sum(axis=1)

    # The cross product of each third of the road with the next, scaled to metres.
    thirds = np.array([one_third - start, two_thirds - one_third, end - two_thirds])
    bends_m = (thirds[1:] * thirds[:-1].conj()).imag * (2 / traced.length_m)
    return np.column_stack([*chords_m, length_m, *bends_m]).astype(np.float32)


def signatures_of(roads: Roads) -> Floats:
    """The signatures of the usable roads among these."""
    return np.concatenate([signatures_along(trace(block)) for block in roads.blocks()])


def relative_signatures(signatures: Floats) -> Floats:
    """Signatures in which a difference of 0.01 is 1% of the road's length."""
    length_m = np.maximum(signatures[:, [_LENGTH_COLUMN]], TOLERANCE_M)  # laps can measure 0
    relative = signatures / length_m
    relative[:, [_LENGTH_COLUMN]] = np.log(length_m)
    return np.asarray(relative)


class RoadIndex:
    """Finds which of a fixed set of signatures match others, in time that grows with the matches.

    The signatures are sorted into cells as wide as the tolerance. Those in one cell are all the
    same road, and make one entry: the box around them. So thousands of noisy copies of a road make
    a few entries, and are never compared pair by pair.
    """

    def __init__(self, signatures: Floats) -> None:
        signatures = signatures.astype(np.float64)
        cells = np.floor(signatures / TOLERANCE_M)
        keys = cells @ _KEY_WEIGHTS
        order = np.lexsort((*cells.T, keys))
        cells = cells[order]

        starts_entry = np.ones(len(order), bool)
        starts_entry[1:] = (cells[1:] != cells[:-1]).any(axis=1)
        starts = np.flatnonzero(starts_entry)

        self._low = np.minimum.reduceat(signatures[order], starts)
        self._high = np.maximum.reduceat(signatures[order], starts)
        self._keys = keys[order[starts]]
        self.entry_of: Ints = np.empty(len(order), np.int64)  # for each signature that was given
        self.entry_of[order] = starts_entry.cumsum() - 1

    def __len__(self) -> int:
        """The number of entries."""
        return len(self._keys)

    def contains(self, signatures: Floats) -> Bools:
        return self.first_match(signatures) < len(self)

    def first_match(self, signatures: Floats) -> Ints:
        """For each signature, the first entry that is the same road, or the number of entries."""
        first = np.full(len(signatures), len(self))
        for rows, entries in self._matches(signatures):
            np.minimum.at(first, rows, entries)
        return first

    def totals(self, signatures: Floats, amounts: Floats | Ints) -> Floats:
        """Sums `amounts` [kinds, entries] over each signature's matches, as [kinds, signatures]."""
        totals = np.zeros((len(amounts), len(signatures)))
        for rows, entries in self._matches(signatures):
            for total, amount in zip(totals, amounts, strict=True):
                np.add.at(total, rows, amount[entries])
        return totals

    def means(self, signatures: Floats, values: Floats) -> Floats:
        """Averages `values`, one for each indexed signature, over each match. NaN without one."""
        by_entry = np.array([np.bincount(self.entry_of), np.bincount(self.entry_of, values)])
        counts, sums = self.totals(signatures, by_entry)
        return sums / np.where(counts > 0, counts, np.nan)

    def pairs(self) -> Ints:
        """[2, pairs] of entries that are the same road."""
        # `_matches` would try too many where thousands of roads look alike.
        from scipy.spatial import KDTree  # slow to import, and serving never comes here

        centres = (self._low + self._high) / 2
        reach_m = TOLERANCE_M + (self._high - self._low).max(initial=0)
        candidates = KDTree(centres).query_pairs(reach_m, p=np.inf, output_type="ndarray").T
        left, right = candidates
        return candidates[:, self._within_tolerance(self._low[left], self._high[left], right)]

    def _matches(self, signatures: Floats) -> Iterator[tuple[Ints, Ints]]:
        """Pairs of a row and an entry that are the same road, a bounded number at a time."""
        for start in range(0, len(signatures), _ROWS_AT_ONCE):
            for rows, entries in self._matches_in_block(signatures[start : start + _ROWS_AT_ONCE]):
                yield start + rows, entries

    def _matches_in_block(self, signatures: Floats) -> Iterator[tuple[Ints, Ints]]:
        """As `_matches`.

        The candidates lie in the same or a neighbouring cell in each digit of the key. As the keys
        are sorted, they make nine ranges of entries for each row.
        """
        signatures = signatures.astype(np.float64)
        keys = np.floor(signatures / TOLERANCE_M) @ _KEY_WEIGHTS
        middle_keys = np.add.outer(keys, _NEIGHBOURING_KEYS).ravel()
        starts = self._keys.searchsorted(middle_keys - 1)
        counts = self._keys.searchsorted(middle_keys + 1, "right") - starts
        if not counts.any():
            return

        batch_of_range = counts.cumsum() // _PAIRS_AT_ONCE
        batch_starts = np.flatnonzero(batch_of_range[1:] != batch_of_range[:-1]) + 1
        for batch in np.split(np.arange(len(starts)), batch_starts):
            rows = batch.repeat(counts[batch]) // len(_NEIGHBOURING_KEYS)
            entries = ranges(starts[batch], counts[batch])
            asked = signatures[rows]
            same_road = self._within_tolerance(asked, asked, entries)
            yield rows[same_road], entries[same_road]

    def _within_tolerance(self, low: Floats, high: Floats, entries: Ints) -> Bools:
        """Whether each box from `low` to `high` comes that near to its entry in every length."""
        gap_m = np.maximum(low - self._high[entries], self._low[entries] - high)
        return np.asarray((gap_m <= TOLERANCE_M).all(axis=1))


def road_numbers(signatures: Floats) -> Ints:
    """A number for each signature, shared by the runs of one road."""
    index = RoadIndex(signatures)
    left, right = index.pairs()

    # Every entry takes the lowest number among those that it is linked to, until none changes.
    numbers = np.arange(len(index))
    while (numbers[left] != numbers[right]).any():
        np.minimum.at(numbers, left, numbers[right])
        np.minimum.at(numbers, right, numbers[left])
        numbers = numbers[numbers]
    return numbers[index.entry_of]
