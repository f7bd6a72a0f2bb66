"""The path that the car drove.

It is stored as float32 bytes, in rows of x and y from the road's first point, and the speed.
"""

import numpy as np

from roadrank.arrays import Floats, Ints, Points

# These three were set by judgement, and not measured.
# The road is resampled this finely to find where the car is: half the usual spacing of its points.
_SPACING_M = 0.5
# How far along the road the car may get between two states: about a second at 120 km/h.
_MAX_ADVANCE_M = 30.0
# A lane's width. A car further than this from its lane's middle has lost control, and how much
# further it slides says nothing about the road.
_MAX_OFFSET_M = 4.0


def packed(road: Points, positions: Points, speed_m_s: Floats) -> bytes:
    """The speed is NaN where a file has none. States without a position are left out."""
    from_start = positions - road[0]
    states = np.column_stack([from_start.real, from_start.imag, speed_m_s])
    return states[np.isfinite(from_start)].astype("<f4").tobytes()


def positions_of(road: Points, trajectory: bytes) -> Points:
    """Where the car was, on the road's own map."""
    x_m, y_m, _ = np.frombuffer(trajectory, "<f4").reshape(-1, 3).T
    return road[0] + x_m + 1j * y_m


def end_m(road: Points, trajectory: bytes) -> float:
    """How far along the road the car got."""
    from_start = positions_of(road, trajectory) - road[0]
    return float(_nearest_points(_centre_line(road), from_start)[-1] * _SPACING_M)


def along(road: Points, trajectory: bytes, at_m: Floats) -> Floats:
    """[places, 2]: the car's offset and its speed, at these distances along the road.

    The offset is from the middle of the lane, and positive to the left. Both are NaN at a place
    that the car did not reach.
    """
    x_m, y_m, speed_m_s = np.frombuffer(trajectory, "<f4").reshape(-1, 3).T
    positions = x_m + 1j * y_m
    centre_line = _centre_line(road)
    nearest = _nearest_points(centre_line, positions)

    heading = np.angle(np.gradient(centre_line)[nearest])
    from_centre_m = ((positions - centre_line[nearest]) * np.exp(-1j * heading)).imag
    # A car starts in the middle of its lane, so no file has to give the road's width.
    offset_m = (from_centre_m - from_centre_m[0]).clip(-_MAX_OFFSET_M, _MAX_OFFSET_M)

    reached_m = nearest * _SPACING_M
    offset_at = np.interp(at_m, reached_m, offset_m, right=np.nan)
    speed_at = np.interp(at_m, reached_m, speed_m_s, right=np.nan)
    return np.column_stack([offset_at, speed_at])


def _centre_line(road: Points) -> Points:
    """The road at even spacing, moved so that it starts at the origin as a trajectory's does."""
    distance_m = np.append(0, np.abs(np.diff(road)).cumsum())
    return np.interp(np.arange(0, distance_m[-1], _SPACING_M), distance_m, road - road[0])


def _nearest_points(centre_line: Points, positions: Points) -> Ints:
    """The index of the point nearest to each position.

    The search only goes forward from the last one, since a road can come back beside itself.
    """
    reach = int(_MAX_ADVANCE_M / _SPACING_M)
    index = 0
    nearest = []
    for position in positions.tolist():
        ahead = centre_line[index : index + reach]
        index += int(np.abs(ahead - position).argmin())
        nearest.append(index)
    return np.array(nearest)
