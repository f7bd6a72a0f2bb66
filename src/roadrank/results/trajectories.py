"""The path that the car drove: rows of x and y from the road's first point, and speed, as float32 bytes."""

import numpy as np

from roadrank.arrays import Floats, Points

_FINE_M = 0.5
_LONGEST_HOP_M = 30.0  # along the road, between two states
_LOST_M = (
    4.0  # from the middle of the lane; beyond it a car is spinning, and where it goes tells nothing
)


def packed(road: Points, positions: Points, speed_m_s: Floats) -> bytes:
    """The speed is NaN where a file has none."""
    own = positions - road[0]
    return (
        np.column_stack([own.real, own.imag, speed_m_s])[np.isfinite(own)].astype("<f4").tobytes()
    )


def along(road: Points, trajectory: bytes, at_m: Floats) -> Floats:
    """[places, 2]: the offset from the middle of the lane, positive to the left, and the speed. NaN if not reached.

    A car starts in the middle of its lane, so no file has to give the road's width.
    """
    x_m, y_m, speed_m_s = np.frombuffer(trajectory, "<f4").reshape(-1, 3).T
    positions, distance_m = x_m + 1j * y_m, np.append(0, np.abs(np.diff(road)).cumsum())
    fine = np.interp(np.arange(0, distance_m[-1], _FINE_M), distance_m, road - road[0])
    nearest, reach = [0], int(_LONGEST_HOP_M / _FINE_M)
    for position in positions.tolist():  # only onwards, since a road can come back beside itself
        nearest.append(
            nearest[-1] + int(np.abs(fine[nearest[-1] : nearest[-1] + reach] - position).argmin())
        )
    rows = np.array(nearest[1:])
    offset_m = ((positions - fine[rows]) * np.exp(-1j * np.angle(np.gradient(fine)[rows]))).imag
    columns = ((offset_m - offset_m[0]).clip(-_LOST_M, _LOST_M), speed_m_s)
    return np.column_stack(
        [np.interp(at_m, rows * _FINE_M, column, right=np.nan) for column in columns]
    )
