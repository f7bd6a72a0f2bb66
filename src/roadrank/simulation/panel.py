"""The fixed stand-in drivers whose paths our network learns to predict.

They fail in different ways. Adaptation to a history weighs how far each of them strays on a road,
so a user's driver is learned quickly if a few of them together drive like it.
"""

from typing import NamedTuple

import numpy as np

from roadrank.arrays import Floats
from roadrank.simulation.cruising import Cruiser
from roadrank.simulation.drivers import CAUTIOUS, REFERENCE, having


class Traced(NamedTuple):
    """A driver whose offset from the middle of the lane is a trace."""

    driver: Floats | Cruiser
    on_cps_road: bool = False  # the CPS competition's road is narrower than SensoDat's
    traces_speed: bool = False  # as well as its offset


# The range of each parameter, set by judgement so that few of the lane keepers lose control.
_LANE_KEEPER_RANGES = {
    "speed_m_s": (10, 17),
    "feed_forward": (0.4, 1.1),
    "preview_s": (0, 0.5),
    "frequency_per_s": (1.5, 3),
    "damping": (0.5, 1.1),
    "delay_s": (0, 0.15),
    "lag_s": (0.06, 0.2),
    "grip_m_s2": (12, 30),
}
# With 100 results of other simulated drivers, 8 of them gave an AUC of 0.85, 15 of 0.87, and 24 of
# 0.88. Each takes a little of the network's capacity and time.
_LANE_KEEPERS = 17


def _lane_keepers() -> list[Cruiser]:
    """A Latin hypercube: each parameter takes evenly spaced values, in a random order."""
    rng = np.random.default_rng(0)
    values = {
        name: rng.permutation(np.linspace(lowest, highest, _LANE_KEEPERS))
        for name, (lowest, highest) in _LANE_KEEPER_RANGES.items()
    }
    return [
        Cruiser(**{name: values[name][number] for name in values}, flying_start=number % 2 == 1)
        for number in range(_LANE_KEEPERS)
    ]


# The first two were fitted to real trajectories. The other planners were set by judgement.
PANEL = [
    Traced(REFERENCE, traces_speed=True),
    Traced(CAUTIOUS, on_cps_road=True, traces_speed=True),
    Traced(having(top_speed_m_s=14)),
    Traced(having(top_speed_m_s=14, look_ahead_m=3, look_ahead_s=0.3, steering_gain=0.35)),
    Traced(having(top_speed_m_s=19, planned_grip_m_s2=40, line_m=0)),
    *[Traced(driver, on_cps_road=True) for driver in _lane_keepers()],
]
