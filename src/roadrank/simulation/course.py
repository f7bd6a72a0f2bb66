"""Roads as tables with an entry for each metre, in which a stand-in driver looks up its way."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from roadrank.arrays import Floats, Ints, Points
from roadrank.roads.geometry import ROAD_WIDTH_M, Roads, trace
from roadrank.simulation.route import NODE_SPACING_WIDTHS, planned_line

# The tables run straight on past the end, further than any driver looks ahead.
_RUN_OUT_M = 50
# Hides the kinks between a road's points. By judgement: a little more than their usual spacing.
_SMOOTHING_M = 1.5


class Place(NamedTuple):
    """A place on each of several roads."""

    entry: Ints  # of the last whole metre, in a flattened [roads, metres] table
    past_m: Floats  # the distance past that metre

    def interpolate(self, table: Floats) -> Floats:
        before = table.take(self.entry)
        return before + self.past_m * (table.take(self.entry + 1) - before)


@dataclass(frozen=True)
class Course:
    """The tables are [roads, metres]. Sideways distances are positive to the left."""

    lane_m: float  # the middle of the right-hand lane, from the middle of the road
    length_m: Floats  # [roads]
    position: Any  # complex
    direction: Any  # complex, of length 1
    heading: Floats
    curvature: Floats
    line_m: Floats  # the planned line, from the middle of the lane
    planned_curvature: Floats

    @classmethod
    def of(
        cls,
        roads: Roads,
        width_m: float = ROAD_WIDTH_M,
        risk_factor: float = 1.5,
        node_spacing_widths: float = NODE_SPACING_WIDTHS,
    ) -> "Course":
        """The defaults are SensoDat's."""
        traced = trace(roads)
        metres = np.arange(traced.length_m.max() // 1 + _RUN_OUT_M)
        along_m = np.clip(metres, 1, traced.length_m[:, None] - 1) + traced.start_m[:, None]
        chords = np.subtract(traced.at(along_m + 1), traced.at(along_m - 1))
        heading = np.unwrap(np.angle(chords)).astype(np.float32)
        direction = np.exp(1j * heading)
        lane_m = -width_m / 4
        freedom = min(risk_factor, 1)
        node_spacing_m = node_spacing_widths * width_m
        line, planned_curvature = planned_line(traced, along_m, width_m, freedom, node_spacing_m)
        line_from_middle_m = ((line - traced.at(along_m)) * direction.conj()).imag
        line_m = (line_from_middle_m - lane_m).astype(np.float32)
        return cls(
            lane_m=lane_m,
            length_m=traced.length_m.astype(np.float32),
            position=direction.cumsum(1) - direction / 2,
            direction=direction,
            heading=heading,
            curvature=gaussian_filter1d(np.gradient(heading, axis=1), _SMOOTHING_M),
            line_m=gaussian_filter1d(line_m, _SMOOTHING_M),
            planned_curvature=planned_curvature.astype(np.float32),
        )

    def place(self, road: Ints, along_m: Floats) -> Place:
        metres = self.heading.shape[1]
        along_m = along_m.clip(0, metres - 2)
        whole_m = np.floor(along_m)
        return Place(road * metres + whole_m.astype(np.int64), along_m - whole_m)

    def point(self, place: Place, across_m: Floats) -> Points:
        """The point that is `across_m` to the left of the road's middle."""
        shift = self.direction.take(place.entry) * (place.past_m + 1j * across_m)
        return self.position.take(place.entry) + shift
