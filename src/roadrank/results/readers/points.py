"""A road from a list of points."""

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
    return road


def splined(control_points: Points) -> Points:
    """The road that the simulators draw through these control points."""
    length_m = np.abs(np.diff(control_points)).sum()
    is_usable = MIN_LENGTH_M < length_m <= MAX_LENGTH_M
    is_dense = length_m <= _DENSE_SPACING_M * len(control_points)
    if len(control_points) < 3 or is_dense or not is_usable:
        return control_points
    segments = max(int(length_m), _FEWEST_SEGMENTS)
    return spline.through(control_points, segments + 1)


def _keys_of(first_point: object) -> dict[str, Any]:
    """The key or index under which a point holds each of its values, by their plain names."""
    if isinstance(first_point, dict):
        return {values.plain(key): key for key in first_point}
    if isinstance(first_point, list):
        return {"x": 0, "y": 1}
    raise TypeError(f"the first is {first_point!r}")
