"""The record: every run under a model name. Several processes can add to it at once."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql
from sqlalchemy import Connection

from roadrank.arrays import Bools, Floats, Ints, Texts, factorize
from roadrank.results.database import ADDED_IN_FORMAT_3, Database
from roadrank.results.result import COLUMNS, NO_RESULT, Result
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import Roads

# Of a runner's output. By judgement: a traceback and the lines before it fit.
OUTPUT_CHARACTERS = 4096

_POINT_TYPE = "<c16"
_ROWS_AT_ONCE = 20_000  # keeps the Python objects of a long record to a few megabytes
_NUMBERS_IN_A_QUERY = 10_000  # SQLite takes 32,766 parameters
_STORED_FIELDS = [name for name in COLUMNS if name != "sorted_at"]
_PREDICTION_COLUMNS = {"predicted_risk": float, "predicted_s": float, "model_sha256": object}
_DTYPES = COLUMNS | _PREDICTION_COLUMNS
_DTYPES |= {"number": np.int64, "id": object, "road": object, "timed_when_recorded": bool}


class Prediction(NamedTuple):
    """What was expected of a run before it began."""

    risk: float = np.nan
    duration_s: float = np.nan
    model_sha256: str = ""


@dataclass(frozen=True)
class RecordedRuns:
    """Runs, oldest first, with what the record holds beside each."""

    runs: TestSet
    number: Ints  # for `outputs` and `trajectories`
    predicted_risk: Floats  # NaN, like the next, for a run that was made elsewhere
    predicted_s: Floats
    model_sha256: Texts

    def take(self, rows: Ints | Bools) -> "RecordedRuns":
        if rows.dtype == bool and rows.all():
            return self
        columns = {name: getattr(self, name)[rows] for name in ("number", *_PREDICTION_COLUMNS)}
        return RecordedRuns(self.runs.take(rows), **columns)


def add(
    name: str,
    runs: Sequence[Result],
    prediction: Prediction | None = None,
    output: str = "",
) -> None:
    """Adds all of them or none. A run with no result stands for one that ended in an error."""
    database = Database.of(name)
    with database.writing() as connection:
        insert(database, connection, runs, prediction, output)


def insert(
    database: Database,
    connection: Connection,
    runs: Sequence[Result],
    prediction: Prediction | None = None,
    output: str = "",
    now: float = np.nan,
) -> None:
    """As `add`, within the caller's transaction. A run with no time is given `now`."""
    shared_values = dict(zip(_PREDICTION_COLUMNS, prediction or Prediction(), strict=True))
    shared_values["record"] = database.record
    shared_values["output"] = _storable_end(output)

    roads = {}
    rows = []
    for run in runs:
        points = run.road.astype(_POINT_TYPE).tobytes()
        digest = hashlib.sha256(points).hexdigest()[:32]
        roads[digest] = {"digest": digest, "points": points}

        undated = bool(np.isnan(run.run_at))
        row = {field: getattr(run, field) for field in _STORED_FIELDS} | shared_values
        row |= {"id": run.id, "road": digest, "run_at": now if undated else run.run_at}
        row["timed_when_recorded"] = undated or prediction is not None
        rows.append({column: _sql_value(value) for column, value in row.items()})

    if rows:
        connection.execute(database.insert_if_new(database.tables.roads), list(roads.values()))
        connection.execute(database.tables.runs.insert(), rows)


def read(name: str, errors: bool = False, trajectories: bool = True) -> TestSet:
    """The runs, oldest first. With `errors`, also those that ended in one."""
    database = Database.of(name)
    if database.file and not database.file.exists():
        return TestSet.of([])
    with database.reading() as connection:
        return read_within(database, connection, errors, trajectories)


def read_within(
    database: Database, connection: Connection, errors: bool = False, trajectories: bool = True
) -> TestSet:
    """As `read`, within the caller's transaction."""
    return _read(database, connection, errors, trajectories, [])[0]


def read_with_predictions(name: str, errors: bool = False) -> RecordedRuns:
    """Without trajectories, which `trajectories` gives for the runs that need them."""
    database = Database.of(name)
    names = ["number", *_PREDICTION_COLUMNS]
    if database.file and not database.file.exists():
        return RecordedRuns(TestSet.of([]), **_empty_columns(names))
    with database.reading() as connection:
        runs, extras = _read(database, connection, errors, False, names)
    return RecordedRuns(runs, **extras)


def predictions(name: str) -> list[Prediction]:
    """For each run, errors included, oldest first."""
    record = read_with_predictions(name, errors=True)
    columns = [getattr(record, column).tolist() for column in _PREDICTION_COLUMNS]
    return list(map(Prediction, *columns))


def outputs(name: str, numbers: Sequence[int]) -> dict[int, str]:
    """The end of the runner's output for each of these runs, which is empty for a pass."""
    return _values(name, "output", numbers)


def trajectories(name: str, numbers: Sequence[int]) -> dict[int, bytes]:
    return _values(name, "trajectory", numbers)


def count(name: str) -> int:
    """The number of runs, errors included."""
    database = Database.of(name)
    if database.file and not database.file.exists():
        return 0
    with database.reading() as connection:
        version = database.version(connection)
        if not version:
            return 0
        runs = select_runs(database, version, ["number"]).subquery()
        return connection.execute(sql.select(sql.func.count()).select_from(runs)).scalar_one()


def select_runs(database: Database, version: int, names: Sequence[str]) -> sql.Select[Any]:
    """A query for these columns of the record. Format 2 is read without changing its file."""
    runs = database.tables.runs
    columns: dict[str, Any] = dict(runs.c.items())
    was_executed = sql.cast(runs.c.model_sha256 != "", sql.Integer)
    if version == 2:
        columns |= dict.fromkeys(ADDED_IN_FORMAT_3, sql.literal(""))
        columns["timed_when_recorded"] = was_executed
    else:
        columns["timed_when_recorded"] = sql.func.coalesce(runs.c.timed_when_recorded, was_executed)

    query = sql.select(*(columns[name].label(name) for name in names)).order_by(runs.c.number)
    return query if database.file else query.where(runs.c.record == database.record)


def _read(
    database: Database,
    connection: Connection,
    errors: bool,
    trajectories: bool,
    extra_names: list[str],
) -> tuple[TestSet, dict[str, Any]]:
    version = database.version(connection)
    if not version:
        return TestSet.of([]), _empty_columns(extra_names)

    names = ["id", "road", "timed_when_recorded", *_STORED_FIELDS, *extra_names]
    if not trajectories:
        names.remove("trajectory")
    columns = _fetch_columns(connection, select_runs(database, version, names), names)
    columns.setdefault("trajectory", np.full(len(columns["id"]), b"", object))
    extras = {name: columns.pop(name) for name in extra_names}

    digests, digest_index = factorize(columns.pop("road").tolist())
    roads, place_of_digest = _read_roads(database, connection)
    road_index = np.array([place_of_digest[digest] for digest in digests], np.int64)[digest_index]
    sorted_at = _sorting_times(columns["run_at"], columns.pop("timed_when_recorded"))
    runs = TestSet(columns.pop("id"), roads, road_index, sorted_at=sorted_at, **columns)

    rows = np.argsort(sorted_at, kind="stable")
    if not errors:
        rows = rows[runs.outcome[rows] != NO_RESULT]
    return runs.take(rows), {name: column[rows] for name, column in extras.items()}


def _read_roads(database: Database, connection: Connection) -> tuple[Roads, dict[str, int]]:
    """The record's roads, and each one's place among them by its digest."""
    roads = database.tables.roads
    query = sql.select(roads.c.digest, roads.c.points)
    if database.file is None:  # the table holds the roads of other model names too
        runs = database.tables.runs
        used = sql.select(runs.c.road).where(runs.c.record == database.record)
        query = query.where(roads.c.digest.in_(used))

    place_of_digest: dict[str, int] = {}
    points = bytearray()  # it grows in place, where a list and its join would hold each road twice
    ends = [0]
    for digest, road in connection.execute(query):
        place_of_digest[digest] = len(place_of_digest)
        points += road
        ends.append(len(points))
    offsets = np.array(ends, np.int64) // np.dtype(_POINT_TYPE).itemsize
    return Roads(np.frombuffer(points, _POINT_TYPE), offsets), place_of_digest


def _fetch_columns(
    connection: Connection, query: sql.Select[Any], names: list[str]
) -> dict[str, Any]:
    parts = {name: [empty] for name, empty in _empty_columns(names).items()}
    shared: dict[object, object] = {}  # so that a text which many runs repeat is held once

    # The driver's own tuples are much quicker to turn into columns than SQLAlchemy's rows.
    with connection.execute(query) as result:
        while rows := result.cursor.fetchmany(_ROWS_AT_ONCE):
            for name, values in zip(names, zip(*rows, strict=True), strict=True):
                if _DTYPES[name] is object:
                    values = tuple(map(shared.setdefault, values, values))
                parts[name].append(np.array(values, _DTYPES[name]))  # NULL becomes NaN
    return {name: np.concatenate(parts.pop(name)) for name in names}


def _empty_columns(names: list[str]) -> dict[str, Any]:
    return {name: np.zeros(0, _DTYPES[name]) for name in names}


def _sorting_times(run_at: Floats, timed_when_recorded: Bools) -> Floats:
    """The runs' times, corrected so that a wrong clock cannot change their order.

    A run that was timed as it was recorded came after every run that was on record by then. A run
    whose time the user stated can be older than the runs before it.
    """
    recording_time = np.where(timed_when_recorded, run_at, np.inf)
    earliest_later_recording = np.fmin.accumulate(recording_time[::-1])[::-1]
    return np.fmin(np.nan_to_num(run_at), earliest_later_recording)


def _values(name: str, column: str, numbers: Sequence[int]) -> dict[int, Any]:
    database = Database.of(name)
    values: dict[int, Any] = {}
    for start in range(0, len(numbers), _NUMBERS_IN_A_QUERY):
        wanted = [int(number) for number in numbers[start : start + _NUMBERS_IN_A_QUERY]]
        with database.reading() as connection:
            query = select_runs(database, database.version(connection), ["number", column])
            query = query.where(database.tables.runs.c.number.in_(wanted))
            values |= {run.number: getattr(run, column) for run in connection.execute(query)}
    return values


def _sql_value(value: Any) -> Any:
    """NaN is stored as NULL, and a flag as a number."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bool):
        return int(value)
    return None if value != value else value


def _storable_end(output: str) -> str:
    """PostgreSQL's text can hold no NUL, and no database's a lone surrogate."""
    return output[-OUTPUT_CHARACTERS:].replace("\0", "").encode(errors="replace").decode()
