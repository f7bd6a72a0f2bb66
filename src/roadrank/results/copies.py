"""Telling a run that was read twice from a rerun that ended the same way."""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable
from pathlib import PurePath

import numpy as np

from roadrank.arrays import Bools, Ints
from roadrank.results.testset import COPY, NO_RESULT, SET_UP, Result, TestSet
from roadrank.roads.geometry import lengths_m
from roadrank.roads.identity import RoadIndex, signatures_of

log = logging.getLogger(__name__)


def merged(runs: list[Result], paths: list[PurePath], file_of: Ints, stored: Bools) -> TestSet:
    """Each run once, and each test once at least, under an id that no other road has."""
    tests = TestSet.of(runs)
    dropped = stored_already(runs, file_of, stored)
    rows = np.flatnonzero(~dropped)
    tests.outcome[rows[measured_already(tests.take(~dropped), file_of[rows], stored[rows])]] = COPY
    if count := (tests.outcome == COPY).sum() + (dropped & tests.has_result).sum():
        log.warning(
            "Left out %d results that are copies: the same run was read more than once", count
        )

    by_id: dict[str, list[int]] = defaultdict(list)
    for row in rows.tolist():
        by_id[runs[row].id].append(row)
    for test_id, same_id in by_id.items():
        if len(same_id) == 1:
            continue
        file_with: dict[bytes, int] = {}
        for row in sorted(same_id, key=lambda row: tests.outcome[row] < 0):
            road = runs[row].road.tobytes()
            dropped[row] = road in file_with and (
                tests.outcome[row] == COPY
                or (tests.outcome[row] == NO_RESULT and file_with[road] != file_of[row])
            )
            file_with.setdefault(road, file_of[row])
        if len(set(file_with.values())) > 1:
            one_data_set = len({file_of[row] for row in same_id if stored[row]}) == 1
            for row in same_id:
                if not (stored[row] and one_data_set):
                    tests.ids[row] = f"{paths[file_of[row]]}:{test_id}"
    return tests.take(~dropped)


def content(run: Result) -> Hashable:
    """Without the id, which depends on the files that were read beside it."""
    return hash(run.road.tobytes()), run.outcome, str(run.duration_s)


def stored_already(runs: list[Result], file_of: Ints, stored: Bools) -> Bools:
    """The runs whose source and content stand in another file too, with no time or version that differs.

    Equal runs of one source are reruns, so they are matched one for one. Data format 1 kept no source: such a run
    gives way to an equal one that has a source.
    """
    copies = np.zeros(len(runs), bool)
    if not stored.any() or not file_of.any():
        return copies
    kept: dict[Hashable, list[int]] = defaultdict(list)  # rows, by source and content
    unmatched: dict[
        Hashable, list[int]
    ] = {}  # the same, of those that one file has not matched yet
    for row in np.lexsort(
        (file_of, np.array([bool(run.source) for run in runs]), ~stored)
    ).tolist():
        run = runs[row]
        key, stamps = (run.source, own := content(run)), _stamps(run)
        if (earlier := unmatched.get((file_of[row], key))) is None:
            earlier = unmatched[file_of[row], key] = kept[key].copy()
        if (
            match := next((old for old in earlier if _agree(stamps, _stamps(runs[old]))), None)
        ) is not None:
            earlier.remove(match)
            copies[row] = True
            continue
        kept[key].append(row)
        if run.source and kept.get(("", own)):
            copies[kept["", own].pop()] = True
    return copies


def _stamps(run: Result) -> tuple[object, ...]:
    return None if np.isnan(run.run_at) else run.run_at, run.software or None


def measured_already(tests: TestSet, file_of: Ints, stored: Bools) -> Bools:
    """The runs with the road, outcome and measured duration of another, and no time, version or set-up that differs.

    The runs of one stored data set are never copies of each other.
    """
    copies = np.zeros(len(tests), bool)
    rows = np.flatnonzero(tests.has_result & (tests.duration_s > 0))
    _, group, sizes = np.unique(tests.duration_s[rows], return_inverse=True, return_counts=True)
    rows = rows[sizes[group] > 1]
    if not len(rows) or (stored.all() and not file_of.any()):
        return copies
    rows = rows[np.isfinite(lengths_m(tests.roads.take(rows)))]
    signatures = signatures_of(tests.roads.take(rows))
    road = dict(
        zip(rows.tolist(), RoadIndex(signatures).first_match(signatures).tolist(), strict=True)
    )
    columns = [getattr(tests, name).tolist() for name in ("run_at", "software", *SET_UP)]
    facts = {
        row: tuple(c[row] if c[row] == c[row] and c[row] != "" else None for c in columns)
        for row in road
    }
    # For each run, the facts and the file of the rows that are kept, grouped by which facts they lack.
    kept: dict[Hashable, dict[tuple[bool, ...], dict[tuple[object, ...], int]]] = defaultdict(dict)
    for row in sorted(
        road, key=lambda row: (not stored[row], stored[row] * file_of[row], facts[row].count(None))
    ):
        own, run = (
            facts[row],
            kept[road[row], tests.outcome[row], tests.duration_s[row], tests.simulated[row]],
        )
        alike = run.setdefault(tuple(fact is None for fact in own), {})
        others = (
            file
            for part in run.values()
            if part is not alike
            for old, file in part.items()
            if _agree(own, old)
        )
        file = alike[own] if own in alike else next(others, None)
        copies[row] = file is not None and not (stored[row] and file == file_of[row])
        if not copies[row]:
            alike[own] = file_of[row]
    return copies


def _agree(first: tuple[object, ...], second: tuple[object, ...]) -> bool:
    return all(a is None or b is None or a == b for a, b in zip(first, second, strict=True))


def missing_from(old: TestSet, new: TestSet) -> int:
    """How many of the runs in `old` are not in `new`."""
    before, after = (
        Counter((content(run), _stamps(run)) for run in runs.records())
        for runs in (old.take(old.has_result), new)
    )
    return (before - after).total()
