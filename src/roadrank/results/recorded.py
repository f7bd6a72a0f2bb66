"""The record: one SQLite file of runs for each model name. Several processes can add at once."""

import hashlib
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats, factorize
from roadrank.errors import UserError
from roadrank.results.testset import COLUMNS, NO_RESULT, Result, TestSet
from roadrank.roads.geometry import Roads
from roadrank.system.places import check_name, recorded_file

FORMAT_VERSION = 3

_POINT_TYPE = "<c16"
_LOCK_WAIT_S = 120  # far longer than the largest `results add` holds the file
_ROWS_AT_ONCE = 20_000  # keeps the Python objects of a long record to a few megabytes

_FORMAT_2 = [
    "CREATE TABLE roads (digest TEXT PRIMARY KEY, points BLOB NOT NULL)",
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL, road TEXT NOT NULL REFERENCES roads,
        outcome INTEGER NOT NULL, duration_s REAL, campaign TEXT, simulated INTEGER,
        risk_factor REAL, max_speed_kmh REAL, oob_tolerance REAL, valid INTEGER, source TEXT,
        run_at REAL, software TEXT, predicted_risk REAL, predicted_s REAL, model_sha256 TEXT,
        min_oob_distance_m REAL, max_oob_share REAL, trajectory BLOB NOT NULL DEFAULT x''
    )""",
]
_FORMAT_2_TO_3 = [
    "ALTER TABLE runs ADD params TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE runs ADD branch TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE runs ADD added_undated INTEGER NOT NULL DEFAULT 0",
]
_STORED_FIELDS = [name for name in COLUMNS if name != "sorted_at"]
_PREDICTION_COLUMNS = ["predicted_risk", "predicted_s", "model_sha256"]


class Prediction(NamedTuple):
    """What was expected of a run before it began."""

    risk: float = np.nan
    duration_s: float = np.nan
    model_sha256: str = ""


def name_in(source: str | Path) -> str | None:
    """The NAME of `results:/NAME`."""
    match = re.fullmatch(r"results:[/\\](.*)", str(source))
    return check_name(match[1]) if match else None


def add(
    name: str,
    runs: Sequence[Result],
    prediction: Prediction | None = None,
    now: float = np.nan,
) -> None:
    """Adds all of them or none. A run with no result stands for one that ended in an error.

    A run with no time is given `now`.
    """
    roads = {}
    rows = []
    for run in runs:
        points = run.road.astype(_POINT_TYPE).tobytes()
        digest = hashlib.sha256(points).hexdigest()[:32]
        roads[digest] = points
        undated = bool(np.isnan(run.run_at))
        dated = run._replace(run_at=now) if undated else run
        fields = [getattr(dated, field) for field in _STORED_FIELDS]
        rows.append((run.id, digest, undated, *fields, *(prediction or Prediction())))

    columns = ["id", "road", "added_undated", *_STORED_FIELDS, *_PREDICTION_COLUMNS]
    insert = f"INSERT INTO runs ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    recorded_file(name).parent.mkdir(parents=True, exist_ok=True)
    with _opened(name) as database:
        _migrate(database)
        with database:
            database.executemany("INSERT OR IGNORE INTO roads VALUES (?, ?)", roads.items())
            database.executemany(insert, rows)


def read(name: str, errors: bool = False, trajectories: bool = True) -> TestSet:
    """The runs, oldest first. With `errors`, also those that ended in one."""
    if not recorded_file(name).exists():
        return TestSet.of([])
    with _opened(name) as database:
        version = _version(database)
        if not version:  # another process is making the file
            return TestSet.of([])
        columns = _read_columns(database, _column_expressions(version, trajectories))
        points_of = dict(database.execute("SELECT digest, points FROM roads"))

    digests, road_index = factorize(columns.pop("road").tolist())
    roads = Roads.of([np.frombuffer(points_of[digest], _POINT_TYPE) for digest in digests])
    sorted_at = _sorting_times(columns["run_at"], columns.pop("timed_when_recorded"))
    runs = TestSet(distinct_roads=roads, road_index=road_index, sorted_at=sorted_at, **columns)

    rows = np.argsort(sorted_at, kind="stable")
    if not errors:
        rows = rows[runs.outcome[rows] != NO_RESULT]
    return runs.take(rows)


def predictions(name: str) -> list[Prediction]:
    """For each run, errors included, in the order in which they were recorded."""
    with _opened(name) as database:
        query = f"SELECT {', '.join(_PREDICTION_COLUMNS)} FROM runs ORDER BY number"
        rows = database.execute(query).fetchall()
    figures = np.array([row[:2] for row in rows], float).tolist()  # NULL becomes NaN
    return [
        Prediction(risk, seconds, row[2])
        for (risk, seconds), row in zip(figures, rows, strict=True)
    ]


def _sorting_times(run_at: Floats, timed_when_recorded: Bools) -> Floats:
    """The runs' times, corrected so that a wrong clock cannot change their order.

    A run that was timed as it was recorded came after every run that was on record by then. A run
    whose time the user stated can be older than the runs before it.
    """
    recording_time = np.where(timed_when_recorded, run_at, np.inf)
    earliest_later_recording = np.minimum.accumulate(recording_time[::-1])[::-1]
    return np.minimum(np.nan_to_num(run_at), earliest_later_recording)


def _column_expressions(version: int, trajectories: bool) -> dict[str, str]:
    """The SQL for each column that is read. An earlier format is read without changing its file."""
    expressions = {"ids": "id", "road": "road"} | {name: name for name in _STORED_FIELDS}
    expressions["timed_when_recorded"] = "model_sha256 != '' OR added_undated"
    if version == 2:
        expressions |= {"params": "''", "branch": "''", "timed_when_recorded": "model_sha256 != ''"}
    if not trajectories:
        expressions["trajectory"] = "x''"
    return expressions


def _read_columns(database: sqlite3.Connection, expressions: dict[str, str]) -> dict[str, Any]:
    dtypes = COLUMNS | {"ids": object, "road": object, "timed_when_recorded": bool}
    parts = {name: [np.zeros(0, dtypes[name])] for name in expressions}
    shared: dict[object, object] = {}  # so that a text which many runs repeat is held once

    cursor = database.execute(f"SELECT {', '.join(expressions.values())} FROM runs ORDER BY number")
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        for name, values in zip(expressions, zip(*rows, strict=True), strict=True):
            if dtypes[name] is object:
                values = tuple(map(shared.setdefault, values, values))
            parts[name].append(np.array(values, dtypes[name]))  # NULL becomes NaN
    return {name: np.concatenate(parts.pop(name)) for name in expressions}


@contextmanager
def _opened(name: str) -> Iterator[sqlite3.Connection]:
    path = recorded_file(name)
    try:
        with closing(sqlite3.connect(path, timeout=_LOCK_WAIT_S)) as database:
            version = _version(database)
            if version > FORMAT_VERSION:
                raise UserError(f"{path} has results format {version}; upgrade roadrank to read it")
            yield database
    except sqlite3.Error as error:
        raise UserError(f"the recorded results in {path} failed: {error}") from error


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _migrate(database: sqlite3.Connection) -> None:
    if _version(database) == FORMAT_VERSION:
        return
    with database:
        database.execute("BEGIN IMMEDIATE")
        version = _version(database)  # again, since another process may have been quicker
        statements = {0: _FORMAT_2 + _FORMAT_2_TO_3, 2: _FORMAT_2_TO_3}.get(version, [])
        for statement in statements:
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
