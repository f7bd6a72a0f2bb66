"""A road from a list of points, and checks that the points mean what they are taken for."""

from contextlib import suppress
from typing import Any

import numpy as np

from roadrank.arrays import Points
from roadrank.results.readers import values
from roadrank.roads import spline
from roadrank.roads.geometry import MAX_LENGTH_M, MIN_LENGTH_M

# The CPS competition's pipeline draws its spline in a segment for each metre, and in at least 20.
_FEWEST_SEGMENTS = 20
# Set by judgement: points this close are nearly as dense as that spline, so they are the road.
_DENSE_SPACING_M = 2
# These were set by judgement, to refuse no likely road.
_STEEPEST_SLOPE = 0.1  # over a whole road; few mountain passes are steeper
_JUMP_RATIO = 5  # of a step to the longer of its neighbours
_JUMP_TURN_RAD = np.pi / 4  # a straight drawn as one long step leaves and joins its bends smoothly


def road_of(points: list[Any]) -> Points:
    """From points that are lists, which start with x and y, or objects with an x and a y."""
    road = np.empty(len(points), complex)
    if not points:
        return road
    try:
        keys = _keys_of(points[0])
        if "sequencenumber" in keys:
            points = sorted(points, key=lambda point: int(point[keys["sequencenumber"]]))
        x_key = keys["x"]
        y_key = keys["y"]
        road.real = np.array([point[x_key] for point in points], float)
        road.imag = np.array([point[y_key] for point in points], float)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"each of road_points needs a number for x and for y ({error})") from error
    check_z_is_height(road, _heights_m(points, keys))
    return road


def check_z_is_height(road: Points, z_m: list[float]) -> None:
    """Refuses the axes of Unity, where y is the height, and x and z lie on the ground."""
    if not z_m:
        return
    z_range_m = max(z_m) - min(z_m)
    if z_range_m and z_range_m > max(np.ptp(road.imag), _STEEPEST_SLOPE * np.ptp(road.real)):
        raise ValueError(
            "its third coordinate z changes more than y, as if y were the height; "
            "if it is, swap y and z, and if not, remove z"
        )


def check_is_one_road(road: Points) -> None:
    """Refuses the rows of two roads, or of two runs of one, that nothing else tells apart."""
    if not np.isfinite(road).all():
        return  # it is unusable as it is
    road = spline.without_repeats(road)
    steps = np.diff(road)
    step_m = np.abs(steps)
    turn_rad = np.abs(np.angle(steps[1:] * steps[:-1].conj()))
    # For each step but the first and the last.
    is_long = step_m[1:-1] > _JUMP_RATIO * np.maximum(step_m[:-2], step_m[2:])
    is_askew = np.maximum(turn_rad[:-1], turn_rad[1:]) > _JUMP_TURN_RAD
    returns_to_start = road[2:-1] == road[0]
    breaks = road[2:-1][(is_long & is_askew) | returns_to_start]
    if len(breaks):
        raise ValueError(
            f"another road seems to begin at ({breaks[0].real:g}, {breaks[0].imag:g}); "
            "give each road its own test_id, and number reruns in a column called run"
        )


def splined(control_points: Points) -> Points:
    """The road that the simulators draw through these control points."""
    length_m = np.abs(np.diff(control_points)).sum()
    is_usable = MIN_LENGTH_M < length_m <= MAX_LENGTH_M
    is_dense = length_m <= _DENSE_SPACING_M * len(control_points)
    if len(control_points) < 3 or is_dense or not is_usable:
        return control_points
    segments = max(int(length_m), _FEWEST_SEGMENTS)
    return spline.through(control_points, segments + 1)


def _heights_m(points: list[Any], keys: dict[str, Any]) -> list[float]:
    """They are optional, so there are none unless every point has one."""
    with suppress(LookupError, TypeError, ValueError):
        z_key = keys["z"]
        return [float(point[z_key]) for point in points]
    return []


def _keys_of(first_point: object) -> dict[str, Any]:
    """The key or index under which a point holds each of its values, by their plain names."""
    if isinstance(first_point, dict):
        return {values.plain(key): key for key in first_point}
    if isinstance(first_point, list):
        return {"x": 0, "y": 1, "z": 2}
    raise TypeError(f"the first is {first_point!r}")
