"""The road that the simulators draw through a test's control points."""

import numpy as np

from roadrank.arrays import Points


def through(control: Points, count: int) -> Points:
    """`count` points on the interpolating cubic spline, parametrised by chord length."""
    # SciPy is slow to import, and most files need no spline.
    from scipy.interpolate import make_interp_spline

    control = without_repeats(control)
    distance_m = np.append(0, np.abs(np.diff(control)).cumsum())
    degree = min(3, len(control) - 1)
    spline = make_interp_spline(distance_m, control, k=degree)
    return np.asarray(spline(np.linspace(0, distance_m[-1], count)))


def without_repeats(road: Points) -> Points:
    """Without each point that equals the one before it."""
    return road[np.append(True, road[1:] != road[:-1])]
