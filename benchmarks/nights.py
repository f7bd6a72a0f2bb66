"""Twelve nights of `execute` in highway-env, beside simple rules, as one release follows another.

    python benchmarks/nights.py [--development] [--cache FOLDER] [--choosing]

The roads and releases are those of releases.py. The first release's results are all on record, and
each night has room for a fifth of the suite. `hidden` is the mean number of tests, after a night,
that fail and are not on record as failing, and `stale` is the reverse. A simple rule never repeats
a test under one release.

--choosing times the choice of a test in a suite of 10,000, with 100,000 results on record.
"""

import os
import tempfile
import time
from dataclasses import replace

import numpy as np
from commands import results
from releases import DEVELOPMENT, REPORTED, ROOM_SHARE, Simulator, argument_parser, night, record

import roadrank
from roadrank.cli.output import print_table
from roadrank.results import recorded

NIGHTS = 12
NIGHTS_A_RELEASE = (1, 3)
RULES = ("execute", "random", "round robin", "riskiest passing first", "smallest margin first")


def simple_order(rule, known, last_night, rng):
    """`known` has each test's last result."""
    if rule == "random":
        return rng.permutation(len(known))
    if rule == "round robin":
        return last_night.argsort(kind="stable")
    if rule == "smallest margin first":
        rows = known.min_oob_distance_m.argsort()
    else:
        rows = roadrank.load("shipped").with_objective("apfd").with_history(known).rank(known).rows
    return rows[known.failed[rows].argsort(kind="stable")]


def play(simulator, releases, nights_a_release, rule):
    """The mean counts of hidden and stale tests."""
    rng = np.random.default_rng(0)
    model_name = f"every-{nights_a_release}"
    known = simulator.results(releases[0])
    room = round(ROOM_SHARE * len(known))
    if rule == "execute":
        record(known, model_name)
    last_night = np.full(len(known), -1)
    hidden = []
    stale = []
    for number in range(NIGHTS):
        version = 1 + number // nights_a_release
        truth = simulator.results(releases[version % len(releases)])
        if rule == "execute":
            rows = night(simulator.suite, truth, f"v{version}", room, model_name)
        else:
            order = simple_order(rule, known, last_night, rng)
            is_checked = last_night[order] >= (version - 1) * nights_a_release
            rows = order[~is_checked][:room]

        ran = np.isin(np.arange(len(known)), rows)
        known = replace(
            known,
            outcome=np.where(ran, truth.outcome, known.outcome),
            min_oob_distance_m=np.where(ran, truth.min_oob_distance_m, known.min_oob_distance_m),
        )
        last_night[rows] = number
        hidden.append((truth.failed & ~known.failed).sum())
        stale.append((~truth.failed & known.failed).sum())
    return np.mean(hidden), np.mean(stale)


def compare_rules(study, cache):
    simulator = Simulator(study, cache)
    releases = list(dict.fromkeys(car for pair in study.pairs for car in pair))
    rows = []
    for nights_a_release in NIGHTS_A_RELEASE:
        for rule in RULES:
            hidden, stale = play(simulator, releases, nights_a_release, rule)
            rows.append([str(nights_a_release), rule, f"{hidden:.1f}", f"{stale:.1f}"])
    print_table(["nights a release", "rule", "hidden", "stale"], rows, left=(1,))


def time_choosing():
    suite = results(10_000)
    rng = np.random.default_rng(0)
    for version in range(10):
        outcomes = suite.outcome ^ (rng.random(len(suite)) < 0.02)
        runs = [
            run._replace(outcome=outcome, software=f"v{version}", run_at=version)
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
    parser = argument_parser(__doc__)
    parser.add_argument("--choosing", action="store_true")
    arguments = parser.parse_args()
    if arguments.choosing:
        time_choosing()
    else:
        compare_rules(DEVELOPMENT if arguments.development else REPORTED, arguments.cache)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROADRANK_HOME"] = folder
        os.environ.pop("ROADRANK_RESULTS_URI", None)
        main()
