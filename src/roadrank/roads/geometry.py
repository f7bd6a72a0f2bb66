"""Many roads in one array, and places along them by distance."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from roadrank.arrays import Bools, Floats, Ints, Points, factorize, offsets_of, ranges
from roadrank.errors import UserError

ROAD_WIDTH_M = 10.0  # in the simulators: two lanes
MIN_LENGTH_M = 2.0
MAX_LENGTH_M = 100_000.0
MAX_POINTS = 200_000
UNUSABLE = f"a road needs 2 to {MAX_POINTS:,} finite points and a length of {MIN_LENGTH_M:g} m to {MAX_LENGTH_M / 1000:g} km"


@dataclass(frozen=True)
class Roads:
    """Road `i` is `points[offsets[i]:offsets[i + 1]]`, each point being x + iy in metres."""

    points: Points
    offsets: Ints

    @classmethod
    def of(cls, roads: Sequence[Points]) -> "Roads":
        counts = np.fromiter(map(len, roads), np.int64, len(roads))
        return cls(
            np.concatenate(roads) if len(roads) else np.zeros(0, complex), offsets_of(counts)
        )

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
        return cls(
            np.concatenate([p.points for p in parts]),
            offsets_of(np.concatenate([p.counts for p in parts])),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Points:
        return self.points[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Points]:
        return (self[row] for row in range(len(self)))

    @property
    def counts(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, rows: Ints | Bools) -> "Roads":
        counts = self.counts[rows]
        return Roads(self.points[ranges(self.offsets[:-1][rows], counts)], offsets_of(counts))

    def blocks(self, size: int = 128) -> Iterator["Roads"]:
        """Consecutive views, at least one, small enough for their working arrays to stay in the cache."""
        for start in range(0, max(len(self), 1), size):
            offsets = self.offsets[start : start + size + 1]
            yield Roads(self.points[offsets[0] : offsets[-1]], offsets - offsets[0])


def distinct_roads(roads: Sequence[Points]) -> tuple[Roads, Ints]:
    """The roads whose points differ, in their first order, and each given road's place there."""
    _, places = factorize(hashlib.sha256(road.tobytes()).digest() for road in roads)
    first_rows = np.unique(places, return_index=True)[1]
    return Roads.of([roads[row] for row in first_rows.tolist()]), places


@dataclass(frozen=True)
class Trace:
    """The usable roads of a set, laid end to end on one axis of distance."""

    usable: Bools  # one for each road given; the other fields cover the usable ones only
    points: Points
    distance_m: Floats
    start_m: Floats
    end_m: Floats

    @property
    def length_m(self) -> Floats:
        return self.end_m - self.start_m

    def at(self, distance_m: Floats) -> Points:
        if not len(self.points):
            return np.zeros(distance_m.shape, complex)
        return np.interp(distance_m, self.distance_m, self.points)

    def roads(self) -> Roads:
        return Roads(
            self.points, np.append(self.distance_m.searchsorted(self.start_m), len(self.points))
        )


def trace(roads: Roads, check: bool = True) -> Trace:
    """Without `check`, every road is taken to be usable."""
    points, offsets = roads.points.astype(np.complex128, copy=False), roads.offsets
    hops_m = np.zeros(len(points) + 1)
    with np.errstate(invalid="ignore", over="ignore"):
        np.abs(points[1:] - points[:-1], out=hops_m[1:-1])
        hops_m[offsets] = 0
        length_m = np.add.reduceat(hops_m, offsets[:-1])
    usable = (length_m >= MIN_LENGTH_M) & (length_m <= MAX_LENGTH_M) & (
        roads.counts <= MAX_POINTS
    ) | (not check)
    if not usable.all():
        # One NaN or huge hop on the shared axis would spoil every road after it.
        kept = np.append(usable.repeat(roads.counts), True)
        points, hops_m, offsets = points[kept[:-1]], hops_m[kept], offsets_of(roads.counts[usable])
    hops_m[offsets] = 1  # keeps the end of one road apart from the start of the next
    distance_m = hops_m[:-1].cumsum()
    return Trace(usable, points, distance_m, distance_m[offsets[:-1]], distance_m[offsets[1:] - 1])


def lengths_m(roads: Roads) -> Floats:
    """Each road's length, or NaN where it is unusable."""
    traces = ((traced.usable, traced.length_m) for traced in map(trace, roads.blocks()))
    usable, length_m = map(np.concatenate, zip(*traces, strict=True))
    lengths = np.full(len(roads), np.nan)
    lengths[usable] = length_m
    return lengths
