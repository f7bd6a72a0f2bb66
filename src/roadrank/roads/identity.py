"""Recognising a road after it was moved, rotated, rounded or saved in another format.

No hash can do this alone, since some road always lies on the edge of a rounding step. So a road has a signature of six
lengths in metres, and two roads are the same where all six agree within a tolerance. Models store the signatures of
their training roads: a change here is a new model format.
"""

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, ranges
from roadrank.roads.geometry import Roads, Trace, trace

SIGNATURE_SIZE = 6
TOLERANCE_M = 0.15

_MARKS = np.linspace(0, 1, 13)
_BAND_M = 2 * TOLERANCE_M
_BAND_STRIDE_M = 1e6  # more than any road's length, so that bands never overlap on the search key


def signatures_along(traced: Trace) -> Floats:
    """[usable roads, 6]: three chords, the length, and two signed bends, which tell a road from its mirror image."""
    marks = traced.at(traced.start_m[:, None] + traced.length_m[:, None] * _MARKS)
    signatures = np.empty((len(marks), SIGNATURE_SIZE), np.float32)
    signatures[:, :3] = np.abs(marks[:, (12, 8, 12)] - marks[:, (0, 0, 4)])
    # Measured through the marks, because rounding adds a zigzag that lengthens the road itself.
    signatures[:, 3] = np.abs(marks[:, 1:] - marks[:, :-1]).sum(1)
    thirds = marks[:, 4::4] - marks[:, :-4:4]
    signatures[:, 4:] = (thirds[:, 1:] * thirds[:, :-1].conj()).imag * (2 / traced.length_m[:, None])
    return signatures


def signatures_of(roads: Roads) -> Floats:
    """The signatures of the usable roads among these."""
    return np.concatenate([signatures_along(trace(block)) for block in roads.blocks()])


class RoadIndex:
    """Finds which of a fixed set of signatures match others, in time that grows with the matches."""

    def __init__(self, signatures: Floats) -> None:
        # Thousands of reruns of one road would otherwise each be compared with every other.
        _, first, inverse = np.unique(np.round(signatures / 0.01), axis=0, return_index=True, return_inverse=True)
        distinct = signatures[first].astype(np.float64)
        keys = np.floor(distinct[:, 0] / _BAND_M) * _BAND_STRIDE_M + distinct[:, 1]
        order = keys.argsort()
        self._keys, self._distinct = keys[order], distinct[order]
        self.entry_of: Ints = order.argsort()[inverse.ravel()]  # for each signature given, its entry in the index

    def __len__(self) -> int:
        return len(self._keys)

    def matches(self, signatures: Floats) -> tuple[Ints, Ints]:
        """Pairs of a row of `signatures` and an entry of the index that are the same road."""
        asked = signatures.astype(np.float64)
        lower_band = np.floor((asked[:, 0] - TOLERANCE_M) / _BAND_M) * _BAND_STRIDE_M + asked[:, 1]
        keys = (lower_band[:, None] + (0, _BAND_STRIDE_M)).ravel()
        starts = self._keys.searchsorted(keys - TOLERANCE_M)
        counts = self._keys.searchsorted(keys + TOLERANCE_M) - starts
        if not counts.any():
            return counts[:0], counts[:0]
        rows, entries = np.arange(len(keys)).repeat(counts) // 2, ranges(starts, counts)
        same = (np.abs(asked[rows] - self._distinct[entries]) <= TOLERANCE_M).all(1)
        return rows[same], entries[same]

    def pairs(self) -> Ints:
        """[2, pairs] of entries that are the same road. `matches` would try too many where thousands look alike."""
        from scipy.spatial import KDTree  # slow to import, and serving never comes here

        return KDTree(self._distinct).query_pairs(TOLERANCE_M, p=np.inf, output_type="ndarray").T

    def contains(self, signatures: Floats) -> Bools:
        return np.bincount(self.matches(signatures)[0], minlength=len(signatures)) > 0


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
