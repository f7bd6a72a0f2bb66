"""Random set-ups, and random stand-in drivers that run under them.

A set-up is a row of three numbers: risk factor, top speed in km/h, and tolerance. The ranges here
were set by judgement, and no other simulator's results had a part in them.
"""

import numpy as np

from roadrank.arrays import Floats
from roadrank.results.conditions import CPS, SENSODAT
from roadrank.simulation.course import Course
from roadrank.simulation.cruising import Cruiser, cruise
from roadrank.simulation.drivers import BOLD, CAUTIOUS, having
from roadrank.simulation.driving import drive_course

_RISK_FACTORS = (0.5, 2.0)
_SPEEDS_KMH = (30, 130)
_TOLERANCES = (0.1, 1.0)
# The tolerance is the share of the car that may be outside its lane.
_CAR_WIDTH_M = 2.0

# Both fits of drivers.py found about this share of the set top speed.
_TOP_SPEED_SHARE = 0.98
# The planned grip of those two fits. It is extrapolated to other risk factors.
_CAUTIOUS_GRIP_M_S2 = 7.2
_BOLD_GRIP_M_S2 = 10.1
# Of random planners around the typical one, as a share of each parameter's spread.
_SPREAD = 0.5


def random_set_ups(count: int, rng: np.random.Generator) -> Floats:
    """[count, 3], drawn evenly from the ranges that teams use."""
    ranges = (_RISK_FACTORS, _SPEEDS_KMH, _TOLERANCES)
    return np.column_stack([rng.uniform(lowest, highest, count) for lowest, highest in ranges])


def run_planners(course: Course, set_ups: Floats, rng: np.random.Generator) -> Floats:
    """`Runs.beyond_m` of a random stand-in for BeamNG.AI under each road's set-up."""
    risk_factor, max_speed_kmh, tolerance = set_ups.T
    cautious_risk, _, cautious_tolerance = CPS.numbers.values()
    bold_risk, _, bold_tolerance = SENSODAT.numbers.values()
    boldness = (risk_factor - cautious_risk) / (bold_risk - cautious_risk)
    bold_share = boldness.clip(0, 1)
    typical = having(
        CAUTIOUS + bold_share[:, None] * (BOLD - CAUTIOUS),
        top_speed_m_s=_TOP_SPEED_SHARE * max_speed_kmh / 3.6,
        planned_grip_m_s2=_CAUTIOUS_GRIP_M_S2 + boldness * (_BOLD_GRIP_M_S2 - _CAUTIOUS_GRIP_M_S2),
    )
    runs = drive_course(course, typical + _SPREAD * rng.normal(size=typical.shape))
    fitted_tolerance = cautious_tolerance + bold_share * (bold_tolerance - cautious_tolerance)
    return runs.beyond_m - _CAR_WIDTH_M * (tolerance - fitted_tolerance)[:, None]


def run_cruisers(course: Course, set_ups: Floats, rng: np.random.Generator) -> Floats:
    """The same for a random lane keeper, which takes no notice of the risk factor."""
    _, max_speed_kmh, tolerance = set_ups.T

    def between(lowest: float, highest: float) -> Floats:
        return rng.uniform(lowest, highest, len(set_ups))

    # Much over 60 km/h, a car that never brakes would fail on nearly every road.
    driver = Cruiser(
        speed_m_s=np.minimum(max_speed_kmh / 3.6, between(11, 17)),
        feed_forward=between(0.5, 1),
        preview_s=between(0, 0.3),
        frequency_per_s=between(1.2, 2.5),
        damping=between(0.6, 1),
        delay_s=between(0, 0.2),
        lag_s=between(0.1, 0.25),
        grip_m_s2=between(10, 25),
    )
    # At its own limit, half of the car is outside the lane.
    return cruise(course, driver).beyond_m - _CAR_WIDTH_M * (tolerance - 0.5)[:, None]
