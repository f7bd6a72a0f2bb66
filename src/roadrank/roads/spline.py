"""The road that the simulators draw through a test's control points."""

import numpy as np

from roadrank.arrays import Points


def through(control: Points, count: int) -> Points:
    """`count` points on the interpolating cubic spline, parametrised by chord length."""
    from scipy.interpolate import (
        make_interp_spline,  # slow to import, and most files need no spline
    )

    control = control[np.append(True, control[1:] != control[:-1])]
    chords_m = np.append(0, np.abs(np.diff(control)).cumsum())
    spline = make_interp_spline(chords_m, control, k=min(3, len(control) - 1))
    return np.asarray(spline(np.linspace(0, chords_m[-1], count)))
