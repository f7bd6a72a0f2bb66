"""Simulated test results, for the demo and for tests of scale."""

import numpy as np

from roadrank.results.testset import Result, TestSet
from roadrank.roads.geometry import Roads
from roadrank.simulation.drivers import having
from roadrank.simulation.driving import RUNS_AT_ONCE, drive
from roadrank.simulation.generators import generate

# Unlike BeamNG.AI, which the shipped model knows already, this driver brakes hard and looks less far ahead.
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
_VARIATION = 0.05  # of the driver from run to run, which makes borderline roads flaky
_START_UP_S = 3.0


def simulate(count: int, seed: int = 0) -> TestSet:
    """A larger set with the same seed starts with the same tests."""
    road_rng, driver_rng = np.random.default_rng(seed).spawn(2)
    generators = [_GENERATORS[number % 2] for number in range(count)]
    roads = [generate(generator, road_rng) for generator in generators]
    drivers, outcomes = (
        DRIVER + _VARIATION * driver_rng.normal(size=(count, len(DRIVER))),
        list[tuple[bool, float]](),
    )
    for start in range(0, count, RUNS_AT_ONCE):
        runs = drive(
            Roads.of(roads[start : start + RUNS_AT_ONCE]), drivers[start : start + RUNS_AT_ONCE]
        )
        outcomes += zip(runs.failed.tolist(), runs.duration_s.tolist(), strict=True)
    results = zip(generators, roads, outcomes, strict=True)
    return TestSet.of(
        [
            Result(
                f"simulated-{seed}-{n}",
                road,
                failed,
                round(_START_UP_S + driven_s, 2),
                f"simulated-{generator}",
                True,
            )
            for n, (generator, road, (failed, driven_s)) in enumerate(results)
        ]
    )
