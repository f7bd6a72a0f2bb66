"""Recorded results: one SQLite file for each model name, to which several processes can add at once."""

import hashlib
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roadrank.errors import UserError
from roadrank.results.testset import DRIVING, NO_RESULT, Result
from roadrank.system.places import check_name, recorded_file

FORMAT_VERSION = 2
_COLUMNS = (*Result._fields, "predicted_risk", "predicted_s", "model_sha256")
# What makes each format from the one before it.
_MIGRATIONS = [
    """
CREATE TABLE roads (digest TEXT PRIMARY KEY, points BLOB NOT NULL);
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL, road TEXT NOT NULL REFERENCES roads, outcome INTEGER NOT NULL,
    duration_s REAL, campaign TEXT, simulated INTEGER, risk_factor REAL, max_speed_kmh REAL, oob_tolerance REAL,
    valid INTEGER, source TEXT, run_at REAL, software TEXT, predicted_risk REAL, predicted_s REAL, model_sha256 TEXT
)
""",
    """
ALTER TABLE runs ADD min_oob_distance_m REAL;
ALTER TABLE runs ADD max_oob_share REAL;
ALTER TABLE runs ADD trajectory BLOB NOT NULL DEFAULT x''
""",
]
_NOT_IN_FORMAT_1 = dict(zip(DRIVING, ("NULL", "NULL", "x''"), strict=True))


class Prediction(NamedTuple):
    """What was expected of a run before it began."""

    risk: float = np.nan
    duration_s: float = np.nan
    model_sha256: str = ""


def name_in(source: str | Path) -> str | None:
    """The NAME of `results:/NAME`."""
    match = re.fullmatch(r"results:[/\\](.*)", str(source))
    return check_name(match[1]) if match else None


def add(name: str, runs: Sequence[Result], prediction: Prediction | None = None) -> None:
    """All of them or none. A run with no result stands for an attempt that ended in an error."""
    points = [run.road.astype("<c16").tobytes() for run in runs]
    digests = [hashlib.sha256(road).hexdigest()[:32] for road in points]
    rows = [
        (run.id, road, *run[2:], *(prediction or Prediction()))
        for run, road in zip(runs, digests, strict=True)
    ]
    with _opened(name, create=True) as store, store:
        store.executemany(
            "INSERT OR IGNORE INTO roads VALUES (?, ?)", zip(digests, points, strict=True)
        )
        store.executemany(
            f"INSERT INTO runs ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})",
            rows,
        )


def attempts(name: str) -> tuple[list[Result], list[Prediction]]:
    """Oldest first, errors included. The runs of one road share its array of points."""
    if not recorded_file(name).exists():
        return [], []
    with _opened(name) as store:
        if not (version := _version(store)):  # another process is making it
            return [], []
        columns = (
            [_NOT_IN_FORMAT_1.get(name, name) for name in _COLUMNS] if version == 1 else _COLUMNS
        )
        rows = store.execute(
            f"SELECT {', '.join(columns)} FROM runs ORDER BY run_at, number"
        ).fetchall()
        roads = {
            digest: np.frombuffer(points, "<c16")
            for digest, points in store.execute("SELECT * FROM roads")
        }
    rows = [
        [np.nan if value is None else value for value in row] for row in rows
    ]  # SQLite stores NaN as NULL
    return [Result(row[0], roads[row[1]], *row[2:-3]) for row in rows], [
        Prediction(*row[-3:]) for row in rows
    ]


def results(name: str) -> list[Result]:
    return [run for run in attempts(name)[0] if run.outcome != NO_RESULT]


@contextmanager
def _opened(name: str, create: bool = False) -> Iterator[sqlite3.Connection]:
    path = recorded_file(name)
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=120)) as store:
            version = _version(store)
            if version > FORMAT_VERSION:
                raise UserError(f"{path} has results format {version}; upgrade roadrank to read it")
            if create and version < FORMAT_VERSION:
                _migrate(store)
            yield store
    except sqlite3.Error as error:
        raise UserError(f"the recorded results in {path} failed: {error}") from error


def _version(store: sqlite3.Connection) -> int:
    return int(store.execute("PRAGMA user_version").fetchone()[0])


def _migrate(store: sqlite3.Connection) -> None:
    with store:
        store.execute(
            "BEGIN IMMEDIATE"
        )  # another process may be at it, so the version is read again after this
        for statement in ";".join(_MIGRATIONS[_version(store) :]).split(";"):
            store.execute(statement)
        store.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
