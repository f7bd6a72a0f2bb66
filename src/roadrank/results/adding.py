"""Recording results that were made elsewhere."""

import logging
import time
from dataclasses import replace

import numpy as np
from filelock import FileLock

from roadrank.results import copies, recorded
from roadrank.results.testset import TestSet
from roadrank.system.places import recorded_file

log = logging.getLogger(__name__)


def add_results(name: str, results: TestSet) -> int:
    """Gives how many were new. A run whose time is not known gets the present one."""
    source = np.where(results.source == "", "a stored data set", results.source)
    results = replace(results, source=source)

    recorded_file(name).parent.mkdir(parents=True, exist_ok=True)
    with FileLock(recorded_file(name).with_suffix(".lock")):
        known = copies.held_already(recorded.read(name, trajectories=False), results)
        recorded.add(name, results.take(~known).records(), now=round(time.time(), 3))

    if known.any():
        log.warning("Left out %d results that are recorded already", known.sum())
    return int((~known).sum())
