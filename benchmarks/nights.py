"""Nightly regression testing with `execute`, beside round robin, on a stand-in driver that each release changes.

    python benchmarks/nights.py [--seeds 5] [--choosing]

There are 400 generated roads and 15 nights with room for 60 runs each. Every third night brings a release, which shifts
all of the driver's parameters by a small or a large step. One run in a hundred ends the wrong way. `hidden` is the mean
number of tests, after a night, that fail and are not on record as failing, and `stale` the reverse.

--choosing times the choice of a test in a suite of 10,000, with 100,000 results on record.
"""

import argparse
import os
import tempfile
import time

import numpy as np
from commands import results

import roadrank
from roadrank.cli.output import print_table
from roadrank.results import recorded
from roadrank.simulation.drivers import REFERENCE
from roadrank.simulation.driving import drive
from roadrank.simulation.results import simulate

TESTS, NIGHTS, ROOM = 400, 15, 60
STEPS = {"small": 0.1, "large": 0.3}  # in deviations among plausible drivers


def play(seed, step, use_execute):
    rng, flakes, suite = (
        np.random.default_rng(seed),
        np.random.default_rng(seed),
        simulate(TESTS, seed + 50),
    )
    driver, row_of = (
        REFERENCE + 0.3 * rng.normal(size=len(REFERENCE)),
        {i: row for row, i in enumerate(suite.ids)},
    )
    last_night, on_record, wrong = np.zeros(TESTS), np.zeros(TESTS, bool), []
    for night in range(NIGHTS):
        if night % 3 == 0:
            driver = driver + step * rng.normal(size=len(driver))
            failing = drive(suite.roads, driver).failed

        def run(row, failing=failing, night=night):
            last_night[row], on_record[row] = night + 1, failing[row] ^ (flakes.random() < 0.01)
            return on_record[row]

        if use_execute:
            execution = roadrank.create_execution(
                suite, f"v{night // 3}", None, ROOM, "shipped", f"{seed}-{step}"
            )
            while test := execution.ask():
                execution.tell(test, run(row_of[test.id]))
        else:
            for row in last_night.argsort(kind="stable")[:ROOM]:
                run(row)
        wrong.append([(failing & ~on_record).sum(), (~failing & on_record).sum()])
    return *np.mean(wrong, 0), (last_night == 0).sum()


def choosing():
    suite, rng, took_s = results(10_000), np.random.default_rng(0), []
    for night in range(10):
        outcomes = suite.outcome ^ (rng.random(len(suite)) < 0.02)
        runs = zip(suite.records(), outcomes.tolist(), strict=True)
        recorded.add(
            "roadrank",
            [run._replace(outcome=o, software=f"v{night}", run_at=night) for run, o in runs],
        )
    start_s, row_of = time.perf_counter(), {test_id: row for row, test_id in enumerate(suite.ids)}
    execution = roadrank.create_execution(suite, "v10", model="shipped")
    print(f"starting takes {time.perf_counter() - start_s:.1f} s")
    test = execution.ask()
    for _ in range(600):
        start_s = time.perf_counter()
        execution.tell(test, suite.failed[row_of[test.id]] ^ (rng.random() < 0.1))
        test = execution.ask()
        took_s.append(time.perf_counter() - start_s)
    print("recording a result and choosing the next test, in ms: median, 99th percentile and most")
    print(*(1000 * np.percentile(took_s, [50, 99, 100])).round(1))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--first-seed",
        type=int,
        default=100,
        help="the choice of tests was tuned on seeds below 100",
    )
    parser.add_argument("--choosing", action="store_true")
    arguments, rows = parser.parse_args(), []
    if arguments.choosing:
        return choosing()
    for size, step in STEPS.items():
        for name in ("execute", "round robin"):
            seeds = arguments.first_seed + np.arange(arguments.seeds)
            means = np.mean([play(seed, step, name == "execute") for seed in seeds.tolist()], 0)
            rows.append([size, name, *(f"{mean:.1f}" for mean in means)])
    return print_table(["releases", "rule", "hidden", "stale", "never run"], rows, left=(0, 1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROADRANK_HOME"] = folder
        main()
