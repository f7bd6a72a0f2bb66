"""The shape of a road at the place where a car left it, in words."""

import numpy as np

from roadrank.arrays import Floats, Points

# These were set by judgement, to give a few groups that a tester can tell apart by eye.
_STEP_M = 4.0
_APPROACH_M = 30.0  # a car leaves its lane in a bend or soon after it: a second at 110 km/h
_STRAIGHT_FROM_RADIUS_M = 150.0
_SHARP_BELOW_RADIUS_M = 25.0
_S_BEND_SHARE = 0.5  # of the bend's curvature, which the opposite one beside it must have


def shape_before(road: Points, distance_m: float) -> str:
    """The bend that leads up to this distance along a usable road, such as "sharp left bend"."""
    at_m, curvature = _curvatures(road)
    approach = curvature[(at_m >= distance_m - _APPROACH_M) & (at_m <= distance_m + _STEP_M)]
    peak = approach[np.abs(approach).argmax()] if len(approach) else 0.0
    if abs(peak) < 1 / _STRAIGHT_FROM_RADIUS_M:
        return "straight"
    if (approach / -peak).max() >= _S_BEND_SHARE:
        return "S-bend"
    sharpness = "sharp" if abs(peak) > 1 / _SHARP_BELOW_RADIUS_M else "gentle"
    side = "left" if peak > 0 else "right"
    return f"{sharpness} {side} bend"


def sharpest_place_m(road: Points) -> float:
    at_m, curvature = _curvatures(road)
    return float(at_m[np.abs(curvature).argmax()]) if len(at_m) else 0.0


def _curvatures(road: Points) -> tuple[Floats, Floats]:
    """Distances along the road, and the curvature at each, which is positive to the left."""
    distance_m = np.append(0, np.abs(np.diff(road)).cumsum())
    at_m = np.arange(0, distance_m[-1], _STEP_M)
    steps = np.diff(np.interp(at_m, distance_m, road))
    turn = np.angle(steps[1:] * steps[:-1].conj())
    return at_m[1:-1], turn / _STEP_M
