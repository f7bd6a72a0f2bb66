"""Gathers the public results that the shipped champion learns from, each under its set-up.

    python models/gather.py DATA_FOLDER OUT.parquet

The model card names the files.
"""

import sys
from pathlib import Path

from roadrank.results import store
from roadrank.results.conditions import CPS, SENSODAT, Condition, SetUp
from roadrank.results.files import read_tests
from roadrank.results.testset import TestSet
from roadrank.roads.identity import RoadIndex

SET_UPS = {
    "sensodat-*.json": SENSODAT,
    "frenetic.json.gz": CPS,
    "rilast.json.gz": SetUp(0.7, 70, 0.85),
    "scissor-towns.json": SetUp(max_speed_kmh=50),
    # SensoDat's settings, on an installation that fails on other roads. The param gives it a head.
    "scissor-sample": SetUp(1.5, 120, params=(("installation", "scissor-sample"),)),
}
# In these sets a campaign's roads resemble each other. The others are split by geometry.
SEARCHES = ("frenetic.json.gz", "rilast.json.gz")


def known_set(folder: Path, name: str) -> TestSet:
    results = read_tests([folder / name]).results()
    if name == "frenetic.json.gz":
        logs = read_tests([folder / "frenetic-logs.json.gz"]).results()
        results = with_logs(results, logs)
    runs = [run.under(Condition(SET_UPS[name])) for run in results.records()]
    if name not in SEARCHES:
        runs = [run._replace(campaign="") for run in runs]
    return TestSet.of(runs)


def with_logs(results: TestSet, logs: TestSet) -> TestSet:
    """Replaces each run by the driving log of its road, if that log has the same outcome."""
    index = RoadIndex(logs.signatures)
    log_of_road = dict(zip(index.entry_of.tolist(), logs.records(), strict=True))
    roads = index.first_match(results.signatures).tolist()
    runs = []
    for run, road in zip(results.records(), roads, strict=True):
        log = log_of_road.get(road)
        if log is not None and log.outcome == run.outcome:
            runs.append(log._replace(id=run.id, campaign=run.campaign))
        else:
            runs.append(run)
    return TestSet.of(runs)


if __name__ == "__main__":
    data_folder, out = map(Path, sys.argv[1:])
    store.write(TestSet.join([known_set(data_folder, name) for name in SET_UPS]), out)
