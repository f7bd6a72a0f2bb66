"""What the results of an older software version do to the order, under three rules.

    python benchmarks/versions.py [--seed 1] [--draws 20]

The history is 400 simulated results of v1 and 60 of v2, whose driver is the same, slightly changed
or very different. v2 either ran 60 of v1's roads again or ran new ones. A figure is the mean AUC on
v2's outcomes for all other roads, which include the rest of v1's. The selection's constants were
chosen with seed 0.
"""

import argparse
from dataclasses import replace

import numpy as np

import roadrank
from roadrank.cli.output import print_table
from roadrank.evaluation.metrics import auc
from roadrank.results.conditions import Condition
from roadrank.results.selection import select
from roadrank.results.testset import TestSet
from roadrank.simulation.driving import drive
from roadrank.simulation.results import DRIVER, simulate

ROADS, OLDER, NEWER = 800, 400, 60
# How far each parameter of the driver moves, in deviations among plausible drivers.
CHANGES = {"the same": 0.0, "slightly changed": 0.15, "very different": 1.0}


def driven(tests, driver, version, rng):
    flaky_driver = driver + 0.05 * rng.normal(size=(len(tests), len(driver)))
    runs = drive(tests.roads, flaky_driver)
    software = np.full(len(tests), version, object)
    outcome = runs.failed.astype(np.int8)
    return replace(tests, outcome=outcome, duration_s=runs.duration_s + 3.0, software=software)


def changed_version(tests, change, rng):
    """One that still has both outcomes."""
    while True:
        results = driven(tests, DRIVER + change * rng.normal(size=len(DRIVER)), "v2", rng)
        if 0.05 < results.failed.mean() < 0.95:
            return results


def aucs(ranker, scores, older, newer, rerun, rng):
    """With the selection, with every result, with v2's alone, and with no history."""
    order = rng.permutation(ROADS)
    older_rows = order[:OLDER]
    newer_rows = order[:NEWER] if rerun else order[-NEWER:]
    history = TestSet.join([older.take(older_rows), newer.take(newer_rows)])
    road_index = np.append(older_rows, newer_rows)
    suite = np.setdiff1d(order, newer_rows)

    selected = select(history, Condition()).weight
    for weight in (selected, np.ones(len(history)), 1.0 * (history.software == "v2")):
        adapted = ranker.adapted_to(scores, history.failed, weight=weight, road_index=road_index)
        yield auc(newer.failed[suite], adapted.predict(scores).risk[suite])
    yield auc(newer.failed[suite], ranker.predict(scores).risk[suite])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--draws", type=int, default=20)
    arguments = parser.parse_args()

    rng = np.random.default_rng(arguments.seed)
    tests = simulate(ROADS, arguments.seed)
    ranker = roadrank.load("shipped")
    scores = ranker.model.score(tests.roads, identify=True)
    older = driven(tests, DRIVER, "v1", rng)

    rows = []
    for name, change in CHANGES.items():
        versions = [changed_version(tests, change, rng) for _ in range(arguments.draws)]
        for roads, rerun in (("reruns", True), ("new roads", False)):
            draws = [list(aucs(ranker, scores, older, newer, rerun, rng)) for newer in versions]
            rows.append([name, roads, *(f"{mean:.3f}" for mean in np.mean(draws, axis=0))])
    rules = ["selection", "every result", "v2 alone", "no history"]
    print_table(["v2's driver", "v2 ran", *rules], rows, left=(0, 1))


if __name__ == "__main__":
    main()
