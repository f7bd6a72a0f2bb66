"""Telling a run that was read twice from a rerun that ended the same way.

A run is a copy in two cases only. It has the source file and the content of a run in a stored data
set. Or it has the road, the outcome and the finely measured duration of another run. In both cases,
the two must not differ in their time or their condition.
"""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from roadrank.arrays import Bools, Ints, group_numbers
from roadrank.results.conditions import SET_UP_NUMBERS
from roadrank.results.result import COPY, NO_RESULT, is_unstated
from roadrank.results.testset import TestSet
from roadrank.text.escaping import counted

log = logging.getLogger(__name__)

Facts = tuple[object, ...]  # of one run, with None for each that it does not state

_TIME_AND_CONDITION = ("run_at", "software", "branch", *SET_UP_NUMBERS, "params")
# A clock that counts hundredths of a second shows them in nine runs of ten, and a simulator with
# steps of 0.05 s in half of its runs.
_SHARE_WITH_HUNDREDTHS = 1 / 3


@dataclass(frozen=True)
class Provenance:
    """Where each row of a test set was just read from."""

    file_number: Ints
    stored: Bools  # whether that file is a stored data set or the record

    def take(self, rows: Ints | Bools) -> "Provenance":
        return Provenance(self.file_number[rows], self.stored[rows])


def without_copies(tests: TestSet, provenance: Provenance, paths: Sequence[PurePath]) -> TestSet:
    """Each run once, and each test once at least, under an id that no other road has."""
    if provenance.stored.all() and len(np.unique(provenance.file_number)) < 2:
        return tests

    same_source = _has_same_source(tests, provenance)
    copy_count = (same_source & tests.has_result).sum()
    tests = tests.take(~same_source)
    provenance = provenance.take(~same_source)

    same_duration = _has_same_duration(tests, provenance)
    copy_count += same_duration.sum()
    tests = replace(tests, outcome=np.where(same_duration, np.int8(COPY), tests.outcome))

    if copy_count:
        message = "Left out %s, because the same run was read more than once"
        log.warning(message, counted(int(copy_count), "result"))
    return _with_distinct_ids(tests, provenance, paths)


def held_already(old: TestSet, new: TestSet) -> Bools:
    """Which of the new runs are copies of old ones."""
    both = TestSet.join([old, new])
    is_new = np.arange(len(both)) >= len(old)
    file_number = is_new.astype(np.int64)
    same_source = _has_same_source(both, Provenance(file_number, stored=~is_new))
    same_duration = _has_same_duration(both, Provenance(file_number, np.ones(len(both), bool)))
    return (same_source | same_duration)[is_new]


def missing_from(old: TestSet, new: TestSet) -> int:
    """How many of the runs in `old` are not in `new`."""
    old = old.take(old.has_result)
    both = TestSet.join([old, new])
    stamps = [getattr(both, name) for name in ("run_at", "software", "branch")]
    run = group_numbers(both.road_index, both.outcome, both.duration_s, *stamps).tolist()
    return (Counter(run[: len(old)]) - Counter(run[len(old) :])).total()


def _has_same_source(tests: TestSet, provenance: Provenance) -> Bools:
    """The runs whose source and content stand in another file too.

    Equal runs of one source are reruns, so they are matched one for one. Data format 1 kept no
    source: such a run gives way to an equal one that has a source.
    """
    is_copy = np.zeros(len(tests), bool)
    if not provenance.stored.any():
        return is_copy

    content = group_numbers(tests.road_index, tests.outcome, tests.duration_s)
    rows = np.flatnonzero(_varies_within(content, provenance.file_number))
    has_source = tests.source[rows] != ""
    stored_first = np.lexsort((provenance.file_number[rows], has_source, ~provenance.stored[rows]))
    stamps = _facts_by_row(tests, rows)

    kept: dict[Hashable, list[int]] = defaultdict(list)  # rows, by source and content
    unmatched: dict[Hashable, list[int]] = {}  # for each file, the kept rows that it hasn't matched
    for row in rows[stored_first].tolist():
        key = (tests.source[row], content[row])
        file_and_key = (provenance.file_number[row], key)
        if file_and_key not in unmatched:
            unmatched[file_and_key] = kept[key].copy()
        candidates = unmatched[file_and_key]

        match = next((other for other in candidates if _agree(stamps[row], stamps[other])), None)
        if match is not None:
            candidates.remove(match)
            is_copy[row] = True
            continue

        kept[key].append(row)
        without_source = kept["", content[row]]
        if tests.source[row] and without_source:
            is_copy[without_source.pop()] = True
    return is_copy


def _has_same_duration(tests: TestSet, provenance: Provenance) -> Bools:
    """The runs with the road, outcome and finely measured duration of another.

    The runs of one stored data set are never copies of each other.
    """
    is_copy = np.zeros(len(tests), bool)
    # Each row that is not stored is a unit of its own, and so is each stored file.
    unit = np.where(provenance.stored, provenance.file_number, -1 - np.arange(len(tests)))
    timed = np.flatnonzero(tests.has_result & (tests.duration_s > 0))
    rows = timed[_varies_within(group_numbers(tests.duration_s[timed]), unit[timed])]
    if not len(rows):
        return is_copy

    rows = rows[_is_finely_timed(tests)[rows] & tests.usable[rows]]
    columns = (tests.road_number, tests.outcome, tests.duration_s, tests.simulated)
    run = group_numbers(*(column[rows] for column in columns))

    for equal_runs in _groups(rows, run, _varies_within(run, unit[rows])):
        facts = _facts_by_row(tests, equal_runs)
        is_copy[_copies_among(facts, unit)] = True
    return is_copy


def _copies_among(facts: dict[int, Facts], unit: Ints) -> list[int]:
    """Of runs that are equal but for these facts. Stored ones are kept, then the best described."""

    def keeping_order(row: int) -> tuple[bool, int, int]:
        return unit[row] < 0, max(unit[row], 0), facts[row].count(None)

    copies = []
    # The unit of each kept run, by which facts it lacks and then by its facts. Runs that lack the
    # same facts agree only if they are equal, so a long series of nights needs no search.
    kept: dict[tuple[bool, ...], dict[Facts, int]] = defaultdict(dict)
    for row in sorted(facts, key=keeping_order):
        lacking_the_same = kept[tuple(fact is None for fact in facts[row])]
        agreeing_units = (
            other_unit
            for others in kept.values()
            if others is not lacking_the_same
            for other_facts, other_unit in others.items()
            if _agree(facts[row], other_facts)
        )
        original_unit = lacking_the_same.get(facts[row])
        if original_unit is None:
            original_unit = next(agreeing_units, unit[row])

        if original_unit == unit[row]:
            lacking_the_same[facts[row]] = unit[row]
        else:
            copies.append(row)
    return copies


def _is_finely_timed(tests: TestSet) -> Bools:
    """Whether a duration was measured to hundredths of a second or finer.

    A round one such as 61.0 was, if the others in its file were. A file of one run is taken
    together with its folder.
    """
    tenths = tests.duration_s * 10
    has_hundredths = np.abs(tenths - tenths.round()) > 1e-3

    source = group_numbers(tests.source)
    alone = np.bincount(source)[source] == 1
    batch_name = tests.source.copy()
    batch_name[alone] = [os.path.dirname(path) for path in tests.source[alone]]  # noqa: PTH120
    batch = group_numbers(batch_name)
    share = np.bincount(batch, has_hundredths) / np.bincount(batch)
    return has_hundredths | (share[batch] >= _SHARE_WITH_HUNDREDTHS)


def _with_distinct_ids(
    tests: TestSet, provenance: Provenance, paths: Sequence[PurePath]
) -> TestSet:
    """Drops the rows that only repeat a test, and puts its file before an id that clashes."""
    ids = tests.ids.copy()
    dropped = np.zeros(len(tests), bool)
    id_number = group_numbers(tests.ids)
    has_copy = np.isin(id_number, id_number[tests.outcome == COPY])
    in_several_files = _varies_within(id_number, provenance.file_number)

    for rows in _groups(np.arange(len(tests)), id_number, has_copy | in_several_files):
        file_of_road: dict[int, int] = {}
        results_first = rows[np.argsort(~tests.has_result[rows], kind="stable")]
        for row in results_first.tolist():
            road = tests.road_index[row]
            file = provenance.file_number[row]
            if road not in file_of_road:
                file_of_road[road] = file
            elif tests.outcome[row] == NO_RESULT:
                dropped[row] = file != file_of_road[road]
            else:
                dropped[row] = tests.outcome[row] == COPY

        if len(set(file_of_road.values())) > 1:
            stored = provenance.stored[rows]
            in_one_data_set = len(set(provenance.file_number[rows[stored]])) == 1
            for row in rows[~stored] if in_one_data_set else rows:
                ids[row] = f"{paths[provenance.file_number[row]]}:{ids[row]}"
    return replace(tests, ids=ids).take(~dropped)


def _varies_within(group: Ints, values: Ints) -> Bools:
    """For each row, whether its group holds more than one value."""
    one_value = np.zeros(group.max(initial=0) + 1, np.int64)
    one_value[group] = values
    return np.bincount(group, values != one_value[group])[group] > 0


def _groups(rows: Ints, group: Ints, wanted: Bools) -> Iterator[Ints]:
    """The wanted rows of each group."""
    order = np.argsort(group[wanted], kind="stable")
    if len(order):
        starts = np.flatnonzero(np.diff(group[wanted][order])) + 1
        yield from np.split(rows[wanted][order], starts)


def _facts_by_row(tests: TestSet, rows: Ints) -> dict[int, Facts]:
    """The time and the condition. A set-up without params differs from every one with some."""
    states_set_up = np.isfinite([getattr(tests, name)[rows] for name in SET_UP_NUMBERS]).any(axis=0)
    columns = []
    for name in _TIME_AND_CONDITION:
        values = getattr(tests, name)[rows].astype(object)
        unstated = is_unstated(values)
        if name == "params":
            unstated &= ~states_set_up
        values[unstated] = None
        columns.append(values.tolist())
    return dict(zip(rows.tolist(), zip(*columns, strict=True), strict=True))


def _agree(first: Facts, second: Facts) -> bool:
    pairs = zip(first, second, strict=True)
    return all(one is None or other is None or one == other for one, other in pairs)
