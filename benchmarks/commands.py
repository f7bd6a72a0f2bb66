"""Whole-process time and memory of the commands, on simulated data of SensoDat's size.

    python benchmarks/commands.py [--scale 10] [PART...]

The parts are start, prioritize, import, python, train, sweep, evaluate, compare, record, year and
run. Beside a time stands its ratio to a floor from the same run: the least that Python needs for
the same input. Memory is the largest process's.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import roadrank
from roadrank.evaluation import baselines
from roadrank.results import recorded, store
from roadrank.roads.geometry import Roads
from roadrank.simulation.results import simulate
from roadrank.system.places import SHIPPED_MODEL

SENSODAT_TESTS, SAMPLE_TESTS = 32_580, 956
ROADRANK = [sys.executable, "-m", "roadrank"]
# Measures a command from a small process, since a child's peak memory starts at its parent's.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
assert code < 2  # 1 is a finding
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measured(command, repeats=1):
    runs = [
        subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, command)]).split()
        for _ in range(repeats)
    ]
    return np.median(np.array(runs, float), 0)


def report(name, command, floor=None, repeats=1):
    seconds, megabytes = measured([*ROADRANK, *command], repeats)
    ratio = (
        f"  {seconds / measured([sys.executable, '-c', floor], repeats)[0]:.1f}x its floor"
        if floor
        else ""
    )
    print(f"{name:<44}{seconds:8.2f} s{megabytes:7.0f} MB{ratio}", flush=True)


def results(count):
    """Distinct roads, quickly: a few thousand simulated ones, stretched."""
    tests = simulate(min(count, 4000), seed=99)
    tests = tests.take(np.arange(count) % len(tests))
    stretch = np.random.default_rng(0).uniform(0.97, 1.03, count).repeat(tests.roads.counts)
    ids = np.array([f"test-{number}" for number in range(count)], object)
    return replace(tests, ids=ids).with_roads(
        Roads(tests.roads.points * stretch, tests.roads.offsets)
    )


def start(_scale):
    report("--help", ["--help"], "import typer", repeats=5)
    took_s = []
    for _ in range(5):
        start_s = time.perf_counter()
        with subprocess.Popen(
            [*ROADRANK, "serve", "-p", "0", "--model", "shipped"], stdout=-1, stderr=-3
        ) as server:
            server.stdout.readline()
            took_s.append(time.perf_counter() - start_s)
            server.terminate()
    print(f"{'serve, until ready':<44}{np.median(took_s):8.2f} s")


def prioritize(scale):
    records = results(SAMPLE_TESTS * scale).records()
    tests = [
        {"_id": r.id, "road_points": [{"x": p.real, "y": p.imag} for p in r.road.tolist()]}
        for r in records
    ]
    size = Path("suite.json").write_text(json.dumps(tests, indent=1))
    floor = "import json; json.load(open('suite.json'))"
    report(
        f"prioritize, {len(tests):,} tests, {size / 1e6:.0f} MB",
        ["prioritize", "suite.json"],
        floor,
        repeats=3,
    )


def import_(scale):
    """Files shaped like SensoDat's, of 75 kB each. Their roads repeat after 500, under new ids."""

    def geometry(number, point):
        terms = ("aU", "bU", "cU", "dU", "aV", "bV", "cV", "dV")
        place = {"s": number, "x": point.real, "y": point.imag, "hdg": 0, "length": abs(point)}
        curve = {term: point.real / (order + 3) for order, term in enumerate(terms)}
        place, curve = (
            " ".join(f'{name}="{value:.16e}"' for name, value in values.items())
            for values in (place, curve)
        )
        return f'<geometry {place}>\n<paramPoly3 pRange="normalized" {curve} />\n</geometry>\n'

    plans = [
        "".join(geometry(*numbered) for numbered in enumerate(road.tolist()))
        for road in results(500).roads
    ]
    count = SENSODAT_TESTS * scale
    with zipfile.ZipFile("set.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for n in range(count):
            outcome = ("PASS", "FAIL")[n % 2]
            facts = f'test_id="{n}" test_outcome="{outcome}" test_duration="{n / 99}"'
            header = f"<header><sdc_test_info {facts}/></header>"
            road = f"<road><planView>{plans[n % 500]}</planView></road>"
            archive.writestr(f"set/{n}.xodr", f"<OpenDRIVE>{header}{road}</OpenDRIVE>")
    floor = "import zipfile; z = zipfile.ZipFile('set.zip'); [len(z.read(m)) for m in z.infolist()]"
    report(f"data import, {count:,} .xodr files in a zip", ["data", "import", "set.zip"], floor)


def python(scale):
    tests, ranker = results(SENSODAT_TESTS * scale), roadrank.load("shipped")
    jobs = {"rank": lambda: ranker.rank(tests), "with_history": lambda: ranker.with_history(tests)}
    for name, job in jobs.items():
        title = f"{name} from Python, {len(tests):,} tests"
        print(f"{title:<44}{timeit.timeit(job, number=1):8.2f} s", flush=True)


def train(scale):
    store.write(results(SENSODAT_TESTS * scale), Path("set.parquet"))
    report(
        f"data describe, {SENSODAT_TESTS * scale:,} results", ["data", "describe", "set.parquet"]
    )
    report("train", ["train", "data.path=set.parquet", "model_name=x-simulated"])
    report(
        "promote", ["promote", "challenger", "--model-name", "x-simulated", "--force", "benchmark"]
    )
    for command in (["models", "list"], ["rollback"]):
        report(" ".join(command), [*command, "--model-name", "x-simulated"], "import mlflow")


def evaluate(scale):
    store.write(results(SENSODAT_TESTS * scale), Path("set.parquet"))
    report("evaluate", ["evaluate", "set.parquet", "--model", "shipped"])


def sweep(scale):
    store.write(results(1000 * scale), Path("set.parquet"))
    report(
        f"sweep, 6 trials on {1000 * scale:,} results",
        ["sweep", "data.path=set.parquet", "sweep.trials=6"],
    )


def compare(scale):
    store.write(results(1000 * scale), Path("set.parquet"))
    tools = [f"--model={model}" for model in ("shipped", "pretrained", SHIPPED_MODEL)]
    tools += [f"--baseline={name}" for name in baselines.NAMES]
    report(f"compare, 9 tools on {1000 * scale:,} results", ["compare", "set.parquet", *tools])


def record(scale):
    store.write(results(10_000 * scale), Path("set.parquet"))
    report(f"results add, {10_000 * scale:,} results", ["results", "add", "set.parquet"])
    report("results list", ["results", "list"])
    report("monitor", ["monitor"])


def year(_scale):
    """A million runs: 2,740 tests on each of 365 nights, with a new version every night."""
    suite = results(2740)
    store.write(suite, Path("suite.parquet"))
    rng = np.random.default_rng(0)
    for night in range(365):
        runs = replace(
            suite,
            outcome=suite.outcome ^ (rng.random(len(suite)) < 0.01),
            duration_s=suite.duration_s * rng.uniform(1, 1.05, len(suite)),
            run_at=1.7e9 + 86400 * night + np.arange(len(suite)),
            software=np.full(len(suite), f"v{night}", object),
        )
        recorded.add("roadrank", runs.records(), recorded.Prediction(0.4, 60, "a model"))
    history = ["--history", "results:/roadrank"]
    report("prioritize --history, a million runs", ["prioritize", "suite.parquet", *history])
    report("results list", ["results", "list"])
    report("monitor", ["monitor"])
    one_test = ["--command", "echo PASS", "--max-tests", 1]
    report("execute, one test", ["execute", "suite.parquet", *one_test])


def run(_scale):
    """The whole machine's processor time, since no parent is told that of a fork server."""

    def busy_s():
        user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
        return (user + nice + system) / os.sysconf("SC_CLK_TCK")

    before_s = busy_s()
    report("run", ["run"])
    print(f"{'run, processor time':<44}{busy_s() - before_s:8.2f} s")


@contextlib.contextmanager
def empty_project():
    """A working folder with a registry of its own, so that the user's is never touched."""
    for variable in ("ROADRANK_HOME", "MLFLOW_TRACKING_URI"):
        os.environ.pop(variable, None)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


PARTS = {
    part.__name__.rstrip("_"): part
    for part in (
        start,
        prioritize,
        import_,
        python,
        train,
        sweep,
        evaluate,
        compare,
        record,
        year,
        run,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--scale", type=int, default=1)
    arguments = parser.parse_args()
    for part in arguments.parts:
        with empty_project():
            PARTS[part](arguments.scale)
