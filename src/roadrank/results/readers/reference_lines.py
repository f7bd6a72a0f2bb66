"""The points of an OpenDRIVE reference line: a chain of lines, arcs, spirals and cubics."""

import math

import numpy as np

from roadrank.arrays import Floats, Points
from roadrank.roads.geometry import MAX_LENGTH_M

Attributes = dict[str, str]  # of an XML element
Shape = tuple[str, Attributes]  # the name and attributes of the element inside a <geometry>

SHAPES = {"line", "arc", "spiral", "poly3", "paramPoly3"}

# Set by judgement: twice as dense as the metre at which the simulators draw their roads.
_SPACING_M = 0.5
# Set by judgement. A test holds each shape's end within 1 cm of its exact place.
_INTEGRATION_STEPS_PER_POINT = 8
_TINY_M = 1e-9  # in place of a length of zero, which a division cannot take


def reference_line(geometries: list[Attributes], shapes: dict[int, Shape]) -> Points:
    """`shapes` holds each geometry's shape by its index. Raises KeyError for a missing value."""
    lengths_m = [float(geometry["length"]) for geometry in geometries]
    is_usable = bool(lengths_m) and min(lengths_m) >= 0 and sum(lengths_m) <= MAX_LENGTH_M
    if not is_usable:
        return np.zeros(0, complex)  # an unusable road's points are not worth their memory
    pieces = []
    for index, geometry in enumerate(geometries):
        if index not in shapes:
            raise ValueError(f"a geometry has none of {', '.join(sorted(SHAPES))}")
        pieces.append(_piece(geometry, shapes[index], lengths_m[index]))
    # Each piece ends where the next one starts, so only the last keeps its end.
    last_point = pieces[-1][-1:]
    return np.concatenate([*(piece[:-1] for piece in pieces), last_point])


def _piece(geometry: Attributes, shape: Shape, length_m: float) -> Points:
    segments = max(math.ceil(length_m / _SPACING_M), 1)
    along_m = np.linspace(0, length_m, _INTEGRATION_STEPS_PER_POINT * segments + 1)
    local_points = _local_points(shape, along_m)[::_INTEGRATION_STEPS_PER_POINT]
    start = complex(float(geometry["x"]), float(geometry["y"]))
    return start + local_points * np.exp(1j * float(geometry["hdg"]))


def _local_points(shape: Shape, along_m: Floats) -> Points:
    """In the geometry's frame, in which it starts at the origin and heads along x."""
    name, attributes = shape
    if name == "line":
        return _spiral(0.0, 0.0, along_m)
    if name == "arc":
        curvature = float(attributes["curvature"])
        return _spiral(curvature, curvature, along_m)
    if name == "spiral":
        return _spiral(float(attributes["curvStart"]), float(attributes["curvEnd"]), along_m)
    if name == "poly3":
        return _cubic_curve(attributes, along_m)
    return _parametric_cubic_curve(attributes, along_m)


def _spiral(start_curvature: float, end_curvature: float, along_m: Floats) -> Points:
    """A curve whose curvature changes evenly, integrated by the midpoint rule."""
    length_m = max(along_m[-1], _TINY_M)
    middle_m = (along_m[1:] + along_m[:-1]) / 2
    change = end_curvature - start_curvature
    heading = start_curvature * middle_m + change * middle_m**2 / (2 * length_m)
    steps = np.exp(1j * heading) * np.diff(along_m)
    return np.append(0, steps.cumsum())


def _cubic_curve(attributes: Attributes, along_m: Floats) -> Points:
    """Its y is a cubic of x, but its length is measured along the curve, so it is resampled."""
    curve = along_m + 1j * _cubic(attributes, "", along_m)
    arc_length_m = np.append(0, np.abs(np.diff(curve)).cumsum())
    return np.interp(along_m, arc_length_m, curve).astype(complex)


def _parametric_cubic_curve(attributes: Attributes, along_m: Floats) -> Points:
    if attributes.get("pRange") == "arcLength":
        parameter = along_m
    else:
        parameter = along_m / max(along_m[-1], _TINY_M)
    return _cubic(attributes, "U", parameter) + 1j * _cubic(attributes, "V", parameter)


def _cubic(attributes: Attributes, axis: str, x: Floats) -> Floats:
    """a + b x + c x^2 + d x^3, whose coefficients are named with the axis, as aU and bU."""
    coefficients = [float(attributes[f"{letter}{axis}"]) for letter in "dcba"]
    return np.polyval(coefficients, x)
