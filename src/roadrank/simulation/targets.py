"""Generated roads with what stand-in drivers do at every step: far more to learn from than one outcome a road."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from roadrank.arrays import Floats, Ints, ranges
from roadrank.roads.geometry import ROAD_WIDTH_M, Roads, trace
from roadrank.simulation.drivers import CAUTIOUS, REFERENCE, having
from roadrank.simulation.driving import CELL_M, RUNS_AT_ONCE, Course
from roadrank.simulation.generators import generate

# Drivers that fail in different ways, each with whether it takes the CPS competition's narrower road. How far they
# stray on a road is what adaptation to a history draws on. The first two are the fitted ones.
_PANEL = [
    (REFERENCE, False),
    (CAUTIOUS, True),
    (having(throttle_gain=0.2, brake_gain=0.05, throttle_cut_when_sliding=0), False),
    (having(CAUTIOUS, top_speed_m_s=33, power_w_kg=60), True),
    (having(top_speed_m_s=14), False),
    (having(top_speed_m_s=14, look_ahead_m=3, look_ahead_s=0.3, steering_gain=0.35), False),
    (having(top_speed_m_s=19, planned_grip_m_s2=40, line_m=0), False),
]
# Hazards are learned from random drivers around these, which stand for SensoDat's set-up and the CPS competition's.
_CENTRES = [(having(throttle_gain=0.35, brake_gain=0.07), False), (CAUTIOUS, True)]
_SPREAD, _BLUR_M, _RUNS = 0.5, 0.3, 4
_MIX = ("ambiegen", "frenetic") * 8 + ("ambiegen", "long", "town", "town")


@dataclass(frozen=True)
class StepTargets:
    survival: Floats  # [steps, 2]: under each set-up, the chance of still being in the lane after the step
    # [steps, 2 + panel]: the offset and speed of each fitted driver, then the others' offsets; NaN if not reached
    traces: Floats


def speed_trace(speed_m_s: Floats) -> Floats:
    """On about the scale of an offset."""
    return speed_m_s / 4 - 3


@lru_cache(maxsize=1)  # every member and trial of a run learns on the same roads
def generated_roads(count: int) -> Roads:
    """Shortest first, which makes them quick to drive together. A mirror image is another test, and costs nothing."""
    rng = np.random.default_rng([count, 1])  # a stream that no seed of `simulate` gives
    roads = [generate(_MIX[number % len(_MIX)], rng) for number in range(-(-count // 2))]
    roads = [*roads, *(road.conj() for road in roads)][:count]
    return Roads.of(sorted(roads, key=lambda road: np.abs(np.diff(road)).sum()))


def step_targets(
    roads: Roads, counts: Ints, step_m: float, rng: np.random.Generator
) -> StepTargets:
    """For roads of `counts` steps, back to back."""
    blocks = zip(
        roads.blocks(RUNS_AT_ONCE),
        np.split(counts, range(RUNS_AT_ONCE, len(counts), RUNS_AT_ONCE)),
        strict=True,
    )
    parts = [_of_block(block, own, step_m, rng) for block, own in blocks]
    return StepTargets(*map(np.concatenate, zip(*parts, strict=True)))


def _of_block(
    roads: Roads, counts: Ints, step_m: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    courses = {False: Course.of(roads), True: Course.of(roads, width_m=8, risk_factor=0.7)}
    road, step = np.arange(len(roads)).repeat(counts), ranges(np.zeros_like(counts), counts)
    cell = ((step + 0.5) * step_m / CELL_M).astype(np.int64)
    survival = np.zeros((len(cell), len(_CENTRES)), np.float32)
    for column, (centre, narrow) in enumerate(_CENTRES):
        for _ in range(_RUNS):
            beyond_m = (
                courses[narrow]
                .drive(centre + _SPREAD * rng.normal(size=(len(roads), len(centre))))
                .beyond_m
            )
            worst_m = np.maximum.accumulate(np.nan_to_num(beyond_m, nan=-9), 1)
            survival[:, column] += 1 / (1 + np.exp(worst_m[road, cell] / _BLUR_M)) / _RUNS
    survival[:, 0] = _with_short_cuts(survival[:, 0], roads, road, (step + 0.5) * step_m)
    traces = []
    for number, (driver, narrow) in enumerate(_PANEL):
        runs = courses[narrow].drive(driver)
        traces += [
            runs.offset_m[road, cell],
            *([speed_trace(runs.speed_m_s[road, cell])] if number < 2 else []),
        ]
    return survival, np.stack(traces, 1)


def _with_short_cuts(survival: Floats, roads: Roads, road: Ints, along_m: Floats) -> Floats:
    """BeamNG's map joins a road that comes back to its start. The run passes at once if it ends there, else fails."""
    traced = trace(roads)
    start = traced.at(traced.start_m)
    touches = (np.abs(traced.at(traced.start_m[road] + along_m) - start[road]) < ROAD_WIDTH_M) & (
        along_m > 45
    )
    first_touch_m = np.full(len(roads), np.inf)
    np.minimum.at(first_touch_m, road[touches], along_m[touches])
    ends_there = np.abs(traced.at(traced.end_m) - start) < 0.8 * ROAD_WIDTH_M
    astray = along_m >= first_touch_m[road]
    return np.where(ends_there[road], 1, np.where(astray, 0.1 * survival, survival)).astype(
        np.float32
    )
