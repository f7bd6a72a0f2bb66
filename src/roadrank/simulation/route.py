"""The line that BeamNG.AI plans. It follows a route graph of few nodes, and not the road itself."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, Points, offsets_of, ranges
from roadrank.roads.geometry import Trace

_LONGEST_SIDE_M = 6.0  # longer ones are halved as the car nears them
_RELAXATIONS = 60  # before that, and again after it
_CAR_ROOM_M = 1.25  # from the line to the edge of the lane, at least


@dataclass(frozen=True)
class _Nodes:
    """Of all roads, back to back."""

    centre: Points  # where the node lies until the line is relaxed
    position: Points
    along_m: Floats  # on the trace's axis
    road: Ints

    @property
    def has_side(self) -> Bools:
        """For all but the last node, whether the next one is of the same road."""
        return np.equal(self.road[1:], self.road[:-1])


def planned_line(
    traced: Trace, along_m: Floats, width_m: float, freedom: float
) -> tuple[Points, Floats]:
    """The line and the curvature for which the speed is planned, at these places on the trace's axis.

    `freedom`, from 0 to 1, is the share of its room in the lane that the driver takes to straighten bends.
    """
    nodes = _in_lane(_graph(traced, 0.8 * width_m), width_m / 4)
    room_m = freedom * (width_m / 4 - _CAR_ROOM_M)
    nodes = _relaxed(_split(_relaxed(nodes, room_m), _LONGEST_SIDE_M), room_m)
    return np.interp(along_m, nodes.along_m, nodes.position), np.interp(
        along_m, nodes.along_m, _curvature(nodes)
    )


def _graph(traced: Trace, side_m: float) -> _Nodes:
    """BeamNG merges the nodes that are nearer than half the road's width, which leaves them some 0.8 widths apart."""
    sides = np.maximum(np.round(traced.length_m / side_m), 1).astype(np.int64)
    road = np.arange(len(sides)).repeat(sides + 1)
    along_m = (
        traced.start_m[road]
        + ranges(np.zeros_like(sides), sides + 1) * (traced.length_m / sides)[road]
    )
    return _Nodes(centre := traced.at(along_m), centre, along_m, road)


def _directions(nodes: _Nodes) -> tuple[Points, Points]:
    """Into and out of each node, of length 1; 0 beyond the ends of its road."""
    sides = np.diff(nodes.position)
    sides *= nodes.has_side / (np.abs(sides) + 1e-9)
    return np.append(np.zeros(1, sides.dtype), sides), np.append(sides, np.zeros(1, sides.dtype))


def _in_lane(nodes: _Nodes, lane_m: float) -> _Nodes:
    into, out = _directions(nodes)
    centre = nodes.centre - 1j * lane_m * (1 - (into * out.conj()).real / 2) * (into + out)
    return _Nodes(centre, centre, nodes.along_m, nodes.road)


def _split(nodes: _Nodes, longest_m: float) -> _Nodes:
    halvings = np.ceil(
        np.log2(np.maximum(np.abs(np.diff(nodes.centre)) * nodes.has_side / longest_m, 1))
    )
    counts = np.append(2**halvings, 1).astype(np.int64)
    places = np.arange(len(counts)).repeat(counts) + ranges(
        np.zeros_like(counts), counts
    ) / counts.repeat(counts)
    between = (
        np.interp(places, np.arange(len(counts)), v)
        for v in (nodes.centre, nodes.position, nodes.along_m)
    )
    return _Nodes(*between, nodes.road.repeat(counts))  # type: ignore[arg-type,call-arg]


def _relaxed(nodes: _Nodes, room_m: float) -> _Nodes:
    """Each node pushes its turn onto its neighbours, which evens out the angles but not the curvature."""
    for _ in range(_RELAXATIONS):
        into, out = _directions(nodes)
        inward = (out - into) * ((into != 0) & (out != 0))
        size = np.abs(inward)
        push = np.pad(inward * size, 1)
        inward /= size + 1e-9
        step_m = ((2 * push[1:-1] - push[2:] - push[:-2]) * inward.conj()).real.clip(-0.5, 0.5)
        moved = nodes.position + step_m * inward - nodes.centre
        moved *= np.minimum(room_m / (np.abs(moved) + 1e-9), 1)
        nodes = _Nodes(nodes.centre, nodes.centre + moved, nodes.along_m, nodes.road)
    return nodes


def _curvature(nodes: _Nodes) -> Floats:
    """Unsigned: the gentlest of the circles through a node and one of the two nodes on either side."""
    bounds, own = offsets_of(np.bincount(nodes.road)), np.arange(len(nodes.road))
    first, last = bounds[nodes.road], bounds[nodes.road + 1] - 1
    before, after = (
        [
            nodes.position[(own + sign * reach).clip(first, last)] - nodes.position
            for reach in (1, 2)
        ]
        for sign in (-1, 1)
    )
    circles = [
        2 * np.abs((a * b.conj()).imag) / (np.abs(a * b * (a - b)) + 1e-9)
        for a in before
        for b in after
    ]
    return np.min(circles, 0)
