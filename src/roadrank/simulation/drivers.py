"""The stand-in driver's parameters.

The reference values are rounded from a fit to the trajectories in SDC-Scissor's sample, which holds no SensoDat road.
"""

from typing import NamedTuple

import numpy as np

from roadrank.arrays import Floats


class Parameter(NamedTuple):
    reference: float
    spread: float  # one deviation among plausible drivers
    lowest: float = -np.inf


PARAMETERS = {
    # The line it aims for, from the middle of its lane, positive to the left.
    "line_m": Parameter(-0.8, 0.4),
    "corner_cut_m2": Parameter(3, 8),
    # The speed it plans.
    "top_speed_m_s": Parameter(33, 2, 5),
    "planned_grip_m_s2": Parameter(19, 4, 2),
    "planned_braking_m_s2": Parameter(7, 2, 1),
    "braking_given_up_in_bends": Parameter(0.3, 0.3, 0),
    "smoothing_of_bends": Parameter(0.3, 0.4),
    "least_curvature": Parameter(0.003, 0.003, 0.0001),
    "lane_offset_in_plan_m": Parameter(2.5, 2),
    "finish_speed_m_s": Parameter(10, 4, 3),
    "foresight_s": Parameter(0.2, 0.2),
    "foresight_m": Parameter(-3, 3),
    # Its pedals.
    "throttle_gain": Parameter(0.7, 0.35, 0.05),
    "brake_gain": Parameter(0.3, 0.15, 0.05),
    "overspeed_m_s": Parameter(-0.7, 1.5),
    "pedal_lag_s": Parameter(0.1, 0.15, 0.05),
    "alarm_slowing": Parameter(0.3, 0.15, 0),
    "alarm_from": Parameter(7, 5, 0),
    "alarm_memory_s": Parameter(3, 1.5, 0.1),
    "alarm_throttle_cut": Parameter(0.13, 0.1, 0),
    "brake_release_when_steering": Parameter(0.01, 0.08, 0),
    # Its steering.
    "look_ahead_s": Parameter(0.5, 0.12, 0.1),
    "look_ahead_m": Parameter(7, 2.5, 1),
    "steering_gain": Parameter(1.2, 0.3, 0.2),
    "steering_gain_per_m_s": Parameter(0.02, 0.02, -0.02),
    "yaw_damping_s": Parameter(0.1, 0.04, 0),
    # The car.
    "thrust_m_s2": Parameter(6, 1, 1),
    "power_w_kg": Parameter(65, 15, 15),
    "braking_m_s2": Parameter(9, 1.5, 2),
    "front_stiffness": Parameter(7.5, 2, 2),
    "rear_stiffness": Parameter(10, 2.5, 3),
    "front_grip_m_s2": Parameter(8.5, 1.2, 3),
    "rear_grip_m_s2": Parameter(12, 1.5, 4),
    "load_transfer": Parameter(0.027, 0.015, 0),
    "front_grip_spent_braking": Parameter(1.4, 0.4, 0),
    "rear_grip_spent_braking": Parameter(1.3, 0.4, 0),
    "rear_grip_spent_driving": Parameter(1.1, 0.6, 0),
    "yaw_inertia_m": Parameter(0.8, 0.25, 0.5),
    "scrub": Parameter(1.7, 0.6, 0),
    # The oracle.
    "left_limit_m": Parameter(2.5, 0.6, 0.3),
    "right_limit_m": Parameter(2.5, 0.6, 0.3),
}

# A driver is one row of deviations from the reference, so the reference itself is all zeros.
REFERENCE = np.zeros(len(PARAMETERS))


def values(drivers: Floats) -> Floats:
    """[parameters, drivers], in their own units."""
    reference, spread, lowest = np.array(list(PARAMETERS.values())).T
    return np.ascontiguousarray(np.maximum(reference + spread * np.atleast_2d(drivers), lowest).T, np.float32)


def having(**parameters: float) -> Floats:
    """The reference driver, but for these values."""
    return np.array([(parameters.get(name, p.reference) - p.reference) / p.spread for name, p in PARAMETERS.items()])
