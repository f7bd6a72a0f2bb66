"""Our own features: how the road bends, and how fast a car would take it, every few metres.

Stored models were trained on exactly these values, so no constant here may change. Unless its
comment names a source, a constant was set by judgement and not measured.
"""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Floats, Ints, Points, offsets_of
from roadrank.features.base import Corners, FeatureSet, Steps
from roadrank.features.smoothing import smoothed
from roadrank.roads.geometry import ROAD_WIDTH_M, Trace

# The channels, in order.
_WEIGHT = 0
_CURVATURE = 1
_SPEED = 2
_GRIP_USED = 3
_SPEED_SQUARED = 4
_NEAR_START = 5
_NEAR_END = 6
_TOUCHES_START = 7
_ENDS_AT_START = 8
_SECONDS = 9

# In 1/m. No car turns on a radius under 4 m, and larger values would only be new to the network.
_MAX_CURVATURE = 0.25
# In 1/m. The simulators reject radii under about 14 m; this leaves a fifth for noise in the points.
_CORNER_CURVATURE = 0.085
# The car starts from rest, so a corner this early is no worse than a bend.
_RUN_UP_M = 10.0
# A chord this much shorter than the road between its ends means that the road doubles back.
_FOLDED_SHARE = 0.3

# The speed plan: round figures for a road car, with SensoDat's top speed of 120 km/h.
_GRIP_M_S2 = 11.0
_BRAKING_M_S2 = 5.0
_THRUST_M_S2 = 3.5
_TOP_SPEED_M_S = 33.0
# Added to the planned speed, so that a step at rest takes a finite time.
_CRAWL_M_S = 2

# Scales that bring each channel to about 1.
_SPEED_SCALE_M_S = 10
_SPEED_SQUARED_SCALE = 400
_START_SCALE_M = 60
_END_SCALE_M = 30
_TOUCH_SCALE_M = 2


@dataclass(frozen=True)
class Curvature(FeatureSet):
    """Reads the road at fixed distances along it, so its pose and point density do not matter."""

    step_m: float = 4.0
    smooth: bool = False  # sparse points stand for a smooth road; off in files of model format 1
    channels = _SECONDS + 1
    seconds_channel = _SECONDS

    def __post_init__(self) -> None:
        if not 0.5 <= self.step_m <= 50:
            raise ValueError(f"step_m is {self.step_m}; it must be from 0.5 to 50")

    @property
    def corners(self) -> Corners | None:
        if not self.smooth:
            return None
        return Corners(_CURVATURE, float(_squashed(np.array(_CORNER_CURVATURE))))

    def __call__(self, traced: Trace) -> Steps:
        if self.smooth:
            traced = smoothed(traced)
        counts = np.maximum(np.ceil(traced.length_m / self.step_m - 0.5), 1).astype(np.int64)

        # A node lies in the middle of each step. Each road gets one more at either end, for the
        # chords into its first step and out of its last.
        node_counts = counts + 2
        bounds = offsets_of(node_counts)
        first = bounds[:-1]
        last = bounds[1:] - 1
        start_m = traced.start_m.repeat(node_counts)
        end_m = traced.end_m.repeat(node_counts)
        steps_along = np.arange(bounds[-1]) - (first + 0.5).repeat(node_counts)
        distance_m = np.minimum(np.maximum(start_m + steps_along * self.step_m, start_m), end_m)
        from_start_m = distance_m - start_m
        to_end_m = (end_m - distance_m).astype(np.float32)
        points = traced.at(distance_m)

        chords = (points[1:] - points[:-1]).astype(np.complex64)
        curvature = _curvature(chords, distance_m)
        if self.smooth:
            _mark_corners(curvature, chords, from_start_m, first, last)
        speed_squared = _planned_speed_squared(curvature, distance_m, first, last)
        # The simulator joins a road to its own start where the two touch. The run then goes
        # astray, or ends at once.
        start_gap_m = np.abs(points - points[first].repeat(node_counts)).astype(np.float32)
        touches_start = 1 - np.tanh((start_gap_m - ROAD_WIDTH_M) / _TOUCH_SCALE_M)

        values = np.empty((self.channels, len(points)), np.float32)
        values[_WEIGHT] = 1
        values[_CURVATURE] = _squashed(curvature)
        values[_SPEED] = np.sqrt(speed_squared) / _SPEED_SCALE_M_S
        values[_GRIP_USED] = speed_squared * curvature / _GRIP_M_S2
        values[_SPEED_SQUARED] = speed_squared / _SPEED_SQUARED_SCALE
        values[_NEAR_START] = np.exp(from_start_m.astype(np.float32) / -_START_SCALE_M)
        values[_NEAR_END] = np.exp(to_end_m / -_END_SCALE_M)
        values[_TOUCHES_START] = touches_start * (values[_NEAR_START] < 0.5)
        values[_ENDS_AT_START] = touches_start[last].repeat(node_counts)
        values[_SECONDS] = self.step_m / (_SPEED_SCALE_M_S * values[_SPEED] + _CRAWL_M_S)
        # The last step fades with its length, so a centimetre more road never makes a value jump.
        values *= np.minimum(to_end_m / self.step_m, 1)

        is_step = np.ones(len(points), bool)
        is_step[first] = False
        is_step[last] = False
        return Steps(values.compress(is_step, axis=1), counts)


def _squashed(curvature: Floats) -> Floats:
    """Nearly linear over the bends that simulators accept, and never beyond 3."""
    return np.tanh(curvature * 8) * 3


def _curvature(chords: Points, distance_m: Floats) -> Floats:
    """At each node, in 1/m and positive to the left."""
    turns = chords[1:] * chords[:-1].conj()
    curvature = np.zeros(len(distance_m), np.float32)
    curvature[1:-1] = np.arctan2(turns.imag, turns.real) * 2 / (distance_m[2:] - distance_m[:-2])
    return np.minimum(np.maximum(curvature, -_MAX_CURVATURE), _MAX_CURVATURE)


def _mark_corners(
    curvature: Floats, chords: Points, from_start_m: Floats, first: Ints, last: Ints
) -> None:
    """Gives the largest curvature to places where a road doubles back, and spares the run-up.

    Where a road doubles back midway between two nodes, they coincide, so their chord shows no turn.
    """
    curvature[first] = 0
    curvature[last] = 0
    folded = np.abs(chords) < _FOLDED_SHARE * (from_start_m[1:] - from_start_m[:-1])
    if folded.any() or np.abs(curvature).max() > _CORNER_CURVATURE:
        curvature[:-1][folded] = _MAX_CURVATURE
        curvature[1:][folded] = _MAX_CURVATURE
        in_run_up = from_start_m < _RUN_UP_M
        curvature[in_run_up] = curvature[in_run_up].clip(-_CORNER_CURVATURE, _CORNER_CURVATURE)


def _planned_speed_squared(
    curvature: Floats, distance_m: Floats, first: Ints, last: Ints
) -> Floats:
    """The fastest run from rest to rest. The stops also keep one road's plan out of the next."""
    flat_out_curvature = _GRIP_M_S2 / _TOP_SPEED_M_S**2
    limit = (_GRIP_M_S2 / np.maximum(np.abs(curvature), flat_out_curvature)).astype(np.float64)
    limit[first] = 0
    limit[last] = 0
    # At a constant acceleration a, the squared speed changes by 2a a metre.
    gained = distance_m * (2 * _THRUST_M_S2)
    shed = distance_m * (2 * _BRAKING_M_S2)
    reachable = np.minimum.accumulate(limit - gained) + gained
    stoppable = np.minimum.accumulate((limit + shed)[::-1])[::-1] - shed
    return np.maximum(np.minimum(reachable, stoppable), 0).astype(np.float32)
