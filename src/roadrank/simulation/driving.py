"""A stand-in for BeamNG.AI, which plans a line and a speed and then follows them.

Thousands of runs advance together, one array entry each. Nothing here is random. The numbers here
were set by judgement; the fitted ones are in drivers.py.
"""

from types import SimpleNamespace

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.roads.geometry import Roads
from roadrank.simulation.car import TICK_S, Cars
from roadrank.simulation.course import Course, Place
from roadrank.simulation.drivers import PARAMETERS, values
from roadrank.simulation.runs import FINISH_M, LOST_M, START_M, Runs, progress_m_s

# Enough to hide NumPy's cost for each call, in some tens of megabytes.
RUNS_AT_ONCE = 4096
# Finished runs are dropped this often, since dropping them copies every array.
_TICKS_BETWEEN_DROPS = 12
# The driver starts at full throttle, and never plans to go slower than a jog.
_STARTING_SHORTFALL_M_S = 30
_SLOWEST_PLAN_M_S = 3
# About where the car's nose is, and about halfway to the point that the driver steers for.
_NOSE_METRES = 2
_MIDWAY_METRES = 6
# The lane on the inside of a bend counts as at least this share of the length of the road's middle.
_LEAST_LANE_SHARE = 0.3


def drive(roads: Roads, drivers: Floats) -> Runs:
    """Runs each usable road once, with one driver for all or one for each.

    Memory grows with the number of roads times the longest, so give about `RUNS_AT_ONCE`.
    """
    return drive_course(Course.of(roads), drivers)


def drive_course(course: Course, drivers: Floats) -> Runs:
    """As `drive`, for a course that is prepared once and driven many times."""
    count = len(course.length_m)
    parameters = np.broadcast_to(values(drivers), (len(PARAMETERS), count))
    plan_m_s = _speed_plan(course, _by_name(parameters))
    runs = Runs.blank(course)
    cars = _at_start(course)
    road = np.arange(count)  # of each car that is still simulated
    tick = 0
    while len(road):
        driver = _by_name(parameters[:, road])
        finish_m = course.length_m[road] - FINISH_M
        going = np.ones(len(road), bool)
        for _ in range(_TICKS_BETWEEN_DROPS):
            tick += 1
            _tick(cars, driver, course, plan_m_s, road, going)
            offset_m = cars.across_m - course.lane_m
            speed_m_s = cars.speed_m_s[going]
            runs.record(road[going], cars.along_m[going], offset_m[going], speed_m_s, tick * TICK_S)
            going &= (cars.along_m < finish_m) & (np.abs(offset_m) < LOST_M)
        cars = cars.take(going)
        road = road[going]

    driver = _by_name(parameters[:, :, None])
    beyond_left_m = runs.offset_m - driver.left_limit_m
    beyond_right_m = -runs.offset_m - driver.right_limit_m
    np.maximum(beyond_left_m, beyond_right_m, out=runs.beyond_m)
    return runs


def _by_name(parameters: Floats) -> SimpleNamespace:
    rows = np.ascontiguousarray(parameters)
    return SimpleNamespace(**dict(zip(PARAMETERS, rows, strict=True)))


def _at_start(course: Course) -> Cars:
    def filled(value: float) -> Floats:
        return np.full(len(course.length_m), value, np.float32)

    return Cars(
        along_m=filled(START_M),
        across_m=filled(course.lane_m),
        yaw=course.heading[:, round(START_M)].copy(),
        yaw_rate=filled(0),
        speed_m_s=filled(0),
        slide_m_s=filled(0),
        front_slip_m_s=filled(0),
        thrust_m_s2=filled(0),
        steering=filled(0),
        shortfall_m_s=filled(_STARTING_SHORTFALL_M_S),
    )


def _speed_plan(course: Course, driver: SimpleNamespace) -> Floats:
    """[runs, metres]: the speed wanted, planned from the finish backwards to brake in time."""
    curvature = np.ascontiguousarray(course.planned_curvature.T) + 1e-4  # [metres, runs], never 0
    # Times the squared speed, this is the share of its grip that the car uses.
    grip_demand = curvature / driver.planned_grip_m_s2
    finished = np.arange(len(curvature))[:, None] >= course.length_m
    limit_squared = np.where(finished, driver.finish_speed_m_s**2, driver.top_speed_m_s**2)
    speed_squared = np.minimum(limit_squared, 1 / grip_demand)
    for metre in reversed(range(len(curvature) - 1)):
        next_squared = speed_squared[metre + 1]
        grip_used = next_squared * grip_demand[metre]
        spare_grip = np.sqrt(np.maximum(1 - driver.braking_given_up_in_bends * grip_used**2, 0))
        stoppable_squared = next_squared + 2 * driver.planned_braking_m_s2 * spare_grip
        np.minimum(speed_squared[metre], stoppable_squared, out=speed_squared[metre])
    return np.ascontiguousarray(np.sqrt(speed_squared).T)


def _tick(
    cars: Cars, driver: SimpleNamespace, course: Course, plan_m_s: Floats, road: Ints, going: Bools
) -> None:
    """Steers, works the pedals, and moves the cars."""
    here = course.place(road, cars.along_m)
    curvature = course.curvature.take(here.entry)
    heading_error = cars.yaw - course.heading.take(here.entry) - curvature * here.past_m

    bearing = _bearing(cars, driver, course, road, here)
    _steer(cars, driver, bearing)

    foreseen_m = cars.along_m + driver.foresight_m + driver.foresight_s * cars.speed_m_s
    planned_m_s = course.place(road, foreseen_m).interpolate(plan_m_s)
    line_m = _aimed_line_m(driver, course, course.line_m.take(here.entry + _NOSE_METRES))
    nose_to_line_m = line_m - cars.across_m - driver.nose_m * np.sin(heading_error)
    wide_m = np.maximum(nose_to_line_m * np.sign(bearing), 0)
    throttle, brake = _pedals(cars, driver, planned_m_s, wide_m, bearing)
    cars.advance(throttle, brake, driver)

    heading_error += TICK_S * cars.yaw_rate
    sine = np.sin(heading_error)
    cosine = np.cos(heading_error)
    cars.across_m += TICK_S * (cars.speed_m_s * sine + cars.slide_m_s * cosine)
    forward_m_s = cars.speed_m_s * cosine - cars.slide_m_s * sine
    cars.along_m += TICK_S * progress_m_s(forward_m_s, cars.across_m, curvature) * going


def _aimed_line_m(driver: SimpleNamespace, course: Course, planned_line_m: Floats) -> Floats:
    """The line that the driver aims for, from the middle of the road."""
    return course.lane_m + driver.line_m + driver.line_gain * planned_line_m


def _bearing(
    cars: Cars, driver: SimpleNamespace, course: Course, road: Ints, here: Place
) -> Floats:
    """The sine of the angle from the car's nose to the point ahead that the driver steers for."""
    facing = np.cos(cars.yaw) + 1j * np.sin(cars.yaw)
    nose = course.point(here, cars.across_m) + driver.nose_m * facing
    # On the inside of a bend, a metre of the lane spans more than a metre of the road's middle.
    lane_share = 1 - course.lane_m * course.curvature.take(here.entry + _MIDWAY_METRES)
    look_ahead_m = np.maximum(driver.look_ahead_m, driver.look_ahead_s * cars.speed_m_s)
    ahead_m = driver.nose_m + look_ahead_m / np.maximum(lane_share, _LEAST_LANE_SHARE)
    ahead = course.place(road, cars.along_m + ahead_m)
    line_m = _aimed_line_m(driver, course, ahead.interpolate(course.line_m))
    sight = course.point(ahead, line_m) - nose
    return (sight * facing.conj()).imag / (np.abs(sight) + 0.01)


def _steer(cars: Cars, driver: SimpleNamespace, bearing: Floats) -> None:
    gain = driver.steering_gain + driver.steering_gain_per_m_s * cars.speed_m_s
    wanted = bearing * gain - driver.yaw_damping_s * cars.yaw_rate
    wanted = wanted.clip(-driver.steering_lock, driver.steering_lock)
    cars.steering += (wanted - cars.steering) * (TICK_S / driver.steering_lag_s)


def _pedals(
    cars: Cars, driver: SimpleNamespace, planned_m_s: Floats, wide_m: Floats, bearing: Floats
) -> tuple[Floats, Floats]:
    """The throttle and the brake, from 0 to 1.

    The driver brakes at once, speeds up again only slowly, and eases both pedals when running wide.
    """
    shortfall_m_s = np.maximum(planned_m_s, _SLOWEST_PLAN_M_S) - cars.speed_m_s
    recovered = (shortfall_m_s - cars.shortfall_m_s) * driver.throttle_recovery_per_s * TICK_S
    cars.shortfall_m_s = np.minimum(shortfall_m_s, cars.shortfall_m_s + recovered)

    turning = np.minimum(4 * bearing**2, 1)  # 1 from a bearing of 30 degrees
    easing = np.minimum(driver.throttle_cut_when_wide * wide_m * cars.speed_m_s**2 * turning, 1)
    throttle = (cars.shortfall_m_s * driver.throttle_gain).clip(0, 1) * (1 - easing)
    throttle /= 1 + driver.throttle_cut_when_sliding * np.abs(cars.slide_m_s) * cars.speed_m_s
    brake = ((driver.brakes_from_m_s - cars.shortfall_m_s) * driver.brake_gain).clip(0, 1)
    brake *= np.maximum(1 - driver.brake_release_when_wide * easing**2, 0)
    brake /= 1 + driver.brake_release_when_sliding * np.abs(cars.front_slip_m_s)
    return throttle, brake
