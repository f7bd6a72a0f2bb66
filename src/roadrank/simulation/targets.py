"""Generated roads with what stand-in drivers do at every step, as targets for pre-training.

That is far more to learn from than one outcome a road. Unless a comment says otherwise, the numbers
here were set by judgement and not measured.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Floats, Ints, ranges
from roadrank.roads.geometry import ROAD_WIDTH_M, Roads, trace
from roadrank.simulation.course import Course
from roadrank.simulation.drivers import CAUTIOUS, REFERENCE, having
from roadrank.simulation.driving import RUNS_AT_ONCE, drive_course
from roadrank.simulation.generators import generate
from roadrank.simulation.runs import CELL_M


class _StandIn(NamedTuple):
    driver: Floats
    on_cps_road: bool = False  # the CPS competition's road is narrower than SensoDat's
    traces_speed: bool = False  # as well as its offset


# Drivers that fail in different ways. Adaptation to a history weighs how far each strays on a road.
_PANEL = [
    _StandIn(REFERENCE, traces_speed=True),
    _StandIn(CAUTIOUS, on_cps_road=True, traces_speed=True),
    _StandIn(having(throttle_gain=0.2, brake_gain=0.05, throttle_cut_when_sliding=0)),
    _StandIn(having(CAUTIOUS, top_speed_m_s=33, power_w_kg=60), on_cps_road=True),
    _StandIn(having(top_speed_m_s=14)),
    _StandIn(having(top_speed_m_s=14, look_ahead_m=3, look_ahead_s=0.3, steering_gain=0.35)),
    _StandIn(having(top_speed_m_s=19, planned_grip_m_s2=40, line_m=0)),
]
# Hazards are learned from random drivers around these, for SensoDat's set-up and the CPS one.
_TYPICAL = [
    _StandIn(having(throttle_gain=0.35, brake_gain=0.07)),
    _StandIn(CAUTIOUS, on_cps_road=True),
]
_RANDOM_DRIVERS = 4  # for each road and set-up
_SPREAD = 0.5  # of those drivers, as a share of each parameter's spread
_LIMIT_BLUR_M = 0.3  # a run that comes this near to its limit counts partly as a failure
# Mostly roads like SensoDat's.
_GENERATOR_MIX = ("ambiegen", "frenetic") * 8 + ("ambiegen", "long", "town", "town")
# A road has come back to its start if it is near it after this distance, more than a tight U-turn.
_RETURN_AFTER_M = 45
_ENDS_AT_START_M = 0.8 * ROAD_WIDTH_M
_SURVIVAL_AFTER_RETURN = 0.1


@dataclass(frozen=True)
class StepTargets:
    survival: Floats  # [steps, set-ups]: the chance of still being in the lane after the step
    traces: Floats  # [steps, traces]: the panel's offsets and speeds; NaN where a car never came


class _StepPlaces(NamedTuple):
    """The middle of each step of some roads."""

    road: Ints
    along_m: Floats

    def read(self, table: Floats) -> Floats:
        """From one of the [runs, cells] tables of `Runs`."""
        return table[self.road, (self.along_m / CELL_M).astype(np.int64)]


def speed_trace(speed_m_s: Floats) -> Floats:
    """A speed on about the scale of an offset in metres."""
    return speed_m_s / 4 - 3


@lru_cache(maxsize=1)  # every member and trial of a run learns on the same roads
def generated_roads(count: int) -> Roads:
    """Shortest first, which makes them quick to drive together. Half are mirror images."""
    rng = np.random.default_rng([count, 1])  # a stream that no seed of `simulate` gives
    originals = [
        generate(_GENERATOR_MIX[number % len(_GENERATOR_MIX)], rng)
        for number in range((count + 1) // 2)
    ]
    mirrored = [road.conj() for road in originals]
    roads = (originals + mirrored)[:count]
    return Roads.of(sorted(roads, key=lambda road: np.abs(np.diff(road)).sum()))


def step_targets(
    roads: Roads, counts: Ints, step_m: float, rng: np.random.Generator
) -> StepTargets:
    """The targets of roads of `counts` steps, back to back."""
    parts = []
    for number, block in enumerate(roads.blocks(RUNS_AT_ONCE)):
        block_counts = counts[number * RUNS_AT_ONCE : (number + 1) * RUNS_AT_ONCE]
        parts.append(_block_targets(block, block_counts, step_m, rng))
    return StepTargets(
        survival=np.concatenate([part.survival for part in parts]),
        traces=np.concatenate([part.traces for part in parts]),
    )


def _block_targets(
    roads: Roads, counts: Ints, step_m: float, rng: np.random.Generator
) -> StepTargets:
    sensodat_course = Course.of(roads)
    cps_course = Course.of(roads, width_m=8, risk_factor=0.7)
    step = ranges(np.zeros_like(counts), counts)
    places = _StepPlaces(np.arange(len(roads)).repeat(counts), (step + 0.5) * step_m)

    survival = []
    for stand_in in _TYPICAL:
        if stand_in.on_cps_road:
            survival.append(_survival(cps_course, stand_in.driver, places, rng))
        else:
            in_lane = _survival(sensodat_course, stand_in.driver, places, rng)
            survival.append(_with_returns_to_start(in_lane, roads, places))

    traces = []
    for stand_in in _PANEL:
        course = cps_course if stand_in.on_cps_road else sensodat_course
        runs = drive_course(course, stand_in.driver)
        traces.append(places.read(runs.offset_m))
        if stand_in.traces_speed:
            traces.append(speed_trace(places.read(runs.speed_m_s)))
    return StepTargets(np.stack(survival, 1), np.stack(traces, 1))


def _survival(
    course: Course, typical: Floats, places: _StepPlaces, rng: np.random.Generator
) -> Floats:
    """The share of random drivers around the typical one that are still in the lane."""
    survival = np.zeros(len(places.road), np.float32)
    for _ in range(_RANDOM_DRIVERS):
        drivers = typical + _SPREAD * rng.normal(size=(len(course.length_m), len(typical)))
        beyond_m = drive_course(course, drivers).beyond_m
        well_inside_m = -9  # for cells that the car never came to
        worst_m = np.maximum.accumulate(np.nan_to_num(beyond_m, nan=well_inside_m), 1)
        survival += 1 / (1 + np.exp(places.read(worst_m) / _LIMIT_BLUR_M)) / _RANDOM_DRIVERS
    return survival


def _with_returns_to_start(survival: Floats, roads: Roads, places: _StepPlaces) -> Floats:
    """BeamNG's map joins a road that comes back to its start, as SensoDat's results show.

    The run passes at once if the road ends there. Otherwise it mostly fails where the two touch.
    """
    traced = trace(roads)
    start = traced.at(traced.start_m)
    points = traced.at(traced.start_m[places.road] + places.along_m)
    near_start = np.abs(points - start[places.road]) < ROAD_WIDTH_M
    returns = near_start & (places.along_m > _RETURN_AFTER_M)
    first_return_m = np.full(len(roads), np.inf)
    np.minimum.at(first_return_m, places.road[returns], places.along_m[returns])
    has_returned = places.along_m >= first_return_m[places.road]
    survival = np.where(has_returned, _SURVIVAL_AFTER_RETURN * survival, survival)
    ends_at_start = np.abs(traced.at(traced.end_m) - start) < _ENDS_AT_START_M
    return np.where(ends_at_start[places.road], 1, survival).astype(np.float32)
