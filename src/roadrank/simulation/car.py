"""A two-axle car whose tyres slip. Thousands advance together, one array entry each.

The numbers here were set by judgement, to keep the steps stable. The fitted ones are in drivers.py.
"""

from dataclasses import dataclass, fields
from types import SimpleNamespace

import numpy as np

from roadrank.arrays import Bools, Floats

TICK_S = 0.05
_AXLE_M = 1.4  # from the middle of the car to each axle
_DRAG_PER_S = 0.02
# Below this speed, slip angles would make the steps unstable, so they are taken as at this speed.
_SLOWEST_FOR_SLIP_M_S = 7
# Limits that only a car that has lost control reaches.
_MAX_YAW_RATE_PER_S = 3
_MAX_SLIDE_M_S = 15
_MAX_SPEED_M_S = 36
_LEAST_SIDE_GRIP_M_S2 = 2
# The unit of the fitted tyre stiffness, in m/s^2 for each radian of slip.
_STIFFNESS_UNIT = 9


@dataclass
class Cars:
    """The state of each car and of its controls. Sideways values are positive to the left."""

    along_m: Floats
    across_m: Floats  # from the middle of the road
    yaw: Floats
    yaw_rate: Floats
    speed_m_s: Floats
    slide_m_s: Floats  # sideways speed
    front_slip_m_s: Floats  # how fast the front tyres slip sideways
    thrust_m_s2: Floats  # negative when braking
    steering: Floats  # the angle of the front wheels
    shortfall_m_s: Floats  # how much more speed the driver is asking for

    def take(self, kept: Bools) -> "Cars":
        return Cars(*(getattr(self, field.name)[kept] for field in fields(self)))

    def advance(self, throttle: Floats, brake: Floats, driver: SimpleNamespace) -> None:
        """Updates the thrust, speeds and yaw for one tick. The pedals go from 0 to 1."""
        floored_speed = np.maximum(self.speed_m_s, _SLOWEST_FOR_SLIP_M_S)
        full_thrust = np.minimum(driver.thrust_m_s2, driver.power_w_kg / floored_speed)
        wanted_thrust = throttle * full_thrust - brake * driver.braking_m_s2
        self.thrust_m_s2 += (wanted_thrust - self.thrust_m_s2) * (TICK_S / driver.pedal_lag_s)
        braking = np.minimum(self.thrust_m_s2, 0)
        driving = np.maximum(self.thrust_m_s2, 0)
        load_on_rear = driver.load_transfer * self.thrust_m_s2

        axle_swing_m_s = _AXLE_M * self.yaw_rate
        self.front_slip_m_s = self.steering * self.speed_m_s - self.slide_m_s - axle_swing_m_s
        front = _side_force(
            slip=driver.front_stiffness * self.front_slip_m_s / floored_speed,
            grip=driver.front_grip_m_s2 * (1 - load_on_rear),
            spent=driver.front_grip_spent_braking * braking,
        )
        rear_spent_braking = driver.rear_grip_spent_braking * braking
        rear = _side_force(
            slip=driver.rear_stiffness * (axle_swing_m_s - self.slide_m_s) / floored_speed,
            grip=driver.rear_grip_m_s2 * (1 + load_on_rear),
            spent=rear_spent_braking + driver.rear_grip_spent_driving * driving,
        )

        yaw_rate = self.yaw_rate + TICK_S * (front - rear) / driver.yaw_inertia_m
        self.yaw_rate = yaw_rate.clip(-_MAX_YAW_RATE_PER_S, _MAX_YAW_RATE_PER_S)
        slide_m_s = self.slide_m_s + TICK_S * (front + rear - self.speed_m_s * self.yaw_rate)
        self.slide_m_s = slide_m_s.clip(-_MAX_SLIDE_M_S, _MAX_SLIDE_M_S)
        scrub = driver.scrub * (front * self.steering - self.slide_m_s * self.yaw_rate)
        drag = _DRAG_PER_S * self.speed_m_s + scrub
        speed_m_s = self.speed_m_s + TICK_S * (self.thrust_m_s2 - drag)
        self.speed_m_s = speed_m_s.clip(0, _MAX_SPEED_M_S)
        self.yaw += TICK_S * self.yaw_rate


def _side_force(slip: Floats, grip: Floats, spent: Floats) -> Floats:
    """One axle's share of the sideways acceleration, from the grip that the pedals leave."""
    spare_grip = np.sqrt(np.maximum(grip**2 - spent**2, _LEAST_SIDE_GRIP_M_S2**2))
    return spare_grip / 2 * np.tanh(_STIFFNESS_UNIT * slip / spare_grip)
