"""A second kind of stand-in: constant speed, and a simple steering controller with a delay.

It plans neither a line nor a speed, like many lane keepers. So it fails on other roads than the
stand-in for BeamNG.AI does. The car is a point with limited grip. Nothing here is random.
"""

from typing import NamedTuple

import numpy as np

from roadrank.arrays import Floats
from roadrank.simulation.car import TICK_S
from roadrank.simulation.course import Course
from roadrank.simulation.runs import FINISH_M, LOST_M, START_M, Runs, progress_m_s

# By judgement: a brisk start from rest.
_ACCELERATION_M_S2 = 4
# Below this speed, the car turns as it would at this speed, which keeps the steps stable.
_SLOWEST_FOR_TURNING_M_S = 3
# The lane on the inside of a bend counts as at least this share of the length of the road's middle.
_LEAST_LANE_SHARE = 0.3


class Cruiser(NamedTuple):
    """Each parameter is one number for all roads, or an array with one for each."""

    speed_m_s: float | Floats
    feed_forward: float | Floats  # the share of a bend's curvature that it steers for unprompted
    preview_s: float | Floats  # how far ahead it reads that curvature
    frequency_per_s: float | Floats  # the natural frequency of its return to the lane's middle
    damping: float | Floats  # the damping ratio of that return
    delay_s: float | Floats  # from seeing to steering
    lag_s: float | Floats  # the time constant with which the car follows the steering
    grip_m_s2: float | Floats
    flying_start: bool = False  # at full speed, and not from rest
    limit_m: float = 2.0  # from the middle of the lane; half of the CPS competition's lane


def cruise(course: Course, driver: Cruiser) -> Runs:
    """Runs each road of the course once."""
    count = len(course.length_m)
    road = np.arange(count)
    runs = Runs.blank(course)
    along_m = np.full(count, START_M)
    offset_m = np.zeros(count)
    heading_error = np.zeros(count)
    speed_m_s = np.full(count, driver.speed_m_s * driver.flying_start)
    sideways_m_s2 = np.zeros(count)
    delay_ticks = np.round(np.divide(driver.delay_s, TICK_S)).astype(np.int64)
    commands = np.zeros((delay_ticks.max() + 1, count))  # a ring of the latest ticks
    going = np.ones(count, bool)
    tick = 0
    while going.any():
        speed_m_s = np.minimum(speed_m_s + _ACCELERATION_M_S2 * TICK_S, driver.speed_m_s)

        # The command is a sideways acceleration: for the bend ahead, and back to the lane's middle.
        ahead = course.place(road, along_m + speed_m_s * driver.preview_s)
        curvature_ahead = course.curvature.take(ahead.entry)
        lane_share = np.maximum(1 - curvature_ahead * course.lane_m, _LEAST_LANE_SHARE)
        for_bend = driver.feed_forward * speed_m_s**2 * curvature_ahead / lane_share
        drift_m_s = speed_m_s * np.sin(heading_error)
        against_drift = 2 * driver.damping * driver.frequency_per_s * drift_m_s
        against_offset = driver.frequency_per_s**2 * offset_m
        commands[tick % len(commands)] = for_bend - against_drift - against_offset

        delayed = commands[(tick - delay_ticks) % len(commands), road]
        within_grip = driver.grip_m_s2 * np.tanh(delayed / driver.grip_m_s2)
        sideways_m_s2 += (within_grip - sideways_m_s2) * TICK_S / driver.lag_s

        curvature = course.curvature.take(course.place(road, along_m).entry)
        forward_m_s = speed_m_s * np.cos(heading_error)
        advance_m_s = progress_m_s(forward_m_s, course.lane_m + offset_m, curvature)
        yaw_rate = sideways_m_s2 / np.maximum(speed_m_s, _SLOWEST_FOR_TURNING_M_S)
        heading_error += TICK_S * (yaw_rate - curvature * advance_m_s)
        offset_m += TICK_S * speed_m_s * np.sin(heading_error) * going
        along_m += TICK_S * advance_m_s * going

        tick += 1
        runs.record(road[going], along_m[going], offset_m[going], speed_m_s[going], tick * TICK_S)
        going &= (along_m < course.length_m - FINISH_M) & (np.abs(offset_m) < LOST_M)
    runs.beyond_m[:] = np.abs(runs.offset_m) - driver.limit_m
    return runs
