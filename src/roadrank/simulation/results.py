"""Simulated test results, for the demo and for tests of scale. Its numbers are by judgement."""

import numpy as np

from roadrank.results.result import Result
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import Roads
from roadrank.simulation.drivers import having
from roadrank.simulation.driving import RUNS_AT_ONCE, drive
from roadrank.simulation.generators import generate

# The shipped model knows BeamNG.AI already. So that training has something to learn, this driver
# brakes harder and looks less far ahead.
DRIVER = having(
    planned_grip_m_s2=10.5,
    brake_gain=0.6,
    look_ahead_s=0.42,
    steering_gain=0.33,
    line_m=0.7,
    rear_grip_m_s2=12,
    left_limit_m=1.7,
    right_limit_m=1.7,
)
_GENERATORS = ("ambiegen", "frenetic")
_VARIATION = 0.05  # of the driver from run to run, in spreads, which makes borderline roads flaky
_START_UP_S = 3.0  # about the duration of SensoDat's runs that end at once


def simulate(count: int, seed: int = 0) -> TestSet:
    """One run of each of `count` new roads. A larger set of the same seed starts with the same."""
    road_rng, driver_rng = np.random.default_rng(seed).spawn(2)
    generators = [_GENERATORS[number % len(_GENERATORS)] for number in range(count)]
    roads = [generate(generator, road_rng) for generator in generators]
    drivers = DRIVER + _VARIATION * driver_rng.normal(size=(count, len(DRIVER)))

    failed: list[bool] = []
    driven_s: list[float] = []
    for start in range(0, count, RUNS_AT_ONCE):
        block = slice(start, start + RUNS_AT_ONCE)
        runs = drive(Roads.of(roads[block]), drivers[block])
        failed += runs.failed.tolist()
        driven_s += runs.duration_s.tolist()

    results = [
        Result(
            id=f"simulated-{seed}-{number}",
            road=roads[number],
            outcome=failed[number],
            duration_s=round(_START_UP_S + driven_s[number], 2),
            campaign=f"simulated-{generators[number]}",
            simulated=True,
        )
        for number in range(count)
    ]
    return TestSet.of(results)
