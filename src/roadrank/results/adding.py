"""Recording results that were made elsewhere."""

import logging
import time

import numpy as np
from filelock import FileLock

from roadrank.results import copies, recorded
from roadrank.results.testset import TestSet
from roadrank.system.places import recorded_file

log = logging.getLogger(__name__)


def add_results(name: str, results: TestSet) -> int:
    """Gives how many were new. A run whose time is not known gets the present one."""
    recorded_file(name).parent.mkdir(parents=True, exist_ok=True)
    new = [run._replace(source=run.source or "a stored data set") for run in results.records()]
    with FileLock(recorded_file(name).with_suffix(".lock")):
        old = recorded.results(name)
        file_of = np.repeat([0, 1], [len(old), len(new)])
        known = copies.stored_already(old + new, file_of, file_of == 0)[len(old) :]
        # Only a run with the same duration can be a copy, and a long record is large.
        durations = set(results.duration_s.tolist())
        timed = [run for run in old if run.duration_s in durations]
        file_of = np.repeat([0, 1], [len(timed), len(new)])
        known |= copies.measured_already(TestSet.of(timed + new), file_of, file_of >= 0)[
            len(timed) :
        ]
        now = round(time.time(), 3)
        runs = [run._replace(run_at=now) if np.isnan(run.run_at) else run for run in new]
        recorded.add(name, [run for run, is_known in zip(runs, known, strict=True) if not is_known])
    if known.any():
        log.warning("Left out %d results that are recorded already", known.sum())
    return int((~known).sum())
