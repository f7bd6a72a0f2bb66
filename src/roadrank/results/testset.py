"""A set of tests, with their results where they have been run."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, Points, Texts
from roadrank.errors import UserError
from roadrank.results.filters import matching
from roadrank.roads.geometry import UNUSABLE, Roads, lengths_m
from roadrank.roads.identity import signatures_of
from roadrank.text.times import moment_text

log = logging.getLogger(__name__)

PASSED, FAILED, NO_RESULT = 0, 1, -1
COPY = -2  # a test that is still to be ordered, but whose run is counted under another id
SET_UP = (
    "risk_factor",
    "max_speed_kmh",
    "oob_tolerance",
)  # how a test was run, NaN where its file does not say
MARGINS = ("min_oob_distance_m", "max_oob_share")
DRIVING = (*MARGINS, "trajectory")  # how the car drove
GROUPINGS = ("campaign", "software", *SET_UP)


class Result(NamedTuple):
    """One test, as a reader or the simulator gives it."""

    id: str
    road: Points
    outcome: int = NO_RESULT
    duration_s: float = np.nan
    campaign: str = ""
    simulated: bool = False
    risk_factor: float = np.nan
    max_speed_kmh: float = np.nan
    oob_tolerance: float = np.nan
    valid: bool = True  # the simulator never drives an invalid test
    source: str = ""  # the file that it was first read from
    run_at: float = np.nan  # seconds since 1970, UTC
    software: str = ""  # the version under test
    min_oob_distance_m: float = (
        np.nan
    )  # the least that was left to the lane's edge; negative beyond it
    max_oob_share: float = np.nan  # the most of the car that was outside the lane
    trajectory: bytes = b""  # see roads/trajectories.py

    def without_result(self) -> "Result":
        return self._replace(
            **{name: self._field_defaults[name] for name in ("outcome", "duration_s", *DRIVING)}
        )


_COLUMNS: dict[str, type] = {name: Result.__annotations__[name] for name in Result._fields[2:]} | {
    "outcome": np.int8
}


@dataclass(frozen=True)
class TestSet:
    """The fields of `Result` as columns."""

    __test__ = False  # not a class for pytest to collect

    ids: Texts
    roads: Roads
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

    @classmethod
    def of(cls, records: Sequence[Result]) -> "TestSet":
        columns: dict[str, Any] = {
            name: np.array(
                [getattr(r, name) for r in records], object if kind in (str, bytes) else kind
            )
            for name, kind in _COLUMNS.items()
        }
        return cls(
            np.array([r.id for r in records], object),
            Roads.of([r.road for r in records]),
            **columns,
        )

    @classmethod
    def join(cls, parts: Sequence["TestSet"]) -> "TestSet":
        columns = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("ids", *_COLUMNS)
        }
        return cls(roads=Roads.join([part.roads for part in parts]), **columns)

    def __len__(self) -> int:
        return len(self.ids)

    def records(self) -> list[Result]:
        columns = (getattr(self, name) for name in _COLUMNS)
        roads = (self.roads[row] for row in range(len(self)))
        return list(map(Result, self.ids, roads, *(column.tolist() for column in columns)))

    def take(self, rows: Ints | Bools) -> "TestSet":
        if rows.dtype == bool and rows.all():
            return self
        columns = {f.name: getattr(self, f.name)[rows] for f in fields(self) if f.name != "roads"}
        return TestSet(roads=self.roads.take(rows), **columns)

    def where(self, wanted: Mapping[str, Any]) -> "TestSet":
        """The tests whose columns meet these conditions, or lists of them: see `filters.matching`."""
        kept = np.ones(len(self), bool)
        for key, choices in wanted.items():
            if (name := {"version": "software", "time": "run_at"}.get(key, key)) not in (
                *GROUPINGS,
                "run_at",
            ):
                raise UserError(
                    f"tests can be filtered by {', '.join(GROUPINGS)} and run_at, not by {name!r}"
                )
            column = getattr(self, name)
            kept &= matching(
                name,
                column,
                [str(choice) for choice in (choices if isinstance(choices, list) else [choices])],
            )
            if len(self) and not kept.any():
                shown = {
                    moment_text(v, "%Y-%m-%d")
                    if name == "run_at"
                    else f"{v:g}"
                    if name in SET_UP
                    else v
                    for v in column
                }
                raise UserError(
                    f"no test is left with {name} {choices!r}; there are {', '.join(sorted(shown)[:20])}"
                )
        return self.take(kept)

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
        return (
            "real"
            if not self.simulated.any()
            else "simulated"
            if self.simulated.all()
            else "partly simulated"
        )

    @cached_property
    def signatures(self) -> Floats:
        """One for each test, in a set that came from `results`."""
        return signatures_of(self.roads)

    @cached_property
    def fingerprint(self) -> str:
        """The same wherever the files lie. Without the facts that a later format added, it is what the earlier gave."""
        digest = hashlib.sha256(json.dumps([self.ids.tolist(), self.campaign.tolist()]).encode())
        amounts = [np.nan_to_num(getattr(self, name), nan=-1) for name in ("duration_s", *SET_UP)]
        for column in (
            self.roads.points,
            self.roads.offsets,
            self.outcome,
            self.simulated,
            *amounts,
        ):
            digest.update(np.ascontiguousarray(column).data)
        if any(self.software) or np.isfinite(self.run_at).any():
            digest.update(json.dumps([self.software.tolist(), self.run_at.tolist()]).encode())
        if any(self.trajectory) or any(np.isfinite(getattr(self, name)).any() for name in MARGINS):
            digest.update(json.dumps([getattr(self, name).tolist() for name in MARGINS]).encode())
            for trajectory in self.trajectory:
                digest.update(trajectory)
        return digest.hexdigest()[:16]

    def results(self) -> "TestSet":
        """The tests that can be learned from and judged on: those that passed or failed, on a usable road."""
        has_result, usable = self.has_result, np.isfinite(lengths_m(self.roads))
        kept = has_result & usable
        if not len(self):
            raise UserError(
                "no result is recorded yet; `roadrank execute` and `roadrank results add` record them"
            )
        if not kept.any():
            raise UserError(
                f"none of the {len(self):,} tests has both a PASS or FAIL outcome and a usable road"
            )
        if never_run := (self.outcome == NO_RESULT).sum():
            log.warning("Left out %d tests that are invalid or were never run", never_run)
        if len(odd := self.ids[has_result & ~usable]):
            log.warning("Left out %d tests, such as %r, because %s", len(odd), odd[0], UNUSABLE)
        return self.take(kept)
