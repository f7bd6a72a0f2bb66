"""The smooth road that sparse points stand for.

Straight lines between points 20 m apart make a row of corners that the road never had. So such a
road becomes the natural cubic spline through its points, except where a vertex is a true corner.
A natural spline is straight at its ends, so it understates a bend in the first and last side.

Stored models were trained with these constants, which were set by judgement and not measured.
"""

import numpy as np

from roadrank.arrays import Bools, Floats, Points, offsets_of, ranges
from roadrank.roads.geometry import Roads, Trace, trace

# A road whose points are all this close is taken as it is: features read it every 4 m anyway.
_DENSE_M = 4.0
# Between the spline's points: about that of SensoDat's roads.
_SPACING_M = 1.0
# A smaller turn is taken for none. It is above the noise of float32 on points some metres apart.
_STRAIGHT_RAD = 2e-5
# A curve through a vertex leaves its sides by about length * turn / 8. Over this range the curve
# gives way to a corner: points that missed their road by more than a lane would not describe it.
_CORNER_BULGE_M = (5.5, 7.0)
# It also does over this range of turns, where the road nearly reverses.
_CORNER_TURN_RAD = (1.9, 2.3)
# A vertex bends a side for at most this many times the length of its other side, so that a long
# straight between two bends stays straight.
_REACH = 3.0
# Each iteration of Jacobi's method halves the error of the slopes, so these leave 0.02% of it.
_ITERATIONS = 12


def smoothed(traced: Trace) -> Trace:
    """The same roads, the sparse ones with a point every metre.

    Points along a straight side change nothing.
    """
    long_hops = np.flatnonzero(traced.distance_m[1:] - traced.distance_m[:-1] > _DENSE_M)
    if not len(long_hops):
        return traced
    roads = traced.roads()
    sparse = np.unique(roads.offsets.searchsorted(long_hops, "right") - 1)
    splines = _splined(_vertices(roads.take(sparse)))
    rows = np.arange(len(roads))
    rows[sparse] = len(roads) + np.arange(len(sparse))
    return trace(Roads.join([roads, splines]).take(rows), check=False)


def _vertices(roads: Roads) -> Roads:
    """The roads without the points that repeat another or lie on a straight line."""
    moved = np.append(True, roads.points[1:] != roads.points[:-1])
    moved[roads.offsets[:-1]] = True
    roads = _keep_points(roads, moved)

    chords = np.diff(roads.points)
    is_vertex = np.ones(len(roads.points), bool)
    is_vertex[1:-1] = np.abs(np.angle(chords[1:] * chords[:-1].conj())) > _STRAIGHT_RAD
    is_vertex[roads.offsets[:-1]] = True
    is_vertex[roads.offsets[1:] - 1] = True
    return _keep_points(roads, is_vertex)


def _keep_points(roads: Roads, kept: Bools) -> Roads:
    kept_before = offsets_of(kept.astype(np.int64))
    return Roads(roads.points[kept], kept_before[roads.offsets])


def _splined(roads: Roads) -> Roads:
    """The spline through each road's vertices.

    An array here has an entry for each vertex, or for the side that leaves it. The side of a
    road's last vertex has no length.
    """
    first = roads.offsets[:-1]
    last = roads.offsets[1:] - 1
    side = np.roll(roads.points, -1) - roads.points
    side[last] = 0
    previous_side = np.roll(side, 1)
    side_m = np.abs(side)
    previous_side_m = np.abs(previous_side)
    shorter_side_m = np.minimum(side_m, previous_side_m)

    # Adding 0 turns -0 into 0, whose angle is 0 and not half a circle.
    turn = np.angle(side * previous_side.conj() + 0)
    turn[first] = 0
    turn[last] = 0
    span_m = shorter_side_m.copy()
    # A road's only vertex is no sign of a curve, however near it is to an end.
    only_vertex = first[roads.counts == 3] + 1
    span_m[only_vertex] = np.maximum(side_m, previous_side_m)[only_vertex]
    turn *= _rounded_share(turn, span_m)

    shorter_side_m[first] = side_m[first]
    shorter_side_m[last] = previous_side_m[last]
    start_reach_m = np.minimum(side_m, _REACH * shorter_side_m)
    end_reach_m = np.minimum(side_m, _REACH * np.roll(shorter_side_m, -1))
    start_slope, end_slope = _slopes(turn, side_m, start_reach_m, end_reach_m)

    # From here on, an array has an entry for each point of the spline.
    counts = np.maximum(np.ceil(side_m / _SPACING_M), 1).astype(np.int64)
    vertex = np.arange(len(side)).repeat(counts)
    length_m = side_m[vertex]
    share = ranges(np.zeros_like(counts), counts) / counts[vertex]
    left_m = start_slope[vertex] * _bulge(share * length_m, start_reach_m[vertex])
    left_m -= end_slope[vertex] * _bulge((1 - share) * length_m, end_reach_m[vertex])
    relative_to_side = share + 1j * left_m / np.maximum(length_m, 1e-9)
    points: Points = roads.points[vertex] + side[vertex] * relative_to_side
    return Roads(points, offsets_of(counts)[roads.offsets])


def _rounded_share(turn: Floats, span_m: Floats) -> Floats:
    """How much of each vertex's turn becomes a curve: 1 in a bend, and 0 at a true corner."""
    bulge_m = span_m * np.abs(turn) / 8
    by_bulge = np.interp(bulge_m, _CORNER_BULGE_M, (1, 0))
    by_turn = np.interp(np.abs(turn), _CORNER_TURN_RAD, (1, 0))
    return by_bulge * by_turn


def _slopes(
    turn: Floats, side_m: Floats, start_reach_m: Floats, end_reach_m: Floats
) -> tuple[Floats, Floats]:
    """The slope against each side, at its start and end, that keeps curvature continuous."""
    incoming_reach_m = np.roll(end_reach_m, 1)
    outgoing_share = start_reach_m / np.maximum(incoming_reach_m + start_reach_m, 1e-9)
    # The slope at one end of a side bends its other end only if both reach along the whole of it.
    coupling = (np.minimum(start_reach_m, end_reach_m) >= side_m) / 2
    starts_in_bend = turn != 0
    ends_in_bend = np.roll(starts_in_bend, -1)
    start_slope = np.zeros(len(turn))
    end_slope = np.zeros(len(turn))
    for _ in range(_ITERATIONS):
        from_behind = -(turn + np.roll(coupling * start_slope, 1)) * outgoing_share
        from_ahead = coupling * end_slope * (1 - outgoing_share)
        leaving_bend = from_behind - from_ahead
        entering_bend = np.roll(leaving_bend + turn, -1)
        # At a corner or an end of the road, the curve has no curvature.
        start_slope = np.where(starts_in_bend, leaving_bend, -end_slope * coupling)
        end_slope = np.where(ends_in_bend, entering_bend, -start_slope * coupling)
    return _as_arc(start_slope), _as_arc(end_slope)


def _as_arc(slope: Floats) -> Floats:
    """An arc bulges more than the cubic that leaves at the same angle, so this steepens it."""
    return slope * (1 + slope**2 / 6)


def _bulge(along_m: Floats, reach_m: Floats) -> Floats:
    """Hermite's cubic that leaves a side with slope 1 and has rejoined it after `reach_m`."""
    return along_m * np.maximum(1 - along_m / np.maximum(reach_m, 1e-9), 0) ** 2
