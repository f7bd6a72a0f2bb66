"""The record's tables: in a SQLite file for each model name, or in a team's database."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy import Column, Connection, Double, Integer, LargeBinary, Table, Text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.schema import CreateColumn

from roadrank.errors import UserError, require
from roadrank.results.location import URI_VARIABLE, shared_uri
from roadrank.system.places import check_name, recorded_file

FORMAT_VERSION = 3
ADDED_IN_FORMAT_3 = ("record", "params", "branch", "timed_when_recorded", "output")

_LOCK_WAIT_S = 120  # far longer than the largest `results add` holds a SQLite file
_CONNECT_WAIT_S = 10  # by judgement; libpq's own default waits for minutes
_ADVISORY_LOCK = 0x726F6164  # "road"; any number does that no other program in the database uses
_SHARED_PREFIX = "roadrank_"  # MLflow, which may use the same database, has a table `runs` too


@dataclass(frozen=True)
class Tables:
    metadata: sql.MetaData
    format: Table
    roads: Table
    runs: Table
    workers: Table
    claims: Table


@cache
def _tables(prefix: str) -> Tables:
    metadata = sql.MetaData()
    numbers = ["duration_s", "run_at", "risk_factor", "max_speed_kmh", "oob_tolerance"]
    numbers += ["min_oob_distance_m", "max_oob_share", "predicted_risk", "predicted_s"]
    texts = ["campaign", "source", "software", "branch", "params", "model_sha256", "output"]
    format_table = Table(f"{prefix}format", metadata, Column("version", Integer))
    roads = Table(
        f"{prefix}roads",
        metadata,
        Column("digest", Text, primary_key=True),
        Column("points", LargeBinary, nullable=False),
    )
    runs = Table(
        f"{prefix}runs",
        metadata,
        Column("number", Integer, primary_key=True),
        Column("record", Text, server_default=""),
        Column("id", Text, nullable=False),
        Column("road", Text, sql.ForeignKey(roads.c.digest), nullable=False),
        Column("outcome", Integer, nullable=False),
        Column("simulated", Integer),
        Column("valid", Integer),
        Column("timed_when_recorded", Integer),  # NULL in a run from format 2
        Column("trajectory", LargeBinary, nullable=False),
        *(Column(name, Double) for name in numbers),
        *(Column(name, Text, server_default="") for name in texts),
    )
    workers = Table(
        f"{prefix}workers",
        metadata,
        Column("worker", Text, primary_key=True),
        Column("pool", Text, nullable=False),
        Column("heartbeat_at", Double, nullable=False),
    )
    claims = Table(
        f"{prefix}claims",
        metadata,
        Column("pool", Text, primary_key=True),
        Column("test", Text, primary_key=True),
        Column("worker", Text),  # NULL once the test has been run
    )
    return Tables(metadata, format_table, roads, runs, workers, claims)


@dataclass(frozen=True)
class Database:
    """Where one model name's record is kept."""

    engine: sql.Engine
    tables: Tables
    record: str  # the value of that column in its runs; a file holds one record and leaves it empty
    file: Path | None  # None for a shared database

    @classmethod
    def of(cls, name: str) -> "Database":
        uri = shared_uri()
        if uri is None:
            return cls.local(name)
        return cls(_shared_engine(uri), _tables(_SHARED_PREFIX), check_name(name), None)

    @classmethod
    def local(cls, name: str) -> "Database":
        file = recorded_file(name)
        return cls(
            _sqlite_engine(sql.URL.create("sqlite", database=str(file))), _tables(""), "", file
        )

    def __str__(self) -> str:
        """Without a password, which a URL may also hold in its query."""
        return str(self.file or self.engine.url.set(query={}))

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except sql.exc.DBAPIError as error:
            cause = " ".join(str(error.orig).split())
            raise UserError(f"the record in {self} cannot be read or written: {cause}") from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, on tables of the present format. Other writers wait for it."""
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.reading() as connection:
            if self.engine.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            version = self.version(connection)
            if version < FORMAT_VERSION:
                self._migrate(connection, version)
            yield connection
            connection.commit()

    @contextmanager
    def kept_open(self) -> Iterator["Database"]:
        """The same database, for the many small transactions of an execution.

        Meanwhile a local file has a write-ahead log, with which a transaction need not wait for the
        disk. At rest it is one plain file again, which can be copied or read on a read-only drive.
        """
        if self.file is None:
            yield self
            return
        engine = sql.create_engine(self.engine.url, connect_args={"timeout": _LOCK_WAIT_S})
        sql.event.listen(engine, "connect", _use_write_ahead_log)
        try:
            yield replace(self, engine=engine)
        finally:
            engine.dispose()
            # This is refused while another process has the file open. The last one does it.
            with suppress(UserError), self.reading() as connection:
                connection.exec_driver_sql("PRAGMA busy_timeout = 0")
                connection.exec_driver_sql("PRAGMA journal_mode = DELETE")

    def version(self, connection: Connection) -> int:
        """The results format, or 0 if there are no tables yet."""
        if self.file:
            version = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
        elif sql.inspect(connection).has_table(self.tables.format.name):
            version = connection.execute(self.tables.format.select()).scalar_one()
        else:
            version = 0
        if version > FORMAT_VERSION:
            raise UserError(f"{self} has results format {version}; upgrade roadrank to read it")
        return int(version)

    def insert_if_new(self, table: Table) -> sql.Insert:
        """An INSERT that skips a row whose key is there already."""
        if self.engine.name == "sqlite":
            return sqlite.insert(table).on_conflict_do_nothing()
        return postgresql.insert(table).on_conflict_do_nothing()

    def _migrate(self, connection: Connection, version: int) -> None:
        if version == 2:
            for name in ADDED_IN_FORMAT_3:
                column = CreateColumn(self.tables.runs.c[name]).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE runs ADD {column}")
        self.tables.metadata.create_all(connection)
        connection.execute(self.tables.format.insert(), {"version": FORMAT_VERSION})
        if self.file:  # where every release looks for it
            connection.exec_driver_sql(f"PRAGMA user_version = {FORMAT_VERSION}")


def _use_write_ahead_log(connection: sqlite3.Connection, _record: object) -> None:
    """Of two processes that switch at once, one can be refused, and then follows the other."""
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")


@cache
def _shared_engine(uri: str) -> sql.Engine:
    example = f"{URI_VARIABLE} must be a URL such as postgresql://user@host/db or sqlite:///runs.db"
    try:
        url = sql.make_url(uri)
    except (sql.exc.ArgumentError, ValueError):
        raise UserError(example) from None  # the error would repeat a password
    if url.get_backend_name() == "sqlite":
        require(bool(url.database), example)
        return _sqlite_engine(url)

    require(url.get_backend_name() in ("postgresql", "postgres"), example)
    if "+" not in url.drivername:
        url = url.set(drivername="postgresql+psycopg")
    try:
        # A night is long enough for a server to drop an idle connection, hence the ping.
        return sql.create_engine(
            url, pool_pre_ping=True, connect_args={"connect_timeout": _CONNECT_WAIT_S}
        )
    except ImportError as error:
        raise UserError(f"{URI_VARIABLE} needs roadrank's `postgresql` extra: {error}") from error


@cache
def _sqlite_engine(url: sql.URL) -> sql.Engine:
    """With no pool, since Windows cannot move or delete a file that is open."""
    return sql.create_engine(url, poolclass=sql.NullPool, connect_args={"timeout": _LOCK_WAIT_S})
