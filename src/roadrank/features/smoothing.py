"""The smooth road that sparse points stand for.

Straight lines between points 20 m apart make a row of corners that the road never had. So such a road becomes the cubic
spline through its points, except where a vertex is a true corner.
"""

import numpy as np

from roadrank.arrays import Bools, Floats, Points, offsets_of, ranges
from roadrank.roads.geometry import Roads, Trace, trace

_DENSE_M = 4.0  # a road whose points are all this close is taken as it is
_SPACING_M = 1.0
_STRAIGHT_RAD = 2e-5  # above the noise of float32 on points some metres apart
# A curve through a vertex leaves its sides by about length * turn / 8. Between these two it gives way to a corner,
# since points that missed their road by more than a lane would not describe it. So does a turn that nearly reverses.
_CORNER_M, _CORNER_RAD = (5.5, 7.0), (1.9, 2.3)
_REACH = 3.0  # a vertex bends a side for at most this many times the length of its other side
_SWEEPS = 12  # of Jacobi's method for the spline's tangents, each of which halves the error


def smoothed(traced: Trace) -> Trace:
    """The same roads, the sparse ones with a point every metre. Points along a straight side change nothing."""
    long_hops = np.flatnonzero(traced.distance_m[1:] - traced.distance_m[:-1] > _DENSE_M)
    if not len(long_hops):
        return traced
    roads = traced.roads()
    sparse = np.unique(roads.offsets.searchsorted(long_hops, "right") - 1)
    order = np.arange(len(roads))
    order[sparse] = len(roads) + np.arange(len(sparse))
    return trace(
        Roads.join([roads, _splined(_vertices(roads.take(sparse)))]).take(order), check=False
    )


def _vertices(roads: Roads) -> Roads:
    """Without the points that repeat another or lie on a straight line."""
    moved = np.append(True, roads.points[1:] != roads.points[:-1])
    moved[roads.offsets[:-1]] = True
    roads = _keeping(roads, moved)
    chords, turning = np.diff(roads.points), np.ones(len(roads.points), bool)
    turning[1:-1] = np.abs(np.angle(chords[1:] * chords[:-1].conj())) > _STRAIGHT_RAD
    turning[roads.offsets[:-1]] = turning[roads.offsets[1:] - 1] = True
    return _keeping(roads, turning)


def _keeping(roads: Roads, kept: Bools) -> Roads:
    return Roads(roads.points[kept], offsets_of(kept.astype(np.int64))[roads.offsets])


def _splined(roads: Roads) -> Roads:
    """Arrays here have an entry for each vertex, and for the side that leaves it. A road's last vertex has no side."""
    first, last = roads.offsets[:-1], roads.offsets[1:] - 1
    side = np.roll(roads.points, -1) - roads.points
    side[last] = 0
    before = np.roll(side, 1)
    side_m, before_m = np.abs(side), np.abs(before)
    turn = np.angle(side * before.conj() + 0)
    turn[first] = turn[last] = 0
    shorter_m = np.minimum(side_m, before_m)
    span_m = shorter_m.copy()
    lone = (
        first[roads.counts == 3] + 1
    )  # one vertex alone tells of no curve, however near it is to an end
    span_m[lone] = np.maximum(side_m, before_m)[lone]
    turn *= np.interp(span_m * np.abs(turn) / 8, _CORNER_M, (1, 0)) * np.interp(
        np.abs(turn), _CORNER_RAD, (1, 0)
    )
    shorter_m[first], shorter_m[last] = side_m[first], before_m[last]
    start_reach_m, end_reach_m = (
        np.minimum(side_m, _REACH * m) for m in (shorter_m, np.roll(shorter_m, -1))
    )
    leaving, arriving = _tangents(turn, side_m, start_reach_m, end_reach_m)

    counts = np.maximum(np.ceil(side_m / _SPACING_M), 1).astype(np.int64)
    vertex = np.arange(len(side)).repeat(counts)
    share = ranges(np.zeros_like(counts), counts) / counts[vertex]
    aside_m = leaving[vertex] * _bulge(share * side_m[vertex], start_reach_m[vertex])
    aside_m -= arriving[vertex] * _bulge((1 - share) * side_m[vertex], end_reach_m[vertex])
    points: Points = roads.points[vertex] + side[vertex] * (
        share + 1j * aside_m / np.maximum(side_m[vertex], 1e-9)
    )
    return Roads(points, offsets_of(counts)[roads.offsets])


def _tangents(
    turn: Floats, side_m: Floats, start_reach_m: Floats, end_reach_m: Floats
) -> tuple[Floats, Floats]:
    """The slope of the curve against each side, at its start and at its end, that makes curvature continuous."""
    out_m, in_m = start_reach_m, np.roll(end_reach_m, 1)
    out_share = out_m / np.maximum(in_m + out_m, 1e-9)
    # A side couples its two ends only if both bend the whole of it.
    coupled = (np.minimum(start_reach_m, end_reach_m) >= side_m) / 2
    bends, leaving, arriving = turn != 0, np.zeros(len(turn)), np.zeros(len(turn))
    for _ in range(_SWEEPS):
        # Where a road ends, the side is taken for an arc.
        at_start = -(turn + np.roll(coupled * leaving, 1)) * out_share - coupled * arriving * (
            1 - out_share
        )
        leaving = np.where(bends, at_start, -arriving * coupled)
        arriving = np.where(np.roll(bends, -1), np.roll(at_start + turn, -1), -leaving * coupled)
    return leaving * (1 + leaving**2 / 6), arriving * (
        1 + arriving**2 / 6
    )  # an arc bulges more than its cubic


def _bulge(along_m: Floats, reach_m: Floats) -> Floats:
    """Hermite's cubic that leaves a side with slope 1 and has rejoined it after `reach_m`."""
    return along_m * np.maximum(1 - along_m / np.maximum(reach_m, 1e-9), 0) ** 2
