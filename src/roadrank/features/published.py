"""The inputs of the competition's published tools, whose sizes and channels are as published.

The tools that were built for SensoDat's 197 points get roads resampled to that many.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from roadrank.arrays import Floats, Ints, Points, offsets_of, ranges
from roadrank.features.base import FeatureSet, Steps
from roadrank.roads.geometry import MAX_POINTS, Trace

_POINTS = 197
_DEVIATION_WINDOW = 11  # points over which RoadFury takes the deviation of curvature


class Segments(FeatureSet):
    """ITEP4SDC and EagleSemble: length, heading change in degrees, and signed Menger curvature."""

    channels = 4
    fixed_steps = _POINTS - 1

    def __call__(self, traced: Trace) -> Steps:
        chords = np.diff(_resampled(traced))
        turn, curvature = _turn_and_curvature(_previous(chords), chords)
        return _equal_steps([np.abs(chords), np.degrees(turn), curvature])


class Differences(FeatureSet):
    """KSERESNET: first and second differences of x and y. They change when a road is rotated."""

    channels = 5
    fixed_steps = 200

    def __call__(self, traced: Trace) -> Steps:
        chords = np.diff(_resampled(traced))
        first = self._padded(chords)
        second = self._padded(np.diff(chords))
        return _equal_steps([first.real, first.imag, second.real, second.imag])

    def _padded(self, differences: Points) -> Points:
        missing = self.fixed_steps - differences.shape[1]
        return np.pad(differences, ((0, 0), (0, missing)))


class TenChannels(FeatureSet):
    """RoadFury's channels. The heading changes when a road is rotated."""

    channels = 11
    fixed_steps = _POINTS

    def __call__(self, traced: Trace) -> Steps:
        chords = np.diff(_resampled(traced))
        chords = np.hstack([chords, chords[:, -1:]])  # one for each point
        length_m = np.abs(chords)
        heading = np.angle(chords)
        turn, curvature = np.abs(_turn_and_curvature(_previous(chords), chords))
        curvature_change = curvature - _previous(curvature)
        reach = _DEVIATION_WINDOW // 2
        extended = np.pad(curvature, ((0, 0), (reach, reach)), "edge")
        curvature_deviation = sliding_window_view(extended, _DEVIATION_WINDOW, axis=1).std(2)
        distance_m = length_m.cumsum(1)
        distance_share = distance_m / np.maximum(distance_m[:, -1:], 1e-6)
        index_share = np.broadcast_to(np.linspace(0, 1, _POINTS), chords.shape)
        return _equal_steps(
            [
                length_m,
                turn,
                curvature,
                curvature_change,
                curvature_change - _previous(curvature_change),
                distance_share,
                index_share,
                np.sin(heading),
                np.cos(heading),
                curvature_deviation,
            ]
        )


@dataclass(frozen=True)
class OwnSegments(FeatureSet):
    """RTE4SDC's channels, on the road's own points, thinned if there are over `max_points`.

    They are a segment's length, heading change, curvature and curvature change; then the road's
    length, mean and peak curvature, and sinuosity.
    """

    max_points: int = 512
    channels = 9
    road_channels = 4

    def __call__(self, traced: Trace) -> Steps:
        moved = np.append(True, np.diff(traced.distance_m) > 0)  # a repeated point has no heading
        points = traced.points[moved]
        distance_m = traced.distance_m[moved]
        first = distance_m.searchsorted(traced.start_m)
        last = distance_m.searchsorted(traced.end_m)
        counts = np.minimum(last - first, self.max_points - 1)

        # The segments of a road share its hops from point to point evenly.
        segment = ranges(np.zeros_like(counts), counts)
        first_point = first.repeat(counts)
        hops = (last - first).repeat(counts)
        segments = counts.repeat(counts)
        from_point = first_point + segment * hops // segments
        to_point = first_point + (segment + 1) * hops // segments
        chords = points[to_point] - points[from_point]
        previous = np.arange(len(segment)) - (segment > 0)
        turn, curvature = _turn_and_curvature(chords[previous], chords)
        of_segments = [np.abs(chords), turn, curvature, curvature - curvature[previous]]

        starts = offsets_of(counts)[:-1]
        mean_curvature = np.add.reduceat(np.abs(curvature), starts) / counts
        peak_curvature = np.maximum.reduceat(np.abs(curvature), starts)
        sinuosity = traced.length_m / np.maximum(np.abs(points[last] - points[first]), 1)
        of_roads = [traced.length_m, mean_curvature, peak_curvature, sinuosity]
        return _steps(of_segments + [figure.repeat(counts) for figure in of_roads], counts)


class ToolSegments(FeatureSet):
    """The named values of each segment, for weights that another tool trained.

    Such weights learned the uneven spacing of their roads. So a road that has exactly `points`
    points keeps them, and any other is resampled evenly.
    """

    def __init__(self, values: Sequence[str], points: int = _POINTS) -> None:
        known = list(_segment_values(np.ones((1, 2), complex)))
        if not values or not set(values) <= set(known):
            raise ValueError(f"values must be a list of some of {', '.join(known)}")
        if not isinstance(points, int) or not 3 <= points <= MAX_POINTS:
            raise ValueError(f"points must be a whole number from 3 to {MAX_POINTS:,}")
        self._names = list(values)
        self._point_count = points
        self.channels = 1 + len(values)
        self.fixed_steps = points - 1

    def __call__(self, traced: Trace) -> Steps:
        points = _resampled(traced, self._point_count)
        roads = traced.roads()
        fits = roads.counts == self._point_count
        points[fits] = roads.take(fits).points.reshape(-1, self._point_count)
        values = _segment_values(np.diff(points))
        return _equal_steps([values[name] for name in self._names])


def _segment_values(chords: Points) -> dict[str, Floats]:
    """Each is [roads, segments]. Angles are in radians, unless the name says degrees."""
    length_m = np.abs(chords)
    divisor_m = np.maximum(length_m, 1e-3)  # a point may be repeated
    turn, curvature = _turn_and_curvature(_previous(chords), chords)
    heading = np.angle(chords)
    heading_difference = heading - _previous(heading)  # jumps by a full turn as a road passes west
    return {
        "length_m": length_m,
        "dx_m": chords.real,
        "dy_m": chords.imag,
        "turn": turn,
        "turn_degrees": np.degrees(turn),
        "turn_per_m": turn / divisor_m,
        "menger_curvature": curvature,
        "heading": heading,
        "heading_difference": heading_difference,
        "heading_difference_per_m": heading_difference / divisor_m,
    }


def _resampled(traced: Trace, point_count: int = _POINTS) -> Points:
    """[roads, points], evenly spaced."""
    shares = np.linspace(0, 1, point_count)
    return traced.at(traced.start_m[:, None] + traced.length_m[:, None] * shares)


def _previous(values: np.ndarray) -> np.ndarray:
    """Each step's predecessor. The first step stands for its own."""
    return np.hstack([values[:, :1], values[:, :-1]])


def _turn_and_curvature(incoming: Points, outgoing: Points) -> tuple[Floats, Floats]:
    """The turn in radians, and the curvature of the circle through the three points."""
    turn = np.angle(outgoing * incoming.conj())
    span_m = np.maximum(np.abs(incoming + outgoing), 1e-3)
    return turn, 2 * np.sin(turn) / span_m


def _equal_steps(channels: list[Floats]) -> Steps:
    """From channels of [roads, steps]."""
    roads, steps = channels[0].shape
    return _steps(channels, np.full(roads, steps))


def _steps(channels: list[Floats], counts: Ints) -> Steps:
    weight = np.ones_like(channels[0])
    values = np.stack([weight, *channels], dtype=np.float32)
    return Steps(values.reshape(len(values), -1), counts)
