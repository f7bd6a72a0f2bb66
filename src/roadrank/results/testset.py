"""A set of tests, with their results where they have been run."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, Texts, factorize, group_numbers
from roadrank.errors import UserError, require
from roadrank.results.conditions import (
    DEFAULT_BRANCHES,
    SET_UP_NUMBERS,
    UNKNOWN,
    SetUp,
    params_in,
)
from roadrank.results.filters import GROUPINGS, matching_rows
from roadrank.results.fingerprint import fingerprint_of
from roadrank.results.location import HOW_TO_RECORD
from roadrank.results.result import COLUMNS, FAILED, NO_RESULT, Result
from roadrank.roads.families import Families, shapes_of
from roadrank.roads.geometry import UNUSABLE, Roads, distinct_roads, lengths_m
from roadrank.roads.identity import SIGNATURE_SIZE, road_numbers, signatures_of
from roadrank.text.escaping import counted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TestSet:
    """The fields of `Result` as columns. Each road is held once, however often it was run."""

    __test__ = False  # not a class for pytest to collect

    ids: Texts
    distinct_roads: Roads
    road_index: Ints  # where each row's points are in `distinct_roads`; see also `road_number`
    outcome: Ints
    duration_s: Floats
    campaign: Texts
    simulated: Bools
    risk_factor: Floats
    max_speed_kmh: Floats
    oob_tolerance: Floats
    valid: Bools
    source: Texts
    run_at: Floats
    software: Texts
    min_oob_distance_m: Floats
    max_oob_share: Floats
    trajectory: Texts
    params: Texts
    branch: Texts
    sorted_at: Floats

    @classmethod
    def of(cls, results: Sequence[Result]) -> "TestSet":
        ids = np.array([result.id for result in results], object)
        roads, road_index = distinct_roads([result.road for result in results])
        columns: dict[str, Any] = {
            name: np.array([getattr(result, name) for result in results], dtype)
            for name, dtype in COLUMNS.items()
        }
        return cls(ids, roads, road_index, **columns)

    @classmethod
    def join(cls, parts: Sequence["TestSet"]) -> "TestSet":
        if len(parts) < 2:
            return parts[0] if parts else cls.of([])
        roads, new_index = distinct_roads([road for part in parts for road in part.distinct_roads])
        starts = np.cumsum([0, *(len(part.distinct_roads) for part in parts)])
        old_index = [part.road_index + start for part, start in zip(parts, starts, strict=False)]
        columns = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("ids", *COLUMNS)
        }
        return cls(distinct_roads=roads, road_index=new_index[np.concatenate(old_index)], **columns)

    def __len__(self) -> int:
        return len(self.ids)

    def records(self) -> list[Result]:
        roads = [self.distinct_roads[index] for index in self.road_index.tolist()]
        columns = [getattr(self, name).tolist() for name in COLUMNS]
        return list(map(Result, self.ids, roads, *columns))

    def take(self, rows: Ints | Bools) -> "TestSet":
        if rows.dtype == bool and rows.all():
            return self
        kept_roads, road_index = factorize(self.road_index[rows].tolist())
        roads = self.distinct_roads.subset(np.array(kept_roads, np.int64))
        columns = {name: getattr(self, name)[rows] for name in ("ids", *COLUMNS)}
        return TestSet(distinct_roads=roads, road_index=road_index, **columns)

    def with_roads(self, roads: Roads) -> "TestSet":
        """The same rows on other roads, one for each."""
        return replace(self, distinct_roads=roads, road_index=np.arange(len(roads)))

    def results(self) -> "TestSet":
        """The tests to learn from and evaluate on: those that passed or failed on a usable road."""
        if not len(self):
            raise UserError(f"no result is recorded yet; {HOW_TO_RECORD}")
        if not self.has_result.any():
            raise UserError(
                f"there is no result in {counted(len(self), 'test')}; "
                "a result has a test_outcome of PASS or FAIL, or has_failed"
            )
        kept = self.has_result & self.usable
        require(bool(kept.any()), f"no result has a usable road; {UNUSABLE}")
        never_run = self.outcome == NO_RESULT
        if never_run.any():
            message = "Left out %s with no result: never run, invalid, or ended in an error"
            log.warning(message, counted(int(never_run.sum()), "test"))
        unusable = self.ids[self.has_result & ~self.usable]
        if len(unusable):
            message = "Left out %s, such as %r, because %s"
            log.warning(message, counted(len(unusable), "test"), unusable[0], UNUSABLE)
        return self.take(kept)

    # Outcomes

    @property
    def failed(self) -> Bools:
        return np.equal(self.outcome, FAILED)

    @property
    def has_result(self) -> Bools:
        return np.greater(self.outcome, NO_RESULT)

    @property
    def timed(self) -> bool:
        return bool(np.isfinite(self.duration_s).all())

    @property
    def origin(self) -> str:
        """The word that reports use for these results."""
        if not self.simulated.any():
            return "real"
        return "simulated" if self.simulated.all() else "partly simulated"

    # Roads. Each of these has an entry for every row, and is computed once for each road.

    @cached_property
    def roads(self) -> Roads:
        """A road for each row. This copies the points of every rerun, unlike `distinct_roads`."""
        if np.array_equal(self.road_index, np.arange(len(self.distinct_roads))):
            return self.distinct_roads
        return self.distinct_roads.take(self.road_index)

    @property
    def length_m(self) -> Floats:
        """NaN for an unusable road."""
        return self._distinct_lengths_m[self.road_index]

    @property
    def usable(self) -> Bools:
        return np.isfinite(self.length_m)

    @cached_property
    def signatures(self) -> Floats:
        """[rows, 6], by which a road is recognised in other data. NaN for an unusable road."""
        return self._distinct_signatures[self.road_index]

    @cached_property
    def road_number(self) -> Ints:
        """A number that is shared by the roads of one shape, wherever they lie on the map.

        Use it to tell reruns. `road_index` is shared only by rows with exactly the same points.
        """
        usable = np.isfinite(self._distinct_lengths_m)
        numbers = np.empty(len(usable), np.int64)
        numbers[usable] = road_numbers(self._distinct_signatures[usable])
        numbers[~usable] = np.arange(usable.sum(), len(usable))
        return numbers[self.road_index]

    @cached_property
    def families(self) -> Families:
        shapes = shapes_of(self.distinct_roads)[self.road_index]
        return Families.of(shapes, self.signatures, self.road_number)

    @property
    def family(self) -> Ints:
        """A number that is shared by the roads of one family, such as a search's mutants."""
        return self.families.number

    @cached_property
    def _distinct_lengths_m(self) -> Floats:
        return lengths_m(self.distinct_roads)

    @cached_property
    def _distinct_signatures(self) -> Floats:
        signatures = np.full((len(self.distinct_roads), SIGNATURE_SIZE), np.nan, np.float32)
        signatures[np.isfinite(self._distinct_lengths_m)] = signatures_of(self.distinct_roads)
        return signatures

    # Conditions and time

    @property
    def set_ups(self) -> list[SetUp]:
        """The distinct set-ups of the rows, each completed, or else UNKNOWN."""
        return self._factorized_set_ups[0]

    @property
    def set_up_index(self) -> Ints:
        """For each row, its set-up in `set_ups`."""
        return self._factorized_set_ups[1]

    @property
    def usual_set_up(self) -> SetUp:
        """The commonest that is stated, or else UNKNOWN."""
        commonest_first = np.argsort(-np.bincount(self.set_up_index), kind="stable")
        set_ups = [self.set_ups[index] for index in commonest_first]
        return next((set_up for set_up in set_ups if set_up.stated), UNKNOWN)

    @cached_property
    def _factorized_set_ups(self) -> tuple[list[SetUp], Ints]:
        columns = [getattr(self, name) for name in (*SET_UP_NUMBERS, "params")]
        _, group = factorize(group_numbers(*columns).tolist())
        first_rows = np.unique(group, return_index=True)[1]
        set_ups, index_of_group = factorize(self._set_up_at(row) for row in first_rows.tolist())
        return set_ups, index_of_group[group]

    def _set_up_at(self, row: int) -> SetUp:
        numbers = {name: float(getattr(self, name)[row]) for name in SET_UP_NUMBERS}
        stated = {name: value for name, value in numbers.items() if not np.isnan(value)}
        return SetUp(**stated, params=params_in(self.params[row])).completed()

    @cached_property
    def on_default_branch(self) -> Bools:
        return np.isin(self.branch, DEFAULT_BRANCHES)

    @cached_property
    def chronological(self) -> Ints:
        """The rows, oldest run first, with undated runs before all others.

        Where files give the same time or none, the versions' names decide, so v10 follows v9.
        """
        from_record = np.isfinite(self.sorted_at)
        time = np.nan_to_num(np.where(from_record, self.sorted_at, self.run_at), nan=-np.inf)
        versions, version_index = factorize(self.software.tolist())
        padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in versions]
        name_rank = np.argsort(np.argsort(np.array(padded, object)))[version_index]
        return np.lexsort((np.where(from_record, 0, name_rank), time))

    # Filters and identity

    def labels(self, column: str) -> list[str]:
        """Each row's value in a column to split by, as text."""
        if column not in GROUPINGS:
            raise UserError(
                f"data.split_by is geometry or one of {', '.join(GROUPINGS)}, not {column!r}"
            )
        return [str(value) for value in getattr(self, column).tolist()]

    def where(self, wanted: Mapping[str, Any]) -> "TestSet":
        """The tests whose columns meet these criteria, or lists of them: see filters.py."""
        return self.take(matching_rows(self, wanted))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, which is the same wherever the files lie."""
        return fingerprint_of(self)
