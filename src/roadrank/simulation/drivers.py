"""The parameters of the stand-in that imitates BeamNG.AI.

The reference values are rounded from a fit to the trajectories in SDC-Scissor's sample, and those
of CAUTIOUS from a fit to Frenetic's logs. Neither holds a SensoDat road. The spreads were set by
judgement, and the lower bounds keep the simulation stable.
"""

from typing import NamedTuple

import numpy as np

from roadrank.arrays import Floats


class Parameter(NamedTuple):
    reference: float
    spread: float  # one deviation among plausible drivers
    lowest: float = -np.inf


PARAMETERS = {
    # The line it aims for: this far left of its lane's middle, plus this share of the planned line.
    "line_m": Parameter(-0.4, 0.2),
    "line_gain": Parameter(0.94, 0.2, 0),
    # The speed it plans.
    "top_speed_m_s": Parameter(32.6, 1, 5),
    "planned_grip_m_s2": Parameter(10.1, 1.2, 2),
    "planned_braking_m_s2": Parameter(8.1, 1.5, 1),
    "braking_given_up_in_bends": Parameter(1.02, 0.3, 0),
    "finish_speed_m_s": Parameter(1.2, 3, 0),
    "foresight_s": Parameter(0.05, 0.1),
    "foresight_m": Parameter(2.8, 2),
    # Its pedals.
    "throttle_gain": Parameter(0.58, 0.4, 0.05),
    "throttle_recovery_per_s": Parameter(0.16, 0.3, 0.02),
    "brake_gain": Parameter(0.085, 0.2, 0.05),
    "brakes_from_m_s": Parameter(0.65, 0.7),
    "pedal_lag_s": Parameter(0.15, 0.08, 0.05),
    "throttle_cut_when_wide": Parameter(0.01, 0.006, 0),
    "throttle_cut_when_sliding": Parameter(0.018, 0.05, 0),
    "brake_release_when_wide": Parameter(0.44, 0.7, 0),
    "brake_release_when_sliding": Parameter(0.13, 0.1, 0),
    # Its steering.
    "look_ahead_s": Parameter(0.58, 0.08, 0.1),
    "look_ahead_m": Parameter(4.1, 1, 1),
    "nose_m": Parameter(2.0, 0.6, 0),
    "steering_gain": Parameter(0.57, 0.15, 0.1),
    "steering_gain_per_m_s": Parameter(0.007, 0.012, -0.03),
    "steering_lag_s": Parameter(0.11, 0.07, 0.05),
    "steering_lock": Parameter(0.59, 0.15, 0.1),
    "yaw_damping_s": Parameter(-0.012, 0.03, -0.1),
    # The car.
    "thrust_m_s2": Parameter(5.8, 1, 1),
    "power_w_kg": Parameter(60, 15, 15),
    "braking_m_s2": Parameter(8.3, 1.5, 2),
    "front_stiffness": Parameter(9.8, 2, 2),
    "rear_stiffness": Parameter(10.4, 2.5, 3),
    "front_grip_m_s2": Parameter(10, 1, 3),
    "rear_grip_m_s2": Parameter(10.2, 1.5, 4),
    "load_transfer": Parameter(0.012, 0.015, 0),
    "front_grip_spent_braking": Parameter(0.95, 0.3, 0),
    "rear_grip_spent_braking": Parameter(0.84, 0.3, 0),
    "rear_grip_spent_driving": Parameter(1.1, 0.5, 0),
    "yaw_inertia_m": Parameter(1.06, 0.25, 0.5),
    "scrub": Parameter(0.93, 0.5, 0),
    # How far from the middle of its lane the car may be before the test fails.
    "left_limit_m": Parameter(2.5, 0.6, 0.3),
    "right_limit_m": Parameter(2.9, 0.6, 0.3),
}

# A driver is one row of deviations from the reference, so the reference itself is all zeros.
REFERENCE = np.zeros(len(PARAMETERS))


def values(drivers: Floats) -> Floats:
    """The drivers' parameters in their own units, as [parameters, drivers]."""
    reference, spread, lowest = np.array(list(PARAMETERS.values())).T
    by_driver = np.maximum(reference + spread * np.atleast_2d(drivers), lowest)
    return np.ascontiguousarray(by_driver.T, np.float32)


def having(base: Floats = REFERENCE, **parameters: float | Floats) -> Floats:
    """A copy of the `base` driver, or drivers, with these parameters in their own units."""
    driver = base.copy()
    for name, value in parameters.items():
        parameter = PARAMETERS[name]
        column = list(PARAMETERS).index(name)
        driver[..., column] = (value - parameter.reference) / parameter.spread
    return driver


# The typical planner at SensoDat's risk factor of 1.5, by judgement.
BOLD = having(throttle_gain=0.35, brake_gain=0.07)

# Risk factor 0.7 and 70 km/h, as in the CPS competition.
CAUTIOUS = having(
    top_speed_m_s=19.1,
    planned_grip_m_s2=7.2,
    finish_speed_m_s=0,
    foresight_s=0,
    foresight_m=1.7,
    throttle_gain=1.23,
    throttle_recovery_per_s=0.78,
    brake_gain=0.11,
    brakes_from_m_s=3.55,
    pedal_lag_s=0.05,
    throttle_cut_when_sliding=0.25,
    brake_release_when_wide=1,
    look_ahead_s=0.65,
    look_ahead_m=5.9,
    nose_m=3.2,
    steering_gain=0.42,
    steering_gain_per_m_s=0.018,
    steering_lag_s=0.085,
    steering_lock=0.55,
    yaw_damping_s=-0.02,
    thrust_m_s2=6.2,
    power_w_kg=19,
    braking_m_s2=6.8,
    front_stiffness=6.6,
    rear_stiffness=13.4,
    front_grip_m_s2=8.6,
    rear_grip_m_s2=9.4,
    load_transfer=0.024,
    front_grip_spent_braking=0.8,
    rear_grip_spent_driving=0.6,
    scrub=1.9,
    left_limit_m=2.7,
    right_limit_m=2.7,
)
