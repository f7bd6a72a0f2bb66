"""A stand-in for the simulator: BeamNG.AI's planned line and speed, followed by a two-axle car whose tyres slip.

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
from roadrank.simulation.route import planned_line

CELL_M = 2.0  # a run is recorded once in each; wider than the fastest car's travel in one tick
_TICK_S = 0.05
_START_M, _FINISH_M = 2.6, 5.0  # the car starts this far in, and is done this far from the end
_LOST_M = 6.0  # a run goes on past the lane's edge as far as this, which shows by how much it fails
_AXLE_M = 1.4
RUNS_AT_ONCE = 4096


@dataclass(frozen=True)
class Runs:
    """[runs, cells] along the road, NaN where the car never came."""

    offset_m: Floats  # from the middle of the lane, positive to the left
    speed_m_s: Floats
    time_s: Floats
    beyond_m: (
        Floats  # how far the car is past the oracle's limit; it has failed where this is positive
    )

    @property
    def failed(self) -> Bools:
        return np.asarray((self.beyond_m > 0).any(1))

    @property
    def duration_s(self) -> Floats:
        """Until the car fails or finishes."""
        at_failure_s = self.time_s[np.arange(len(self.time_s)), (self.beyond_m > 0).argmax(1)]
        return np.where(self.failed, at_failure_s, np.fmax.reduce(self.time_s, 1))


@dataclass(frozen=True)
class Course:
    """[roads, metres], running straight on past the end so that the driver has something to look at."""

    lane_m: float  # the middle of the right-hand lane, from the middle of the road
    length_m: Floats
    position: Any  # complex
    direction: Any  # complex, of length 1
    heading: Floats
    curvature: Floats
    line_m: Floats  # the planned line, from the middle of the lane
    planned_curvature: Floats

    @classmethod
    def of(cls, roads: Roads, width_m: float = ROAD_WIDTH_M, risk_factor: float = 1.5) -> "Course":
        traced = trace(roads)
        along_m = np.clip(
            np.arange(traced.length_m.max() // 1 + 50), 1, traced.length_m[:, None] - 1
        )
        along_m += traced.start_m[:, None]
        chords = np.subtract(traced.at(along_m + 1), traced.at(along_m - 1))
        heading = np.unwrap(np.angle(chords)).astype(np.float32)
        direction = np.exp(1j * heading)
        line, planned_curvature = planned_line(traced, along_m, width_m, min(risk_factor, 1))
        line_m = (((line - traced.at(along_m)) * direction.conj()).imag + width_m / 4).astype(
            np.float32
        )
        smoothed = (
            gaussian_filter1d(table, 1.5) for table in (np.gradient(heading, axis=1), line_m)
        )
        geometry = (
            traced.length_m.astype(np.float32),
            direction.cumsum(1) - direction / 2,
            direction,
            heading,
        )
        return cls(
            -width_m / 4,
            *geometry,
            next(smoothed),
            next(smoothed),
            planned_curvature.astype(np.float32),
        )

    def drive(self, drivers: Floats) -> Runs:
        """Runs each road once, with one driver for all or one for each."""
        parameters = np.broadcast_to(values(drivers), (len(PARAMETERS), len(self.length_m)))
        offset_m, speed_m_s, time_s = _drive(self, parameters)
        limits = _named(parameters[:, :, None])
        beyond_m = np.maximum(offset_m - limits.left_limit_m, -offset_m - limits.right_limit_m)
        return Runs(offset_m, speed_m_s, time_s, beyond_m)


def drive(roads: Roads, drivers: Floats) -> Runs:
    """For usable roads. Memory grows with their number times the longest, so give `RUNS_AT_ONCE` or so."""
    return Course.of(roads).drive(drivers)


def _named(parameters: Floats) -> SimpleNamespace:
    return SimpleNamespace(**dict(zip(PARAMETERS, parameters, strict=True)))


def _plan(course: Course, p: SimpleNamespace) -> Floats:
    """[runs, metres]: the speed wanted, from the finish backwards so as to brake in time."""
    bend = (np.ascontiguousarray(course.planned_curvature.T) + 1e-4) / p.planned_grip_m_s2
    finished = np.arange(len(bend))[:, None] >= course.length_m
    squared = np.minimum(np.where(finished, p.finish_speed_m_s**2, p.top_speed_m_s**2), 1 / bend)
    for metre in range(len(bend) - 2, -1, -1):
        spare = np.maximum(
            1 - p.braking_given_up_in_bends * (squared[metre + 1] * bend[metre]) ** 2, 0
        )
        np.minimum(
            squared[metre],
            squared[metre + 1] + 2 * p.planned_braking_m_s2 * np.sqrt(spare),
            out=squared[metre],
        )
    return np.ascontiguousarray(np.sqrt(squared).T)


def _drive(course: Course, parameters: Floats) -> Floats:
    """[3, runs, cells]: offset, speed and time."""
    (count, metres), lane_m = course.heading.shape, course.lane_m
    plan = _plan(course, _named(parameters))
    record = np.full((3, count, int(course.length_m.max() / CELL_M) + 4), np.nan, np.float32)
    rows = np.outer([metres, record.shape[2]], np.arange(count))
    state = np.zeros((11, count), np.float32)
    state[:5] = np.broadcast_arrays(
        course.length_m - _FINISH_M, _START_M, lane_m, course.heading[:, 3], 30
    )
    tick = 0
    while state.shape[1]:
        p, (row, record_row) = _named(parameters), rows
        # Views, updated in place.
        (
            finish_m,
            along_m,
            across_m,
            yaw,
            lacking,
            speed,
            slide,
            yaw_rate,
            thrust,
            steering,
            slip,
        ) = state
        going = np.ones(len(speed), bool)
        for _ in range(12):
            tick += 1
            here, past_m = _place(along_m, row, metres)
            curvature, facing = course.curvature.take(here), np.cos(yaw) + 1j * np.sin(yaw)
            askew = yaw - course.heading.take(here) - curvature * past_m
            nose = course.position.take(here) + course.direction.take(here) * (
                past_m + 1j * across_m
            )
            nose += p.nose_m * facing

            # It steers for a point on its line. Along the road's middle, that is further on the inside of a bend.
            stretch = np.maximum(1 - lane_m * course.curvature.take(here + 6), 0.3)
            ahead_m = p.nose_m + np.maximum(p.look_ahead_m, p.look_ahead_s * speed) / stretch
            ahead, past_m = _place(along_m + ahead_m, row, metres)
            line_m = lane_m + p.line_m + p.line_gain * _between(course.line_m, ahead, past_m)
            sight = (
                course.position.take(ahead)
                + course.direction.take(ahead) * (past_m + 1j * line_m)
                - nose
            )
            bearing = (sight * facing.conj()).imag / (np.abs(sight) + 0.01)
            wanted = (
                bearing * (p.steering_gain + p.steering_gain_per_m_s * speed)
                - p.yaw_damping_s * yaw_rate
            )
            steering += (wanted.clip(-p.steering_lock, p.steering_lock) - steering) * (
                _TICK_S / p.steering_lag_s
            )

            # It brakes at once, speeds up again only slowly, and lets go of both pedals when it runs wide.
            wanted = np.maximum(
                _between(
                    plan, *_place(along_m + p.foresight_m + p.foresight_s * speed, row, metres)
                ),
                3,
            )
            short = wanted - speed
            np.minimum(
                short,
                lacking + (short - lacking) * p.throttle_recovery_per_s * _TICK_S,
                out=lacking,
            )
            line_m = lane_m + p.line_m + p.line_gain * course.line_m.take(here + 2)
            wide_m = np.maximum(
                (line_m - across_m - p.nose_m * np.sin(askew)) * np.sign(bearing), 0
            )
            alarm = np.minimum(
                p.throttle_cut_when_wide * wide_m * speed**2 * np.minimum(4 * bearing**2, 1), 1
            )
            throttle = (lacking * p.throttle_gain).clip(0, 1) * (1 - alarm)
            throttle /= 1 + p.throttle_cut_when_sliding * np.abs(slide) * speed
            brake = ((p.brakes_from_m_s - lacking) * p.brake_gain).clip(0, 1)
            brake *= np.maximum(1 - p.brake_release_when_wide * alarm**2, 0)
            brake /= 1 + p.brake_release_when_sliding * np.abs(slip)
            pace = np.maximum(speed, 7)  # below this, slip angles would make the steps unstable
            pedals = (
                throttle * np.minimum(p.thrust_m_s2, p.power_w_kg / pace) - brake * p.braking_m_s2
            )
            thrust += (pedals - thrust) * (_TICK_S / p.pedal_lag_s)

            slip[:] = steering * speed - slide - _AXLE_M * yaw_rate
            braking, driving = np.minimum(thrust, 0), np.maximum(thrust, 0)
            front = _side_force(
                p.front_stiffness * slip / pace,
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
            along_m += (
                _TICK_S * forward.clip(1, CELL_M / _TICK_S - 1) * going
            )  # even a spinning car gets to the end

            cells = (record_row + (along_m / CELL_M).astype(np.int64))[going]
            record[0].put(cells, (across_m - lane_m)[going])
            record[1].put(cells, speed[going])
            record[2].put(cells, tick * _TICK_S)
            going &= (along_m < finish_m) & (np.abs(across_m - lane_m) < _LOST_M)
        state, parameters, rows = (table.compress(going, 1) for table in (state, parameters, rows))
    return record


def _place(along_m: Floats, row: Ints, metres: int) -> tuple[Ints, Floats]:
    """The index of the last whole metre in a flattened table, and the distance past it."""
    along_m = along_m.clip(0, metres - 2)
    whole_m = np.floor(along_m)
    return row + whole_m.astype(np.int64), along_m - whole_m


def _between(table: Floats, index: Ints, past_m: Floats) -> Floats:
    first = table.take(index)
    return first + past_m * (table.take(index + 1) - first)


def _side_force(slip: Floats, grip: Floats, spent: Floats) -> Floats:
    """One axle's share of the sideways acceleration, from the grip that braking or driving leaves."""
    spare = np.sqrt(np.maximum(grip**2 - spent**2, 4))
    return spare / 2 * np.tanh(9 * slip / spare)
