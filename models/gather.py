"""Gathers the public results that the shipped champion learns from, each with the set-up that it was run under.

    python models/gather.py DATA_FOLDER OUT.parquet

The model card names the files.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from roadrank.results import store
from roadrank.results.conditions import CPS, SENSODAT, SetUp
from roadrank.results.files import read_tests
from roadrank.results.testset import SET_UP, TestSet
from roadrank.roads.identity import RoadIndex

SET_UPS = {
    "sensodat-*.json": SENSODAT,
    "frenetic.json.gz": CPS,
    "rilast.json.gz": SetUp(0.7, 70, 0.85),
    "scissor-towns.json": SetUp(max_speed_kmh=50),
    # SensoDat's settings on an installation that fails on other roads. With less stated, it gets a head of its own.
    "scissor-sample": SetUp(1.5, 120),
}
SEARCHES = (
    "frenetic.json.gz",
    "rilast.json.gz",
)  # a campaign's roads resemble each other; the others go by geometry


def known_set(folder, name):
    results = read_tests([folder / name]).results()
    if name == "frenetic.json.gz":
        results = with_logs(results, read_tests([folder / "frenetic-logs.json.gz"]).results())
    set_up = {
        column: np.full(len(results), value, float)
        for column, value in zip(SET_UP, SET_UPS[name], strict=True)
    }
    return replace(results, campaign=results.campaign * (name in SEARCHES), **set_up)


def with_logs(results, logs):
    """The logs are of the same roads. One that ended as its road's result did is taken to be of that run."""
    index = RoadIndex(logs.signatures)
    log_of = dict(zip(index.entry_of.tolist(), logs.records(), strict=True))
    pairs = zip(
        results.records(),
        map(log_of.get, index.first_match(results.signatures).tolist()),
        strict=True,
    )
    return TestSet.of(
        [
            log._replace(id=run.id, campaign=run.campaign)
            if log and log.outcome == run.outcome
            else run
            for run, log in pairs
        ]
    )


if __name__ == "__main__":
    store.write(
        TestSet.join([known_set(Path(sys.argv[1]), name) for name in SET_UPS]), Path(sys.argv[2])
    )
