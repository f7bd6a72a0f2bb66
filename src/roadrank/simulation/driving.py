"""A stand-in for the simulator: a speed plan, lagging pedals and pursuit steering, on a two-axle car whose tyres slip.

Thousands of runs advance together, one column each. Nothing here is random.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from roadrank.arrays import Bools, Floats, Ints
from roadrank.roads.geometry import ROAD_WIDTH_M, Roads, trace
from roadrank.simulation.drivers import PARAMETERS, values

CELL_M = 2.0  # a run is recorded once in each; wider than the fastest car's travel in one tick
_TICK_S = 0.05
_LANE_M = -ROAD_WIDTH_M / 4  # the middle of the right-hand lane, from the middle of the road
_START_M, _FINISH_M = 2.6, 5.0  # the car starts this far in, and is done this far from the end
_LOST_M = 6.0  # a run goes on past the lane's edge as far as this, which shows by how much it fails
_AXLE_M = 1.4
_RUNS_AT_ONCE = 4096


@dataclass(frozen=True)
class Runs:
    """[runs, cells] along the road, NaN where the car never came."""

    offset_m: Floats  # from the middle of the lane, positive to the left
    speed_m_s: Floats
    time_s: Floats
    beyond_m: Floats  # how far the car is past the oracle's limit; it has failed where this is positive

    @property
    def failed(self) -> Bools:
        return np.asarray((self.beyond_m > 0).any(1))

    @property
    def duration_s(self) -> Floats:
        """Until the car fails or finishes."""
        at_failure_s = self.time_s[np.arange(len(self.time_s)), (self.beyond_m > 0).argmax(1)]
        return np.where(self.failed, at_failure_s, np.fmax.reduce(self.time_s, 1))


def drive(roads: Roads, drivers: Floats, road_of_run: Ints | None = None) -> Runs:
    """Runs usable roads, each once unless `road_of_run` says otherwise, with one driver for all or one for each run."""
    road_of_run = np.arange(len(roads)) if road_of_run is None else road_of_run
    parameters = np.broadcast_to(values(drivers), (len(PARAMETERS), len(road_of_run)))
    length_m = trace(roads).length_m
    record = np.full((3, len(road_of_run), int(length_m.max() / CELL_M) + 4), np.nan, np.float32)
    by_length = length_m[road_of_run].argsort(kind="stable")
    for runs in np.array_split(by_length, len(by_length) // _RUNS_AT_ONCE + 1):
        distinct, road = np.unique(road_of_run[runs], return_inverse=True)
        _drive(_Course.of(roads.take(distinct)), road, parameters[:, runs], record, runs)
    limits = _named(parameters[:, :, None])
    offset_m, speed_m_s, time_s = record
    return Runs(
        offset_m, speed_m_s, time_s, np.maximum(offset_m - limits.left_limit_m, -offset_m - limits.right_limit_m)
    )


@dataclass(frozen=True)
class _Course:
    """[roads, metres], running straight on past the end so that the driver has something to look at."""

    length_m: Floats
    position: Any  # complex
    direction: Any  # complex, of length 1
    heading: Floats
    curvature: Floats
    smooth_curvature: Floats

    @classmethod
    def of(cls, roads: Roads) -> "_Course":
        traced = trace(roads)
        along_m = np.clip(np.arange(traced.length_m.max() // 1 + 50), 1, traced.length_m[:, None] - 1)
        along_m += traced.start_m[:, None]
        chords = np.subtract(traced.at(along_m + 1), traced.at(along_m - 1))
        heading = np.unwrap(np.angle(chords)).astype(np.float32)
        direction, curvature = np.exp(1j * heading), np.gradient(heading, axis=1)
        position = direction.cumsum(1) - direction / 2
        smoothed = (gaussian_filter1d(curvature, width_m) for width_m in (1.5, 6))
        return cls(traced.length_m.astype(np.float32), position, direction, heading, *smoothed)


def _named(parameters: Floats) -> SimpleNamespace:
    return SimpleNamespace(**dict(zip(PARAMETERS, parameters, strict=True)))


def _plan(course: _Course, road: Ints, p: SimpleNamespace) -> Floats:
    """[runs, metres]: the speed wanted, from the finish backwards so as to brake in time."""
    sharp, smooth = (
        np.ascontiguousarray(table.T).take(road, 1) for table in (course.curvature, course.smooth_curvature)
    )
    bend = sharp + p.smoothing_of_bends * (smooth - sharp)
    bend = (
        np.abs(bend / np.maximum(1 + p.lane_offset_in_plan_m * bend, 0.3)) + p.least_curvature
    ) / p.planned_grip_m_s2
    left_m = np.maximum(course.length_m[road] - np.arange(len(bend), dtype=np.float32)[:, None], 0)
    squared = np.minimum(p.finish_speed_m_s**2 + 2 * p.planned_braking_m_s2 * left_m, p.top_speed_m_s**2)
    squared = np.minimum(squared, 1 / bend)
    for metre in range(len(bend) - 2, -1, -1):
        spare = np.maximum(1 - p.braking_given_up_in_bends * (squared[metre + 1] * bend[metre]) ** 2, 0)
        np.minimum(squared[metre], squared[metre + 1] + 2 * p.planned_braking_m_s2 * np.sqrt(spare), out=squared[metre])
    return np.ascontiguousarray(np.sqrt(squared).T)


def _drive(course: _Course, road: Ints, parameters: Floats, record: Floats, runs: Ints) -> None:
    metres = course.heading.shape[1]
    plan = _plan(course, road, _named(parameters))
    rows = np.stack([road * metres, np.arange(len(road)) * metres, runs * record.shape[2]])
    state = np.zeros((9, len(road)), np.float32)
    state[:4] = np.broadcast_arrays(course.length_m[road] - _FINISH_M, _START_M, _LANE_M, course.heading[road, 3])
    tick = 0
    while state.shape[1]:
        p, (road_row, plan_row, record_row) = _named(parameters), rows
        finish_m, along_m, across_m, yaw, speed, slide, yaw_rate, thrust, alarm = state  # views, updated in place
        going = np.ones(len(speed), bool)
        for _ in range(12):
            tick += 1
            here, past_m = _place(along_m, road_row, metres)
            curvature = course.curvature.take(here)
            askew = yaw - course.heading.take(here) - curvature * past_m
            car = course.position.take(here) + course.direction.take(here) * (past_m + 1j * across_m)

            ahead, past_m = _place(along_m + p.look_ahead_m + p.look_ahead_s * speed, road_row, metres)
            line_m = _LANE_M + p.line_m + p.corner_cut_m2 * course.smooth_curvature.take(ahead)
            sight = course.position.take(ahead) + course.direction.take(ahead) * (past_m + 1j * line_m) - car
            bearing = (sight.imag * np.cos(yaw) - sight.real * np.sin(yaw)) / (np.abs(sight) + 0.01)
            steering = bearing * (p.steering_gain + p.steering_gain_per_m_s * speed) - p.yaw_damping_s * yaw_rate
            steering = steering.clip(-0.8, 0.8)

            # Having to steer hard at speed alarms the driver, who then holds back for a while.
            effort = (bearing * speed) ** 2
            np.maximum(alarm * (1 - _TICK_S / p.alarm_memory_s), effort - p.alarm_from, out=alarm)
            planned, past_m = _place(along_m + p.foresight_m + p.foresight_s * speed, plan_row, metres)
            wanted = plan.take(planned)
            wanted += past_m * (plan.take(planned + 1) - wanted) + p.overspeed_m_s - p.alarm_slowing * alarm
            lacking = np.maximum(wanted, 3) - speed
            pace = np.maximum(speed, 7)  # below this, slip angles would make the steps unstable
            throttle = (lacking * p.throttle_gain).clip(0, 1) / (1 + p.alarm_throttle_cut * alarm)
            brake = (-lacking * p.brake_gain).clip(0, 1) / (1 + p.brake_release_when_steering * effort)
            pedals = throttle * np.minimum(p.thrust_m_s2, p.power_w_kg / pace) - brake * p.braking_m_s2
            thrust += (pedals - thrust) * (_TICK_S / p.pedal_lag_s)

            braking, driving = np.minimum(thrust, 0), np.maximum(thrust, 0)
            front = _side_force(
                p.front_stiffness * (steering * speed - slide - _AXLE_M * yaw_rate) / pace,
                p.front_grip_m_s2 * (1 - p.load_transfer * thrust),
                p.front_grip_spent_braking * braking,
            )
            rear = _side_force(
                p.rear_stiffness * (_AXLE_M * yaw_rate - slide) / pace,
                p.rear_grip_m_s2 * (1 + p.load_transfer * thrust),
                p.rear_grip_spent_braking * braking + p.rear_grip_spent_driving * driving,
            )
            (yaw_rate + _TICK_S * (front - rear) / p.yaw_inertia_m).clip(-3, 3, out=yaw_rate)
            (slide + _TICK_S * (front + rear - speed * yaw_rate)).clip(-15, 15, out=slide)
            drag = 0.02 * speed + p.scrub * (front * steering - slide * yaw_rate)
            (speed + _TICK_S * (thrust - drag)).clip(0, 36, out=speed)
            yaw += _TICK_S * yaw_rate
            askew += _TICK_S * yaw_rate
            sine, cosine = np.sin(askew), np.cos(askew)
            across_m += _TICK_S * (speed * sine + slide * cosine)
            forward = (speed * cosine - slide * sine) / (1 - (curvature * across_m).clip(-0.7, 0.7))
            along_m += _TICK_S * forward.clip(1, CELL_M / _TICK_S - 1) * going  # even a spinning car gets to the end

            cells = (record_row + (along_m / CELL_M).astype(np.int64))[going]
            for table, value in zip(record, ((across_m - _LANE_M)[going], speed[going], tick * _TICK_S), strict=True):
                table.put(cells, value)
            going &= (along_m < finish_m) & (np.abs(across_m - _LANE_M) < _LOST_M)
        state, parameters, rows = (table.compress(going, 1) for table in (state, parameters, rows))


def _place(along_m: Floats, row: Ints, metres: int) -> tuple[Ints, Floats]:
    """The index of the last whole metre in a flattened table, and the distance past it."""
    along_m = along_m.clip(0, metres - 2)
    whole_m = np.floor(along_m)
    return row + whole_m.astype(np.int64), along_m - whole_m


def _side_force(slip: Floats, grip: Floats, spent: Floats) -> Floats:
    """One axle's share of the sideways acceleration, from the grip that braking or driving leaves."""
    spare = np.sqrt(np.maximum(grip**2 - spent**2, 4))
    return spare / 2 * np.tanh(9 * slip / spare)
