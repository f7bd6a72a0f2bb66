"""The line that BeamNG.AI plans. It follows a route graph of few nodes, and not the road itself.

The numbers imitate its planner. They were set by judgement and not measured.
"""

from dataclasses import dataclass, replace

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, Points, offsets_of, ranges
from roadrank.roads.geometry import Trace

# BeamNG merges nodes nearer than half the road's width, which leaves them about this far apart.
NODE_SPACING_WIDTHS = 0.8
_LONGEST_SIDE_M = 6.0  # longer ones are halved as the car nears them
_RELAXATIONS = 60  # before that halving, and again after it
_MAX_MOVE_M = 0.5  # of a node in one relaxation
_CAR_ROOM_M = 1.25  # from the line to the edge of the lane, at least


@dataclass(frozen=True)
class _Nodes:
    """The nodes of all roads, back to back."""

    anchor: Points  # where the node lies until the line is relaxed
    position: Points
    along_m: Floats  # on the trace's axis
    road: Ints

    @property
    def has_side(self) -> Bools:
        """For all but the last node, whether the next one is of the same road."""
        return np.equal(self.road[1:], self.road[:-1])


def planned_line(
    traced: Trace, along_m: Floats, width_m: float, freedom: float, node_spacing_m: float
) -> tuple[Points, Floats]:
    """The line, and the curvature that the speed is planned for, at places on the trace's axis.

    `freedom`, from 0 to 1, is the share of its room in the lane that the driver uses to cut bends.
    """
    half_lane_m = width_m / 4
    room_m = freedom * (half_lane_m - _CAR_ROOM_M)
    nodes = _route_graph(traced, node_spacing_m)
    nodes = _shifted_right(nodes, half_lane_m)
    nodes = _relaxed(nodes, room_m)
    nodes = _with_long_sides_halved(nodes)
    nodes = _relaxed(nodes, room_m)
    line = np.interp(along_m, nodes.along_m, nodes.position)
    curvature = np.interp(along_m, nodes.along_m, _curvature(nodes))
    return line, curvature


def _route_graph(traced: Trace, spacing_m: float) -> _Nodes:
    """Evenly spaced nodes along the middle of each road."""
    sides = np.maximum(np.round(traced.length_m / spacing_m), 1).astype(np.int64)
    side_m = traced.length_m / sides
    road = np.arange(len(sides)).repeat(sides + 1)
    node = ranges(np.zeros_like(sides), sides + 1)
    along_m = traced.start_m[road] + node * side_m[road]
    points = traced.at(along_m)
    return _Nodes(points, points, along_m, road)


def _directions(nodes: _Nodes) -> tuple[Points, Points]:
    """Into and out of each node, of length 1; 0 beyond the ends of its road."""
    sides = np.diff(nodes.position)
    sides *= nodes.has_side / (np.abs(sides) + 1e-9)
    no_side = np.zeros(1, sides.dtype)
    return np.append(no_side, sides), np.append(sides, no_side)


def _shifted_right(nodes: _Nodes, shift_m: float) -> _Nodes:
    incoming, outgoing = _directions(nodes)
    # The two directions add up to a length of 2 on a straight, and of 1 at an end of the road.
    scale = 1 - (incoming * outgoing.conj()).real / 2
    points = nodes.anchor - 1j * shift_m * scale * (incoming + outgoing)
    return replace(nodes, anchor=points, position=points)


def _with_long_sides_halved(nodes: _Nodes) -> _Nodes:
    side_m = np.abs(np.diff(nodes.anchor)) * nodes.has_side
    halvings = np.ceil(np.log2(np.maximum(side_m / _LONGEST_SIDE_M, 1)))
    parts = np.append(2**halvings, 1).astype(np.int64)
    old_numbers = np.arange(len(parts))
    share = ranges(np.zeros_like(parts), parts) / parts.repeat(parts)
    new_numbers = old_numbers.repeat(parts) + share
    return _Nodes(
        anchor=np.interp(new_numbers, old_numbers, nodes.anchor),
        position=np.interp(new_numbers, old_numbers, nodes.position),
        along_m=np.interp(new_numbers, old_numbers, nodes.along_m),
        road=nodes.road.repeat(parts),
    )


def _relaxed(nodes: _Nodes, room_m: float) -> _Nodes:
    """Each node pushes its turn onto its neighbours, which evens out angles but not curvature."""
    for _ in range(_RELAXATIONS):
        incoming, outgoing = _directions(nodes)
        is_inner_node = (incoming != 0) & (outgoing != 0)
        inward = (outgoing - incoming) * is_inner_node
        turn = np.abs(inward)
        push = np.pad(inward * turn, 1)
        inward /= turn + 1e-9
        net_push = 2 * push[1:-1] - push[2:] - push[:-2]
        move_m = (net_push * inward.conj()).real.clip(-_MAX_MOVE_M, _MAX_MOVE_M)
        from_anchor = nodes.position + move_m * inward - nodes.anchor
        from_anchor *= np.minimum(room_m / (np.abs(from_anchor) + 1e-9), 1)
        nodes = replace(nodes, position=nodes.anchor + from_anchor)
    return nodes


def _curvature(nodes: _Nodes) -> Floats:
    """Unsigned: the gentlest circle through a node and one of the two nodes on either side."""
    bounds = offsets_of(np.bincount(nodes.road))
    first = bounds[nodes.road]
    last = bounds[nodes.road + 1] - 1
    node = np.arange(len(nodes.road))

    def chord_to(shift: int) -> Points:
        return nodes.position[(node + shift).clip(first, last)] - nodes.position

    curvatures = []
    for behind in (chord_to(-1), chord_to(-2)):
        for ahead in (chord_to(1), chord_to(2)):
            twice_area = np.abs((behind * ahead.conj()).imag)
            product_of_sides = np.abs(behind * ahead * (behind - ahead))
            curvatures.append(2 * twice_area / (product_of_sides + 1e-9))
    return np.min(curvatures, 0)
