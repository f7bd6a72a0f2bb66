"""Many roads in one array, and places along them by distance."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from roadrank.arrays import Bools, Floats, Ints, Points, factorize, offsets_of, ranges
from roadrank.errors import UserError

ROAD_WIDTH_M = 10.0  # in the simulators: two lanes

# The limits lie far beyond the public data sets, whose roads are tens to hundreds of metres long.
MIN_LENGTH_M = 2.0
MAX_LENGTH_M = 100_000.0
MAX_POINTS = 200_000
UNUSABLE = (
    f"a road needs 2 to {MAX_POINTS:,} finite points "
    f"and a length of {MIN_LENGTH_M:g} m to {MAX_LENGTH_M / 1000:g} km"
)

# 128 roads of 197 points take 400 kB, so the arrays that are made from them stay in the cache.
ROADS_IN_A_BLOCK = 128
_GAP_M = 1  # on a trace's axis, between the end of one road and the start of the next


@dataclass(frozen=True)
class Roads:
    """Road `i` is `points[offsets[i]:offsets[i + 1]]`. A point is x + iy, in metres."""

    points: Points
    offsets: Ints

    @classmethod
    def of(cls, roads: Sequence[Points]) -> "Roads":
        counts = np.fromiter(map(len, roads), np.int64, len(roads))
        points = np.concatenate(roads) if len(roads) else np.zeros(0, complex)
        return cls(points, offsets_of(counts))

    @classmethod
    def from_xy(cls, roads: Sequence[ArrayLike]) -> "Roads":
        """From one list of (x, y) pairs for each road."""
        pairs = [np.ascontiguousarray(road, np.float64) for road in roads]
        for number, road in enumerate(pairs):
            if road.size and road.shape[1:] != (2,):
                raise UserError(f"road {number} has shape {road.shape}: give it as (x, y) pairs")
        return cls.of([road.ravel().view(np.complex128) for road in pairs])

    @classmethod
    def join(cls, parts: Sequence["Roads"]) -> "Roads":
        if len(parts) < 2:
            return parts[0] if parts else cls.of([])
        points = np.concatenate([part.points for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        return cls(points, offsets_of(counts))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Points:
        return self.points[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Points]:
        return (self[row] for row in range(len(self)))

    @property
    def counts(self) -> Ints:
        """The number of points of each road."""
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, rows: Ints | Bools) -> "Roads":
        starts = self.offsets[:-1][rows]
        counts = self.offsets[1:][rows] - starts
        return Roads(self.points[ranges(starts, counts)], offsets_of(counts))

    def subset(self, rows: Ints) -> "Roads":
        """As `take`, but most of the roads share these roads' memory until `points` is read."""
        if 2 * len(rows) > len(self):
            return _SharedRoads(self, rows)
        return self.take(rows)

    def blocks(self, size: int = ROADS_IN_A_BLOCK) -> Iterator["Roads"]:
        """Views of `size` consecutive roads. Even no roads make one block."""
        for start in range(0, max(len(self), 1), size):
            offsets = self.offsets[start : start + size + 1]
            yield Roads(self.points[offsets[0] : offsets[-1]], offsets - offsets[0])


class _SharedRoads(Roads):
    """Some roads of another set. The points of 300,000 roads take a gigabyte to copy."""

    _source: Roads
    _rows: Ints

    def __init__(self, source: Roads, rows: Ints) -> None:
        # The dataclass is frozen, so its attributes cannot simply be assigned.
        vars(self).update(_source=source, _rows=rows, offsets=offsets_of(source.counts[rows]))

    @cached_property
    def points(self) -> Points:
        return self._source.take(self._rows).points

    def __getitem__(self, row: int) -> Points:
        return self._source[self._rows[row]]

    def take(self, rows: Ints | Bools) -> Roads:
        return self._source.take(self._rows[rows])

    def subset(self, rows: Ints) -> Roads:
        return self._source.subset(self._rows[rows])

    def blocks(self, size: int = ROADS_IN_A_BLOCK) -> Iterator[Roads]:
        for start in range(0, len(self), size):
            yield self._source.take(self._rows[start : start + size])


def distinct_roads(roads: Sequence[Points]) -> tuple[Roads, Ints]:
    """The roads whose points differ, in their first order, and each given road's place there."""
    _, places = factorize(hashlib.sha256(road.tobytes()).digest() for road in roads)
    first_rows = np.unique(places, return_index=True)[1]
    return Roads.of([roads[row] for row in first_rows.tolist()]), places


@dataclass(frozen=True)
class Trace:
    """The usable roads of a set, laid end to end on one axis of distance.

    One call of `at` can then find places on all of them.
    """

    usable: Bools  # one for each road given; the other fields cover the usable ones only
    points: Points
    distance_m: Floats  # of each point, on the axis
    start_m: Floats  # of each road
    end_m: Floats

    @property
    def length_m(self) -> Floats:
        return self.end_m - self.start_m

    def at(self, distance_m: Floats) -> Points:
        """The points at these distances on the axis."""
        if not len(self.points):
            return np.zeros(distance_m.shape, complex)
        return np.interp(distance_m, self.distance_m, self.points)

    def roads(self) -> Roads:
        first_points = self.distance_m.searchsorted(self.start_m)
        return Roads(self.points, np.append(first_points, len(self.points)))


def trace(roads: Roads, check: bool = True) -> Trace:
    """Without `check`, every road is taken to be usable."""
    points = roads.points.astype(np.complex128, copy=False)
    offsets = roads.offsets

    # The segment that leads to each point, with one spare entry for the last offset.
    segment_m = np.zeros(len(points) + 1)
    with np.errstate(invalid="ignore", over="ignore"):
        np.abs(points[1:] - points[:-1], out=segment_m[1:-1])
        segment_m[offsets] = 0
        length_m = np.add.reduceat(segment_m, offsets[:-1])

    usable = np.ones(len(roads), bool)
    if check:
        usable = (length_m >= MIN_LENGTH_M) & (length_m <= MAX_LENGTH_M)
        usable &= roads.counts <= MAX_POINTS
    if not usable.all():
        # One NaN or huge segment on the shared axis would spoil every road after it.
        kept_points = usable.repeat(roads.counts)
        points = points[kept_points]
        segment_m = segment_m[np.append(kept_points, True)]
        offsets = offsets_of(roads.counts[usable])

    segment_m[offsets] = _GAP_M
    distance_m = segment_m[:-1].cumsum()
    return Trace(usable, points, distance_m, distance_m[offsets[:-1]], distance_m[offsets[1:] - 1])


def lengths_m(roads: Roads) -> Floats:
    """Each road's length, or NaN where it is unusable."""
    parts = []
    for traced in map(trace, roads.blocks()):
        length_m = np.full(len(traced.usable), np.nan)
        length_m[traced.usable] = traced.length_m
        parts.append(length_m)
    return np.concatenate(parts)
