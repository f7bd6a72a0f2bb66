"""Recording results that were made elsewhere: in files, or in another record."""

import logging
import time
from collections import Counter
from dataclasses import replace

import numpy as np

from roadrank.errors import require
from roadrank.results import copies, recorded
from roadrank.results.conditions import SET_UP_NUMBERS
from roadrank.results.database import Database
from roadrank.results.location import URI_VARIABLE
from roadrank.results.testset import TestSet
from roadrank.text.escaping import counted

log = logging.getLogger(__name__)

# A recorded run always has its time, so these tell it from every other.
_RUN_IDENTITY = ["id", "road", "outcome", "run_at", "duration_s", "software", "branch"]
_RUN_IDENTITY += [*SET_UP_NUMBERS, "params"]
_ROWS_AT_ONCE = 2_000  # with trajectories, some megabytes


def add_results(name: str, results: TestSet) -> int:
    """Gives how many were new. A run whose time is not known gets the present one."""
    source = np.where(results.source == "", "a stored data set", results.source)
    results = replace(results, source=source)

    database = Database.of(name)
    with database.writing() as connection:
        old = recorded.read_within(database, connection, trajectories=False)
        known = copies.held_already(old, results)
        new = results.take(~known).records()
        recorded.insert(database, connection, new, now=round(time.time(), 3))

    if known.any():
        log.warning(
            "Left out %s that the record holds already. For a rerun, give its time with --at",
            counted(int(known.sum()), "result"),
        )
    return len(new)


def upload(name: str) -> int:
    """Copies the local record into the shared one, whole. Gives how many runs were new there."""
    local = Database.local(name)
    shared = Database.of(name)
    require(
        shared.file is None,
        f"{URI_VARIABLE} is not set; set it to the shared database, as postgresql://user@host/db",
    )
    require(
        local.file is not None and local.file.exists(),
        f"there is no local record at {local}; check --model-name and the working folder",
    )
    names = [column.name for column in local.tables.runs.c if column.name != "number"]

    added = 0
    with local.reading() as source, shared.writing() as target:
        identities = recorded.select_runs(shared, shared.version(target), _RUN_IDENTITY)
        held = Counter(map(tuple, target.execute(identities)))
        # Beside runs that are there already, these must be sorted in by their own times.
        changes = {"record": shared.record} | ({"timed_when_recorded": 0} if held else {})

        for roads in source.execute(local.tables.roads.select()).partitions(_ROWS_AT_ONCE):
            rows = [road._asdict() for road in roads]
            target.execute(shared.insert_if_new(shared.tables.roads), rows)

        runs = source.execute(recorded.select_runs(local, local.version(source), names))
        for batch in runs.mappings().partitions(_ROWS_AT_ONCE):
            new = []
            for run in batch:
                identity = tuple(run[column] for column in _RUN_IDENTITY)
                if held[identity]:
                    held[identity] -= 1
                else:
                    new.append(dict(run) | changes)
            if new:
                target.execute(shared.tables.runs.insert(), new)
            added += len(new)
    return added
