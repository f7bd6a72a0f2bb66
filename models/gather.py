"""Gathers the public results that the shipped champion learns from, each under its set-up.

    python models/gather.py DATA_FOLDER OUT.parquet

The model card names the files.
"""

import sys
from pathlib import Path

from roadrank.ranking.blending import CAUTIOUS
from roadrank.results import store
from roadrank.results.conditions import CPS, SCISSOR, SENSODAT, Condition
from roadrank.results.files import read_tests
from roadrank.results.testset import TestSet

SET_UPS = {
    "sensodat-*.json": SENSODAT,
    "rilast.json.gz": CAUTIOUS,
    # Only its speed is known, which is that of SDC-Scissor's defaults.
    "scissor-towns.json": SCISSOR,
    "frenetic.json.gz": CPS,
    "scissor-sample": SENSODAT,  # on another installation
}
# Training on the other two made their own order no better: see the model card.
TRAINING_SETS = ("sensodat-*.json", "rilast.json.gz", "scissor-towns.json")
# In these sets a campaign's roads resemble each other. The others are split by geometry.
SEARCHES = ("frenetic.json.gz", "rilast.json.gz")


def known_set(folder: Path, name: str) -> TestSet:
    results = read_tests([folder / name]).results()
    runs = [run.under(Condition(SET_UPS[name])) for run in results.records()]
    if name not in SEARCHES:
        runs = [run._replace(campaign="") for run in runs]
    return TestSet.of(runs)


def training_results(folder: Path) -> TestSet:
    return TestSet.join([known_set(folder, name) for name in TRAINING_SETS])


if __name__ == "__main__":
    data_folder, out = map(Path, sys.argv[1:])
    store.write(training_results(data_folder), out)
