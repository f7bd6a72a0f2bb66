"""The regressions that one night finds after a release, in highway-env, beside simple rules.

    python benchmarks/releases.py [--development] [--cache FOLDER]

The old release's result is on record for every test, and the night has room for a fifth of the
suite. The roads are newly generated, so no model was trained on them. `execute` was tuned on
--development, which has other roads and other releases. Each release is simulated once, in about
10 s, and kept in the cache.
"""

import argparse
import os
import tempfile
from dataclasses import astuple, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import roadrank
from roadrank.cli.output import print_table
from roadrank.execution.highway_car import Car, drive
from roadrank.results import recorded
from roadrank.results.result import FAILED, PASSED, Result
from roadrank.results.testset import TestSet
from roadrank.simulation.generators import generate

ROOM_SHARE = 0.2
DEFAULT_CACHE = Path(tempfile.gettempdir(), "roadrank-releases")


class Study(NamedTuple):
    seed: int  # of the roads
    tests: int
    pairs: list[tuple[Car, Car]]  # the old release and the new


def pairs_of(*settings):
    """A setting is the speed in km/h, the tyres' stiffness and the steering delay in seconds."""
    return [(Car(*old), Car(*new)) for old, new in settings]


DEVELOPMENT = Study(
    seed=20001,
    tests=600,
    pairs=pairs_of(
        ((56, 14, 0), (56.5, 14, 0)),
        ((56.5, 14, 0), (58, 14, 0)),
        ((56.5, 14, 0), (56, 14, 0.12)),
        ((56.5, 14, 0), (56.5, 13.6, 0)),
        ((56.5, 14, 0), (49.5, 9.5, 0)),
        ((49.5, 9.5, 0), (56.5, 14, 0)),
        ((56.5, 14, 0), (64.5, 20, 0)),
        ((64.5, 20, 0), (60, 17, 0.13)),
        ((56.5, 14, 0), (46.5, 8.5, 0.14)),
        ((46.5, 8.5, 0.14), (56, 14, 0.12)),
        ((60, 17, 0.13), (56.5, 13.6, 0)),
        ((56.5, 13.6, 0), (56, 14, 0.12)),
        ((49.5, 9.5, 0), (60, 17, 0.13)),
        ((56.5, 14, 0), (56, 14, 0)),
        ((58, 14, 0), (56.5, 14, 0)),
        ((64.5, 20, 0), (56, 14, 0)),
        ((60, 17, 0.13), (46.5, 8.5, 0.14)),
    ),
)
REPORTED = Study(
    seed=20003,
    tests=800,
    pairs=pairs_of(
        ((60, 16, 0), (60.6, 16, 0)),
        ((60, 16, 0), (60, 15.5, 0)),
        ((60, 16, 0), (60, 16, 0.13)),
        ((59.2, 16, 0), (60.6, 16, 0)),
        ((60, 16, 0), (53, 11.2, 0)),
        ((53, 11.2, 0), (60, 16, 0)),
        ((60, 16, 0), (67.5, 22.5, 0)),
        ((60, 16, 0), (51, 10.7, 0.15)),
        ((67.5, 22.5, 0), (60, 16, 0.13)),
        ((60, 16, 0.13), (60, 16, 0)),
        ((60, 16, 0), (59.2, 16, 0)),
        ((60, 15.5, 0), (60, 16, 0)),
    ),
)


class Simulator:
    """A suite of generated roads, with its results under any release."""

    def __init__(self, study, cache):
        rng = np.random.default_rng(study.seed)
        kinds = ["ambiegen", "frenetic"] * (study.tests // 2)
        roads = [generate(kind, rng) for kind in kinds]
        self.suite = TestSet.of([Result(f"t{row}", road) for row, road in enumerate(roads)])
        self._prefix = cache / f"{study.seed}-{study.tests}"
        cache.mkdir(parents=True, exist_ok=True)

    def results(self, car):
        settings = "-".join(f"{value:g}" for value in astuple(car))
        path = Path(f"{self._prefix}-{settings}.npz")
        if not path.exists():
            drives = [drive(road, car) for road in self.suite.roads]
            margin_m = [run.min_oob_distance_m for run in drives]
            np.savez(path, margin_m=margin_m, duration_s=[run.duration_s for run in drives])
        with np.load(path) as stored:
            return replace(
                self.suite,
                outcome=np.where(stored["margin_m"] < 0, FAILED, PASSED),
                duration_s=stored["duration_s"],
                min_oob_distance_m=stored["margin_m"],
            )


def without_margins(results):
    return replace(results, min_oob_distance_m=np.full(len(results), np.nan))


def record(results, model_name):
    """As the results of the first release, in a random order."""
    runs = results.take(np.random.default_rng(0).permutation(len(results))).records()
    recorded.add(model_name, [run._replace(software="v0", run_at=0) for run in runs])


def night(suite, truth, software, room, model_name):
    """The rows that `execute` runs, where `truth` has the result that each test would get."""
    execution = roadrank.create_execution(
        suite, software, max_tests=room, model="shipped", model_name=model_name
    )
    rows = []
    while test := execution.ask():
        rows.append(test.row)
        margin_m = truth.min_oob_distance_m[test.row]
        execution.tell(
            test,
            truth.failed[test.row],
            truth.duration_s[test.row],
            min_oob_distance_m=None if np.isnan(margin_m) else margin_m,
        )
    return np.unique(rows)


def night_after(old, new, suite, room, model_name):
    record(old, model_name)
    return night(suite, new, "v1", room, model_name)


def riskiest_passing(old, room):
    rows = roadrank.load("shipped").with_objective("apfd").with_history(old).rank(old).rows
    return rows[~old.failed[rows]][:room]


def smallest_margin(old, room):
    rows = np.argsort(old.min_oob_distance_m)
    return rows[~old.failed[rows]][:room]


def compare_rules(simulator, old_car, new_car, number):
    old = simulator.results(old_car)
    new = simulator.results(new_car)
    suite = simulator.suite
    room = round(ROOM_SHARE * len(suite))
    regressed = new.failed & ~old.failed
    fixed = old.failed & ~new.failed

    with_margins = night_after(old, new, suite, room, f"with-{number}")
    blind = night_after(without_margins(old), without_margins(new), suite, room, f"blind-{number}")
    return {
        "regressions": regressed.sum(),
        "random": ROOM_SHARE * regressed.sum(),
        "execute": regressed[with_margins].sum(),
        "riskiest": regressed[riskiest_passing(old, room)].sum(),
        "smallest margin": regressed[smallest_margin(old, room)].sum(),
        "execute, no margins": regressed[blind].sum(),
        "riskiest, no margins": regressed[riskiest_passing(without_margins(old), room)].sum(),
        "fixes": fixed.sum(),
        "fixes seen": fixed[with_margins].sum(),
        "known failures run": old.failed[with_margins].sum(),
    }


def print_ratios(found):
    """Means over the pairs that have a regression, where `found` has a column for each rule."""
    found = {rule: counts[found["regressions"] > 0] for rule, counts in found.items()}
    better_rule = np.maximum(found["riskiest"], found["smallest margin"])
    ratios = {
        "with margins, over random order": found["execute"] / found["random"],
        "with margins, over the better simple rule": found["execute"] / better_rule,
        "without, over random order": found["execute, no margins"] / found["random"],
        "without, over riskiest first": found["execute, no margins"]
        / found["riskiest, no margins"],
        "without, over the better rule with margins": found["execute, no margins"] / better_rule,
    }
    for name, ratio in ratios.items():
        print(f"{name}: mean {ratio.mean():.2f}, least {ratio.min():.2f}")


def argument_parser(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE)
    return parser


def main():
    arguments = argument_parser(__doc__).parse_args()
    study = DEVELOPMENT if arguments.development else REPORTED
    simulator = Simulator(study, arguments.cache)
    counts = [compare_rules(simulator, *pair, number) for number, pair in enumerate(study.pairs)]
    found = {rule: np.array([row[rule] for row in counts]) for rule in counts[0]}

    rows = []
    for pair, row in zip(study.pairs, counts, strict=True):
        cars = [", ".join(f"{value:g}" for value in astuple(car)) for car in pair]
        rows.append([*cars, *(f"{count:.0f}" for count in row.values())])
    rows.append(["all", "", *(f"{column.sum():.0f}" for column in found.values())])
    print_table(["old", "new", *found], rows, left=(0, 1))
    print_ratios(found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROADRANK_HOME"] = folder
        os.environ.pop("ROADRANK_RESULTS_URI", None)
        main()
