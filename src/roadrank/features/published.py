"""The inputs of the competition's published tools. Those built for SensoDat's 197 points resample roads to them."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Floats, Ints, Points, offsets_of, ranges
from roadrank.features.base import FeatureSet, Steps
from roadrank.roads.geometry import Trace

_POINTS = 197


class Segments(FeatureSet):
    """ITEP4SDC and EagleSemble: each segment's length, heading change in degrees, and signed Menger curvature."""

    channels, fixed_steps = 4, _POINTS - 1

    def __call__(self, traced: Trace) -> Steps:
        chords = np.diff(_resampled(traced))
        turn, curvature = _bends(_before(chords), chords)
        return _stacked([np.abs(chords), np.degrees(turn), curvature])


class Differences(FeatureSet):
    """KSERESNET: first and second differences of x and y, padded to 200. They change when a road is rotated."""

    channels, fixed_steps = 5, 200

    def __call__(self, traced: Trace) -> Steps:
        first = np.diff(_resampled(traced))
        first, second = (
            np.pad(d, ((0, 0), (0, self.fixed_steps - d.shape[1]))) for d in (first, np.diff(first))
        )
        return _stacked([first.real, first.imag, second.real, second.imag])


class TenChannels(FeatureSet):
    """RoadFury's. The heading changes when a road is rotated."""

    channels, fixed_steps = 11, _POINTS

    def __call__(self, traced: Trace) -> Steps:
        chords = np.diff(_resampled(traced))
        chords = np.hstack([chords, chords[:, -1:]])
        length_m, heading = np.abs(chords), np.angle(chords)
        turn, curvature = np.abs(_bends(_before(chords), chords))
        change = curvature - _before(curvature)
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(curvature, ((0, 0), (5, 5)), "edge"), 11, axis=1
        )
        distance_m = length_m.cumsum(1)
        index = np.broadcast_to(np.linspace(0, 1, _POINTS), chords.shape)
        bends = [turn, curvature, change, change - _before(change)]
        places = [
            distance_m / np.maximum(distance_m[:, -1:], 1e-6),
            index,
            np.sin(heading),
            np.cos(heading),
        ]
        return _stacked([length_m, *bends, *places, windows.std(2)])


@dataclass(frozen=True)
class OwnSegments(FeatureSet):
    """RTE4SDC's, on the road's own points, thinned where there are more than `max_points`.

    A segment's length, heading change, curvature and curvature change; then the road's length, mean and peak curvature,
    and sinuosity.
    """

    max_points: int = 512
    channels, road_channels = 9, 4

    def __call__(self, traced: Trace) -> Steps:
        moved = np.append(True, np.diff(traced.distance_m) > 0)  # a repeated point has no heading
        points, distance_m = traced.points[moved], traced.distance_m[moved]
        first, last = distance_m.searchsorted(traced.start_m), distance_m.searchsorted(traced.end_m)
        counts = np.minimum(last - first, self.max_points - 1)
        starts = offsets_of(counts)[:-1]
        step = ranges(np.zeros_like(counts), counts)
        origin, span, count = (each.repeat(counts) for each in (first, last - first, counts))
        chords = points[origin + (step + 1) * span // count] - points[origin + step * span // count]
        previous = np.arange(len(step)) - (step > 0)
        turn, curvature = _bends(chords[previous], chords)
        road = [
            traced.length_m,
            np.add.reduceat(np.abs(curvature), starts) / counts,
            np.maximum.reduceat(np.abs(curvature), starts),
            traced.length_m / np.maximum(np.abs(points[last] - points[first]), 1),
        ]
        along = [np.abs(chords), turn, curvature, curvature - curvature[previous]]
        return _stacked([*along, *(figure.repeat(counts) for figure in road)], counts)


def _resampled(traced: Trace) -> Points:
    return traced.at(
        traced.start_m[:, None] + traced.length_m[:, None] * np.linspace(0, 1, _POINTS)
    )


def _before(values: np.ndarray) -> np.ndarray:
    """Each step's predecessor, the first being its own."""
    return np.hstack([values[:, :1], values[:, :-1]])


def _bends(incoming: Points, outgoing: Points) -> tuple[Floats, Floats]:
    """The turn in radians, and the curvature of the circle through the three points."""
    turn = np.angle(outgoing * incoming.conj())
    return turn, 2 * np.sin(turn) / np.maximum(np.abs(incoming + outgoing), 1e-3)


def _stacked(channels: list[Floats], counts: Ints | None = None) -> Steps:
    values = np.stack([np.ones_like(channels[0]), *channels], dtype=np.float32)
    return Steps(
        values.reshape(len(values), -1),
        np.full(values.shape[1], values.shape[2]) if counts is None else counts,
    )
