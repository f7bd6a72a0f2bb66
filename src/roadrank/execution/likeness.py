"""How alike the roads of a suite are, whatever their place and direction."""

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.roads.geometry import Roads, trace

_MARKS = np.linspace(0, 1, 17)
_NEAR_COPY_RAD = 0.03
_LOOK_ALIKES = (
    0.015  # the share of a suite that counts as like a road, and at least the next number
)
_FEWEST_LOOK_ALIKES = 5


class Likeness:
    """A road's shape is its heading at 16 places, and its length. The roads must be usable."""

    def __init__(self, roads: Roads) -> None:
        shapes = []
        for traced in map(trace, roads.blocks()):
            heading = np.unwrap(
                np.angle(
                    np.diff(traced.at(traced.start_m[:, None] + traced.length_m[:, None] * _MARKS))
                )
            )
            shapes.append(
                np.column_stack([(heading - heading[:, :1]) / 4, np.log(traced.length_m) / 2])
            )
        self._shapes = np.concatenate(shapes).astype(np.float32)

    def near_copies(self, row: int) -> Bools:
        return self._distances(row) < _NEAR_COPY_RAD

    def similarity(self, row: int) -> Floats:
        """From 1 for this road down to 0, on the scale of its own neighbourhood."""
        distances = self._distances(row)
        rank = min(max(int(_LOOK_ALIKES * len(distances)), _FEWEST_LOOK_ALIKES), len(distances) - 1)
        return np.exp(
            -((distances / max(np.partition(distances, rank)[rank], _NEAR_COPY_RAD)) ** 2)
        )

    def _distances(self, row: int) -> Floats:
        """About the root mean square of the difference in heading, in radians."""
        differences = self._shapes - self._shapes[row]
        return np.sqrt(np.einsum("rk,rk->r", differences, differences))
