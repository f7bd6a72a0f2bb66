"""A road from a list of points."""

from typing import Any

import numpy as np

from roadrank.arrays import Points
from roadrank.results.readers import values
from roadrank.roads import spline
from roadrank.roads.geometry import MAX_LENGTH_M, MIN_LENGTH_M


def road_of(points: list[Any]) -> Points:
    road = np.empty(len(points), complex)
    if not points:
        return road
    try:
        keys = (
            {values.plain(key): key for key in points[0]}
            if isinstance(points[0], dict)
            else {"x": 0, "y": 1}
        )
        if not isinstance(points[0], dict | list):
            raise TypeError(f"the first is {points[0]!r}")
        if "sequencenumber" in keys:
            points = sorted(points, key=lambda point: int(point[keys["sequencenumber"]]))
        x, y = keys["x"], keys["y"]
        road.real = np.array([point[x] for point in points], float)
        road.imag = np.array([point[y] for point in points], float)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"each of road_points needs a number for x and for y ({error})") from error
    return road


def splined(control: Points) -> Points:
    """The road that the simulators draw through these control points."""
    length_m = np.abs(np.diff(control)).sum()
    if (
        len(control) < 3 or not max(MIN_LENGTH_M, 2 * len(control)) < length_m <= MAX_LENGTH_M
    ):  # or dense already
        return control
    return spline.through(control, max(int(length_m), 20) + 1)
