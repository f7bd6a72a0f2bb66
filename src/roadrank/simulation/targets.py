"""Generated roads with what stand-in drivers do at every step, as targets for pre-training.

That is far more to learn from than one outcome a road. Unless a comment says otherwise, the numbers
here were set by judgement and not measured.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Floats, Ints, ranges
from roadrank.results.conditions import SENSODAT, SetUp
from roadrank.roads.geometry import ROAD_WIDTH_M, Roads, trace
from roadrank.simulation.course import Course
from roadrank.simulation.cruising import Cruiser, cruise
from roadrank.simulation.driving import RUNS_AT_ONCE, drive_course
from roadrank.simulation.generators import generate
from roadrank.simulation.panel import PANEL
from roadrank.simulation.runs import CELL_M
from roadrank.simulation.set_ups import random_set_ups, run_cruisers, run_planners


class _Population(NamedTuple):
    """Random drivers of one kind, whose failures one head of the network learns."""

    run: Callable[[Course, Floats, np.random.Generator], Floats]
    drivers: int  # for each road
    set_up: SetUp | None = None  # if None, each road gets a random one
    on_cps_road: bool = False
    joins_road_to_start: bool = False


_POPULATIONS = [
    _Population(run_planners, drivers=4, set_up=SENSODAT, joins_road_to_start=True),
    # Between the two tolerances of the public results from the CPS competition's pipeline.
    _Population(run_planners, drivers=3, set_up=SetUp(0.7, 70, 0.9), on_cps_road=True),
    _Population(run_cruisers, drivers=2),
]
PRETRAINED_HEADS = len(_POPULATIONS)
_LIMIT_BLUR_M = 0.3  # a run that comes this near to its limit counts partly as a failure
# Mostly roads like SensoDat's.
_GENERATOR_MIX = ("ambiegen", "frenetic") * 8 + ("ambiegen", "long", "town", "town")
# A road has come back to its start if it is near it after this distance, more than a tight U-turn.
_RETURN_AFTER_M = 45
_ENDS_AT_START_M = 0.8 * ROAD_WIDTH_M
_SURVIVAL_AFTER_RETURN = 0.1


@dataclass(frozen=True)
class StepTargets:
    survival: Floats  # [steps, heads]: the chance of still being in the lane after the step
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
    for population in _POPULATIONS:
        if population.set_up:
            set_ups = np.tile(list(population.set_up.numbers.values()), (len(roads), 1))
        else:
            set_ups = random_set_ups(len(roads), rng)
        course = cps_course if population.on_cps_road else sensodat_course
        runs_beyond_m = [population.run(course, set_ups, rng) for _ in range(population.drivers)]
        in_lane = np.mean([_survival(beyond_m, places) for beyond_m in runs_beyond_m], 0)
        if population.joins_road_to_start:
            in_lane = _with_returns_to_start(in_lane, roads, places)
        survival.append(in_lane.astype(np.float32))

    traces = []
    for traced in PANEL:
        course = cps_course if traced.on_cps_road else sensodat_course
        if isinstance(traced.driver, Cruiser):
            runs = cruise(course, traced.driver)
        else:
            runs = drive_course(course, traced.driver)
        traces.append(places.read(runs.offset_m))
        if traced.traces_speed:
            traces.append(speed_trace(places.read(runs.speed_m_s)))
    return StepTargets(np.stack(survival, 1), np.stack(traces, 1))


def _survival(beyond_m: Floats, places: _StepPlaces) -> Floats:
    """Near 1 at each step until the car passes its limit, and near 0 from there on."""
    well_inside_m = -9  # for cells that the car never came to
    worst_m = np.maximum.accumulate(np.nan_to_num(beyond_m, nan=well_inside_m), 1)
    return 1 / (1 + np.exp(places.read(worst_m) / _LIMIT_BLUR_M))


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
    return np.where(ends_at_start[places.road], 1, survival)
