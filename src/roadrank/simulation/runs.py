"""What is recorded of a stand-in driver's runs, and where a run starts and ends."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.simulation.car import TICK_S
from roadrank.simulation.course import Course

# A run is recorded once in each cell, which is longer than the fastest car travels in a tick.
CELL_M = 2.0
# By judgement: the car starts with its whole length on the road, and is done just before the end.
START_M = 2.6
FINISH_M = 5.0
# A run goes on past the lane's edge as far as this, which shows by how much it fails.
LOST_M = 6.0
# Keeps a car that is lost inside a tight bend away from the bend's centre, where it has no place.
_MAX_SHARE_OF_RADIUS = 0.7


@dataclass(frozen=True)
class Runs:
    """Each table is [runs, cells] along the road, with NaN where the car never came."""

    offset_m: Floats  # from the middle of the lane, positive to the left
    speed_m_s: Floats
    time_s: Floats
    beyond_m: Floats  # how far the car is past its limit; it has failed where this is positive

    @classmethod
    def blank(cls, course: Course) -> "Runs":
        cells = int(course.length_m.max() / CELL_M) + 4  # some to spare for the last tick
        return cls(*np.full((4, len(course.length_m), cells), np.nan, np.float32))

    def record(
        self, run: Ints, along_m: Floats, offset_m: Floats, speed_m_s: Floats, time_s: float
    ) -> None:
        entries = run * self.offset_m.shape[1] + (along_m / CELL_M).astype(np.int64)
        self.offset_m.put(entries, offset_m)
        self.speed_m_s.put(entries, speed_m_s)
        self.time_s.put(entries, time_s)

    @property
    def failed(self) -> Bools:
        return np.asarray((self.beyond_m > 0).any(1))

    @property
    def duration_s(self) -> Floats:
        """Until the car fails or finishes."""
        failure_cell = (self.beyond_m > 0).argmax(1)
        failure_s = self.time_s[np.arange(len(self.time_s)), failure_cell]
        finish_s = np.fmax.reduce(self.time_s, 1)
        return np.where(self.failed, failure_s, finish_s)


def progress_m_s(forward_m_s: Floats, across_m: Floats, curvature: Floats) -> Floats:
    """How fast a car advances along the road's middle. Even a spinning car gets to the end."""
    share_of_radius = (curvature * across_m).clip(-_MAX_SHARE_OF_RADIUS, _MAX_SHARE_OF_RADIUS)
    return (forward_m_s / (1 - share_of_radius)).clip(1, CELL_M / TICK_S - 1)
