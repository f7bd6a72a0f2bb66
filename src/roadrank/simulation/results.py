"""Simulated test results, for the demo and for tests of scale."""

import numpy as np

from roadrank.roads.geometry import Roads
from roadrank.roads.testset import Record, TestSet
from roadrank.simulation.drivers import having
from roadrank.simulation.driving import drive
from roadrank.simulation.generators import GENERATORS, generate

# Unlike BeamNG.AI, which the shipped model knows already, this driver looks less far ahead and has a loose rear axle.
_DRIVER = having(
    planned_grip_m_s2=16,
    foresight_m=3,
    brake_gain=0.6,
    look_ahead_m=3,
    steering_gain=0.7,
    line_m=0.3,
    rear_grip_m_s2=9,
    left_limit_m=2,
    right_limit_m=2,
)
_VARIATION = 0.05  # of the driver from run to run, which makes borderline roads flaky
_START_UP_S = 3.0


def simulate(count: int, seed: int = 0) -> TestSet:
    """A larger set with the same seed starts with the same tests."""
    road_rng, driver_rng = np.random.default_rng(seed).spawn(2)
    generators = [list(GENERATORS)[number % len(GENERATORS)] for number in range(count)]
    roads = [generate(generator, road_rng) for generator in generators]
    runs = drive(Roads.of(roads), _DRIVER + _VARIATION * driver_rng.normal(size=(count, len(_DRIVER))))
    results = zip(generators, roads, runs.failed.tolist(), runs.duration_s.tolist(), strict=True)
    return TestSet.of(
        [
            Record(
                f"simulated-{seed}-{n}", road, failed, round(_START_UP_S + driven_s, 2), f"simulated-{generator}", True
            )
            for n, (generator, road, failed, driven_s) in enumerate(results)
        ]
    )
