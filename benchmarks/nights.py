"""Nightly testing with `execute`, beside two simple rules, on a stand-in that releases change.

    python benchmarks/nights.py [--seeds 5] [--choosing]

There are 400 generated roads and 15 nights with room for 60 runs each. Every third night brings a
release, which shifts all of the driver's parameters by a small or a large step. One run in a
hundred ends the wrong way. `hidden` is the mean number of tests, after a night, that fail and are
not on record as failing, and `stale` the reverse. `risk first` is round robin in the order of the
model's risk.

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

TESTS = 400
NIGHTS = 15
NIGHTS_A_RELEASE = 3
ROOM = 60
FLAKY_SHARE = 0.01
STEPS = {"small": 0.1, "large": 0.3}  # in deviations among plausible drivers
RULES = ("execute", "round robin", "risk first")


def play(seed, step, rule):
    """The mean counts of hidden and stale tests, and the tests that never ran."""
    releases = np.random.default_rng(seed)
    flakes = np.random.default_rng(seed)
    suite = simulate(TESTS, seed + 50)
    driver = REFERENCE + 0.3 * releases.normal(size=len(REFERENCE))
    order = np.arange(TESTS)
    if rule == "risk first":
        order = roadrank.load("shipped").with_objective("apfd").rank(suite).rows
    last_night = np.zeros(TESTS)
    failed_on_record = np.zeros(TESTS, bool)
    hidden = []
    stale = []

    def run(row):
        last_night[row] = night + 1
        failed_on_record[row] = failing[row] ^ (flakes.random() < FLAKY_SHARE)
        return failed_on_record[row]

    for night in range(NIGHTS):
        if night % NIGHTS_A_RELEASE == 0:
            driver = driver + step * releases.normal(size=len(driver))
            failing = drive(suite.roads, driver).failed
        if rule == "execute":
            execution = roadrank.create_execution(
                suite,
                software=f"v{night // NIGHTS_A_RELEASE}",
                max_tests=ROOM,
                model="shipped",
                model_name=f"{seed}-{step}",
            )
            while test := execution.ask():
                execution.tell(test, run(test.row))
        else:
            for row in order[last_night[order].argsort(kind="stable")][:ROOM]:
                run(row)
        hidden.append((failing & ~failed_on_record).sum())
        stale.append((~failing & failed_on_record).sum())
    return np.mean(hidden), np.mean(stale), (last_night == 0).sum()


def compare_rules(seeds):
    rows = []
    for size, step in STEPS.items():
        for rule in RULES:
            means = np.mean([play(seed, step, rule) for seed in seeds], axis=0)
            rows.append([size, rule, *(f"{mean:.1f}" for mean in means)])
    print_table(["releases", "rule", "hidden", "stale", "never run"], rows, left=(0, 1))


def time_choosing():
    suite = results(10_000)
    rng = np.random.default_rng(0)
    for night in range(10):
        outcomes = suite.outcome ^ (rng.random(len(suite)) < 0.02)
        runs = [
            run._replace(outcome=outcome, software=f"v{night}", run_at=night)
            for run, outcome in zip(suite.records(), outcomes.tolist(), strict=True)
        ]
        recorded.add("roadrank", runs)

    start_s = time.perf_counter()
    execution = roadrank.create_execution(suite, "v10", model="shipped")
    print(f"starting takes {time.perf_counter() - start_s:.1f} s")

    test = execution.ask()
    took_s = []
    for _ in range(600):
        start_s = time.perf_counter()
        execution.tell(test, suite.failed[test.row] ^ (rng.random() < 0.1))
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
        "--first-seed", type=int, default=100, help="the constants were chosen on seeds below 100"
    )
    parser.add_argument("--choosing", action="store_true")
    arguments = parser.parse_args()
    if arguments.choosing:
        time_choosing()
    else:
        compare_rules(range(arguments.first_seed, arguments.first_seed + arguments.seeds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROADRANK_HOME"] = folder
        main()
