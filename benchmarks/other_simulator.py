"""How well a model orders roads for highway-env, which no shipped model was trained or chosen on.

    python benchmarks/other_simulator.py DATA_FOLDER [MODEL...]

It drives SensoDat's roads with two cars. A figure is the mean AUC over both, and over draws of a
history, on the roads outside that history. It needs the extra that installs highway-env.
"""

import sys
from pathlib import Path

import numpy as np
from held_out import mean_auc

import roadrank
from roadrank.cli.output import print_table
from roadrank.execution.highway_car import Car, result_of
from roadrank.ranking.ranker import Ranker
from roadrank.results.conditions import UNKNOWN, SetUp
from roadrank.results.testset import TestSet

CARS = [Car(speed_kmh=58, tyre_stiffness=15), Car(speed_kmh=50.5, tyre_stiffness=10)]
HISTORY_SIZES = (0, 30, 100)


def main(folder, *models):
    tests = roadrank.read(Path(folder) / "sensodat-*.json")
    results = {
        car: TestSet.of([result_of(test.id, test.road, car) for test in tests.records()])
        for car in CARS
    }
    rows = []
    for model in models or ["shipped"]:
        for speed_given in (False, True):
            by_car = []
            for car in CARS:
                set_up = SetUp(max_speed_kmh=car.speed_kmh) if speed_given else UNKNOWN
                # `Ranker.under` would let the shipped model answer for another one.
                ranker = Ranker.of(roadrank.load(model).model.for_set_up(set_up))
                by_car.append([mean_auc(ranker, results[car], size) for size in HISTORY_SIZES])
            figures = [f"{mean:.3f}" for mean in np.mean(by_car, axis=0)]
            rows.append([model, "--max-speed" if speed_given else "none", *figures])
    print_table(["model", "options", *map(str, HISTORY_SIZES)], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
