"""How the risk moves with the set-up: for the stand-in driver, and in the shipped model.

    python benchmarks/set_ups.py [SUITE...]

The first table gives the slopes of ranking/blending.py. The second gives the least and the most
that one step of each number adds to a suite's mean risk, anywhere on a grid of set-ups.
"""

import itertools
import sys

import numpy as np

import roadrank
from roadrank.ranking import logistic
from roadrank.ranking.blending import HEAD_SET_UPS, blended_logit
from roadrank.results.conditions import SetUp
from roadrank.roads.geometry import Roads
from roadrank.simulation.course import Course
from roadrank.simulation.generators import GENERATORS, generate
from roadrank.simulation.set_ups import random_set_ups, run_planners
from roadrank.simulation.targets import generated_roads


def stand_in_slopes(road_count=4096, runs_of_each=8):
    """A logistic regression of failing on the set-up, with a slope for each range."""
    rng = np.random.default_rng(0)
    course = Course.of(generated_roads(road_count))
    set_ups = [random_set_ups(road_count, rng) for _ in range(runs_of_each)]
    failed = np.concatenate([(run_planners(course, each, rng) > 0).any(1) for each in set_ups])
    risk_factor, speed_kmh, tolerance = np.concatenate(set_ups).T
    steps = {
        "constant": np.ones(len(failed)),
        "0.1 of risk factor, beyond 0.7 to 1.5": (risk_factor - risk_factor.clip(0.7, 1.5)) / 0.1,
        "0.1 of risk factor, within that": risk_factor.clip(0.7, 1.5) / 0.1,
        "4 km/h, up to 70": np.minimum(speed_kmh - 70, 0) / 4,
        "4 km/h, from 70": np.maximum(speed_kmh - 70, 0) / 4,
        "0.05 less tolerance": -tolerance / 0.05,
    }
    inputs = np.column_stack(list(steps.values()))
    weak_prior = np.eye(len(steps)) / 100
    slopes = logistic.fit(inputs, failed.astype(float), np.zeros(len(steps)), weak_prior).weights
    return dict(zip(steps, slopes, strict=True))


def mean_risk_steps(model, roads):
    """For the risk factor, the speed and the tolerance: the least and the most that a step adds."""
    logits = np.column_stack([model.for_set_up(each).score(roads).logit for each in HEAD_SET_UPS])
    axes = (np.linspace(0.3, 2.5, 23), np.arange(22, 151, 4), np.linspace(1, 0, 21))
    means = [
        logistic.sigmoid(blended_logit(logits, SetUp(*numbers))).mean()
        for numbers in itertools.product(*axes)
    ]
    grid = np.reshape(means, [len(axis) for axis in axes])
    steps = [np.diff(grid, axis=axis) for axis in range(len(axes))]
    return [f"{step.min():.4f} to {step.max():.3f}" for step in steps]


def main(paths):
    print("| Step | Change in the stand-in's log odds of failing |")
    for name, slope in stand_in_slopes().items():
        print(f"| {name} | {slope:.3f} |")

    rng = np.random.default_rng(0)
    suites = {name: Roads.of([generate(name, rng) for _ in range(200)]) for name in GENERATORS}
    suites |= {path: roadrank.read(path).distinct_roads for path in paths}
    model = roadrank.load("shipped").model
    print("\n| Suite | Risk factor | Speed | Tolerance |")
    for name, roads in suites.items():
        print(f"| {name} | {' | '.join(mean_risk_steps(model, roads))} |")


if __name__ == "__main__":
    main(sys.argv[1:])
