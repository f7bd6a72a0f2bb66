"""One drive in highway-env: its `ControlledVehicle` steers, and its `BicycleVehicle` has tyres."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from highway_env.road.lane import PolyLaneFixedWidth
from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.controller import ControlledVehicle
from highway_env.vehicle.dynamics import BicycleVehicle

from roadrank.arrays import Floats, Points
from roadrank.errors import require
from roadrank.results import trajectories
from roadrank.results.result import FAILED, PASSED, Result
from roadrank.roads import spline
from roadrank.roads.geometry import UNUSABLE, Roads, lengths_m

_LANE_WIDTH_M = 4.0  # highway-env's default, and that of the CPS competition
_LANE = ("start", "end", 0)
_STEP_S = 1 / 15  # highway-env's default
_KMH_PER_M_S = 3.6
_POINT_SPACING_M = 1.0  # as highway-env samples a lane
# Set by judgement: a car that stays in its lane needs little more than the lane's length.
_LONGEST_DRIVE_IN_LENGTHS = 2


@dataclass(frozen=True)
class Car:
    """What a release may change."""

    speed_kmh: float = 58.0
    tyre_stiffness: float = 15.0  # highway-env's default, in N a radian for its car of 1 kg
    steering_delay_s: float = 0.0

    def __post_init__(self) -> None:
        require(20 <= self.speed_kmh <= 140, "the speed must be from 20 to 140 km/h")
        require(1 <= self.tyre_stiffness <= 30, "the tyre stiffness must be from 1 to 30")
        require(0 <= self.steering_delay_s <= 2, "the steering delay must be from 0 to 2 s")


class CarState(NamedTuple):
    time_s: float
    x_m: float
    y_m: float
    speed_kmh: float
    oob_distance_m: float  # from the car's middle to the lane's edge; negative outside the lane


@dataclass(frozen=True)
class Drive:
    states: list[CarState]
    distance_m: float  # along the lane

    @property
    def min_oob_distance_m(self) -> float:
        return min(state.oob_distance_m for state in self.states)

    @property
    def failed(self) -> bool:
        return self.min_oob_distance_m < 0

    @property
    def duration_s(self) -> float:
        """In simulated time."""
        return self.states[-1].time_s


def drive(road: Points, car: Car) -> Drive:
    """Drives until the road ends or the car leaves its lane. A point is x + iy, in metres."""
    lane = _WindingLane(_lane_points(road))
    network = RoadNetwork()
    network.add_lane(_LANE[0], _LANE[1], lane)
    speed_m_s = car.speed_kmh / _KMH_PER_M_S
    start = (lane.position(0, 0), lane.heading_at(0), speed_m_s)
    driver = ControlledVehicle(Road(network), *start)
    vehicle = BicycleVehicle(None, *start)
    vehicle.FRICTION_FRONT = car.tyre_stiffness
    vehicle.FRICTION_REAR = car.tyre_stiffness

    states: list[CarState] = []
    times_s: list[float] = []
    steering: list[float] = []
    for step in range(math.ceil(_LONGEST_DRIVE_IN_LENGTHS * lane.length / speed_m_s / _STEP_S) + 1):
        time_s = step * _STEP_S
        distance_m, offset_m = lane.local_coordinates(vehicle.position)
        oob_distance_m = float(_LANE_WIDTH_M / 2 - abs(offset_m))
        x_m, y_m = vehicle.position.tolist()
        states.append(CarState(time_s, x_m, y_m, car.speed_kmh, oob_distance_m))
        if oob_distance_m < 0 or distance_m >= lane.length:
            return Drive(states, float(distance_m))

        driver.position = vehicle.position
        driver.heading = vehicle.heading
        times_s.append(time_s)
        steering.append(driver.steering_control(_LANE))
        delayed = np.interp(time_s - car.steering_delay_s, times_s, steering, left=0)
        vehicle.act({"steering": delayed, "acceleration": 0})
        vehicle.step(_STEP_S)
    raise ValueError("the car neither left its lane nor reached the end")


def result_of(test_id: str, road: Points, car: Car) -> Result:
    """A drive as a result, with its margin and trajectory. It states no set-up or software."""
    run = drive(road, car)
    positions = np.array([complex(state.x_m, state.y_m) for state in run.states])
    speed_m_s = np.array([state.speed_kmh for state in run.states]) / _KMH_PER_M_S
    return Result(
        test_id,
        road,
        outcome=FAILED if run.failed else PASSED,
        duration_s=run.duration_s,
        min_oob_distance_m=run.min_oob_distance_m,
        trajectory=trajectories.packed(road, positions, speed_m_s),
    )


def _lane_points(road: Points) -> list[tuple[float, float]]:
    """The middle of the right lane. A test's points are the middle of a road with two lanes."""
    (length_m,) = lengths_m(Roads.of([road]))
    require(math.isfinite(length_m), UNUSABLE)
    centre_line = spline.through(road, math.ceil(length_m / _POINT_SPACING_M) + 1)
    to_the_right = -1j * np.exp(1j * np.angle(np.gradient(centre_line)))
    lane = centre_line + to_the_right * _LANE_WIDTH_M / 2
    return list(zip(lane.real.tolist(), lane.imag.tolist(), strict=True))


class _WindingLane(PolyLaneFixedWidth):  # type: ignore[misc]
    """Finds the car by searching forward from its last place.

    highway-env searches from the lane's end, which finds the wrong place on a winding road.
    """

    def __init__(self, points: list[tuple[float, float]]) -> None:
        super().__init__(points, _LANE_WIDTH_M)
        self._place = 0

    def local_coordinates(self, position: Floats) -> tuple[float, float]:
        poses = self.curve.poses
        while self._place + 1 < len(poses):
            if poses[self._place + 1].project_onto_normal(position) < 0:
                break
            self._place += 1
        pose = poses[self._place]
        distance_m = self.curve.s_samples[self._place] + pose.project_onto_normal(position)
        return distance_m, pose.project_onto_orthonormal(position)
