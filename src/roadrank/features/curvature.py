"""Our own features: how the road bends, and how fast a car would take it, every few metres."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Floats, Ints, Points, offsets_of
from roadrank.features.base import FeatureSet, Steps
from roadrank.features.smoothing import smoothed
from roadrank.roads.geometry import ROAD_WIDTH_M, Trace

_MAX_CURVATURE = (
    0.25  # 1/m; no car turns tighter, so more would only push the network outside what it has seen
)
_SHARPEST_BEND = (
    0.085  # 1/m; the simulators reject sharper roads, so anything beyond it is a corner
)
_RUN_UP_M = 10.0  # the car starts from rest, so a corner this early is no worse than a bend
_GRIP_M_S2, _BRAKING_M_S2, _THRUST_M_S2, _TOP_SPEED_M_S = 11.0, 5.0, 3.5, 33.0


@dataclass(frozen=True)
class Curvature(FeatureSet):
    """Reads only places at fixed distances along the road, so neither its pose nor its density of points matters."""

    step_m: float = 4.0
    smooth: bool = (
        False  # sparse points stand for a smooth road; off in the files of model format 1
    )
    channels = 10
    seconds_channel = 9

    def __post_init__(self) -> None:
        if not 0.5 <= self.step_m <= 50:
            raise ValueError(f"step_m is {self.step_m}; it must be from 0.5 to 50")

    @property
    def corners(self) -> tuple[int, float] | None:
        return (1, float(np.tanh(_SHARPEST_BEND * 8) * 3)) if self.smooth else None

    def __call__(self, traced: Trace) -> Steps:
        traced = smoothed(traced) if self.smooth else traced
        counts = np.maximum(np.ceil(traced.length_m / self.step_m - 0.5), 1).astype(np.int64)
        # Each road gets one more node at either end, for the chords into its first step and out of its last.
        nodes = counts + 2
        bounds = offsets_of(nodes)
        start_m, end_m = traced.start_m.repeat(nodes), traced.end_m.repeat(nodes)
        distance_m = (
            start_m + (np.arange(bounds[-1]) - (bounds[:-1] + 0.5).repeat(nodes)) * self.step_m
        )
        distance_m = np.minimum(np.maximum(distance_m, start_m), end_m)
        points = traced.at(distance_m)
        first, last = bounds[:-1], bounds[1:] - 1

        chords = (points[1:] - points[:-1]).astype(np.complex64)
        turns = chords[1:] * chords[:-1].conj()
        curvature = np.zeros(len(points), np.float32)  # positive to the left
        curvature[1:-1] = (
            np.arctan2(turns.imag, turns.real) * 2 / (distance_m[2:] - distance_m[:-2])
        )
        curvature = np.minimum(np.maximum(curvature, -_MAX_CURVATURE), _MAX_CURVATURE)
        if self.smooth:
            _mark_corners(curvature, chords, distance_m - start_m, first, last)
        speed_squared = _planned_speed_squared(curvature, distance_m, first, last)

        to_end_m = (end_m - distance_m).astype(np.float32)
        values = np.empty((self.channels, len(points)), np.float32)
        values[0] = 1
        values[1] = np.tanh(curvature * 8) * 3
        values[2] = np.sqrt(speed_squared) / 10
        values[3] = speed_squared * curvature / _GRIP_M_S2
        values[4] = speed_squared / 400
        values[5] = np.exp((start_m - distance_m).astype(np.float32) / 60)
        values[6] = np.exp(to_end_m / -30)
        # The simulator joins a road to its own start where the two touch, and then the run goes astray or ends at once.
        touching = 1 - np.tanh(
            (np.abs(points - points[first].repeat(nodes)).astype(np.float32) - ROAD_WIDTH_M) / 2
        )
        values[7] = touching * (values[5] < 0.5)
        values[8] = touching[last].repeat(nodes)
        values[9] = self.step_m / (10 * values[2] + 2)
        # The last step fades with its length, so that a centimetre more road never makes the input jump.
        values *= np.minimum(to_end_m / self.step_m, 1)

        inner = np.ones(len(points), bool)
        inner[first] = inner[last] = False
        return Steps(values.compress(inner, axis=1), counts)


def _mark_corners(
    curvature: Floats, chords: Points, along_m: Floats, first: Ints, last: Ints
) -> None:
    """Where a road doubles back midway between two nodes, they coincide, and their chord has no heading to turn."""
    curvature[first] = curvature[last] = 0
    folded = np.abs(chords) < 0.3 * (along_m[1:] - along_m[:-1])
    if folded.any() or np.abs(curvature).max() > _SHARPEST_BEND:
        curvature[:-1][folded] = curvature[1:][folded] = _MAX_CURVATURE
        early = along_m < _RUN_UP_M
        curvature[early] = curvature[early].clip(-_SHARPEST_BEND, _SHARPEST_BEND)


def _planned_speed_squared(
    curvature: Floats, distance_m: Floats, first: Ints, last: Ints
) -> Floats:
    """The fastest run from rest to rest. Stopping at both ends also keeps one road's plan out of the next."""
    limit = (_GRIP_M_S2 / np.maximum(np.abs(curvature), _GRIP_M_S2 / _TOP_SPEED_M_S**2)).astype(
        np.float64
    )
    limit[first] = limit[last] = 0
    gained, shed = distance_m * (2 * _THRUST_M_S2), distance_m * (2 * _BRAKING_M_S2)
    reachable = np.minimum.accumulate(limit - gained) + gained
    stoppable = np.minimum.accumulate((limit + shed)[::-1])[::-1] - shed
    return np.maximum(np.minimum(reachable, stoppable), 0).astype(np.float32)
