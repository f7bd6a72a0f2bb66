"""Generated roads with what stand-in drivers do at every step: far more to learn from than one outcome a road."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from roadrank.arrays import Floats, Ints, ranges
from roadrank.roads.geometry import ROAD_WIDTH_M, Roads, trace
from roadrank.simulation.drivers import REFERENCE, having
from roadrank.simulation.driving import CELL_M, drive
from roadrank.simulation.generators import generate

# Drivers that fail in different ways. How far each strays on a road is what adaptation to a history draws on.
PANEL = [
    having(),
    having(planned_grip_m_s2=13, steering_gain=0.7, scrub=0.5, front_grip_m_s2=10),
    having(planned_grip_m_s2=7, planned_braking_m_s2=5),
    having(planned_grip_m_s2=7, planned_braking_m_s2=4, look_ahead_m=3, steering_gain=0.6, line_m=0),
    having(top_speed_m_s=14, steering_gain=0.7, line_m=0),
    having(top_speed_m_s=14, look_ahead_m=3, steering_gain=0.4, yaw_damping_s=0.03, line_m=0, alarm_slowing=0),
    having(top_speed_m_s=19, planned_grip_m_s2=40, alarm_slowing=0, line_m=0),
]
_BLUR_M = 0.4
_RUNS = 2


@dataclass(frozen=True)
class StepTargets:
    survival: Floats  # [steps]: the chance of still being in the lane after each
    # [steps, 2 + panel]: the mean driver's offset and speed, then the panel's offsets; NaN if not reached
    traces: Floats


@lru_cache(maxsize=1)  # every member and trial of a run learns on the same roads
def generated_roads(count: int) -> Roads:
    rng = np.random.default_rng([count, 1])  # a stream that no seed of `simulate` gives
    return Roads.of([generate("ambiegen" if number % 5 < 3 else "frenetic", rng) for number in range(count)])


def step_targets(roads: Roads, counts: Ints, step_m: float, rng: np.random.Generator) -> StepTargets:
    """For roads of `counts` steps, back to back, under random drivers."""
    half = 0.5 * rng.normal(size=(128, len(REFERENCE)))
    drivers = np.vstack([half, -half])
    road, step = np.arange(len(roads)).repeat(counts), ranges(np.zeros_like(counts), counts)
    cell = ((step + 0.5) * step_m / CELL_M).astype(np.int64)
    survival = np.zeros(len(cell), np.float32)
    for _ in range(_RUNS):
        beyond_m = drive(roads, drivers[rng.integers(len(drivers), size=len(roads))]).beyond_m
        worst_m = np.maximum.accumulate(np.nan_to_num(beyond_m, nan=-9), 1)
        survival += 1 / (1 + np.exp(worst_m[road, cell] / _BLUR_M)) / _RUNS
    survival = _with_short_cuts(survival, roads, road, (step + 0.5) * step_m)
    mean = drive(roads, drivers.mean(0))
    traces = [mean.offset_m[road, cell], mean.speed_m_s[road, cell] / 4 - 3]
    traces += [drive(roads, driver).offset_m[road, cell] for driver in PANEL]
    return StepTargets(survival, np.stack(traces, 1))


def _with_short_cuts(survival: Floats, roads: Roads, road: Ints, along_m: Floats) -> Floats:
    """BeamNG's map joins a road that comes back to its start. The run passes at once if it ends there, else fails."""
    traced = trace(roads)
    start = traced.at(traced.start_m)
    touches = (np.abs(traced.at(traced.start_m[road] + along_m) - start[road]) < ROAD_WIDTH_M) & (along_m > 45)
    first_touch_m = np.full(len(roads), np.inf)
    np.minimum.at(first_touch_m, road[touches], along_m[touches])
    ends_there = np.abs(traced.at(traced.end_m) - start) < 0.8 * ROAD_WIDTH_M
    astray = along_m >= first_touch_m[road]
    return np.where(ends_there[road], 1, np.where(astray, 0.1 * survival, survival)).astype(np.float32)
