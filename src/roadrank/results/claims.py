"""Dividing a suite among the executions that run under one condition at the same time.

Each execution is a worker in that condition's pool, and claims a test before it runs it. As in
Optuna, a worker shows by a heartbeat that it is alive, and a dead one's tests return to the pool.
The pool forgets which tests have been run once it has no worker left.
"""

import hashlib
import json
import secrets
import threading
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import sqlalchemy as sql
from sqlalchemy import Connection

from roadrank.errors import UserError
from roadrank.results import recorded
from roadrank.results.conditions import Condition, Software
from roadrank.results.database import Database
from roadrank.results.result import Result

# By judgement. Too short a grace period only makes a live worker's test run twice.
HEARTBEAT_S = 2.0
GRACE_S = 15.0


class Taken(NamedTuple):
    """The keys of the tests that a worker cannot claim."""

    finished: set[str]
    running: set[str]  # in another worker that is alive


class Worker:
    """One execution's place in its pool. Close it when the execution is over."""

    def __init__(self, name: str, condition: Condition) -> None:
        self._exit_stack = ExitStack()
        self._database = self._exit_stack.enter_context(Database.of(name).kept_open())
        self._workers = self._database.tables.workers
        self._claims = self._database.tables.claims
        insert = self._database.insert_if_new(self._claims)
        self._insert_claim = insert.returning(self._claims.c.test)
        self._pool = _pool_key(self._database.record, condition)
        self._id = secrets.token_hex(8)
        self._closed = threading.Event()

        with self._database.writing() as connection:
            self._release_dead_workers(connection)
            others = self._workers.select().where(self._workers.c.pool == self._pool)
            self.joined_others = connection.execute(others).first() is not None
            if not self.joined_others:
                connection.execute(self._claims.delete().where(self._claims.c.pool == self._pool))
            self._beat(connection)
        threading.Thread(target=self._beat_until_closed, daemon=True).start()

    def claim(self, key: str) -> bool:
        """Whether this worker got the test. If not, `taken` says what else is gone."""
        claim = {"pool": self._pool, "test": key, "worker": self._id}
        with self._database.writing() as connection:
            return connection.execute(self._insert_claim, claim).first() is not None

    def record(
        self, key: str, run: Result, prediction: recorded.Prediction, output: str = ""
    ) -> None:
        """Adds the run to the record and marks its test as finished, both or neither."""
        claims = self._claims
        finish = claims.update().where(claims.c.pool == self._pool, claims.c.test == key)
        with self._database.writing() as connection:
            recorded.insert(self._database, connection, [run], prediction, output)
            if not connection.execute(finish, {"worker": None}).rowcount:
                # The claim was released meanwhile, as when this worker was taken for dead.
                connection.execute(claims.insert(), {"pool": self._pool, "test": key})

    def taken(self) -> Taken:
        """It first returns the tests of dead workers to the pool."""
        claims = self._claims
        query = sql.select(claims.c.test, claims.c.worker).where(claims.c.pool == self._pool)
        with self._database.writing() as connection:
            self._beat(connection)
            self._release_dead_workers(connection)
            rows = connection.execute(query).all()
        return Taken(
            finished={test for test, worker in rows if worker is None},
            running={test for test, worker in rows if worker not in (None, self._id)},
        )

    def close(self) -> None:
        """Returns the tests that it claimed and did not finish. Closing twice does no harm."""
        if self._closed.is_set():
            return
        self._closed.set()
        # If this fails, the others release its tests anyway once its heartbeat has expired.
        with suppress(UserError, OSError), self._database.writing() as connection:
            self._release(connection, self._workers.c.worker == self._id)
        self._exit_stack.close()

    def _beat_until_closed(self) -> None:
        while not self._closed.wait(HEARTBEAT_S):
            # A database that stays away is reported by the next claim or record.
            with suppress(UserError, OSError), self._database.writing() as connection:
                if not self._closed.is_set():
                    self._beat(connection)

    def _beat(self, connection: Connection) -> None:
        """This also brings back a worker that was taken for dead, as after a machine's sleep."""
        workers = self._workers
        connection.execute(workers.delete().where(workers.c.worker == self._id))
        row = {"worker": self._id, "pool": self._pool, "heartbeat_at": _database_time()}
        connection.execute(workers.insert().values(row))

    def _release_dead_workers(self, connection: Connection) -> None:
        silence_s = sql.func.abs(_database_time() - self._workers.c.heartbeat_at)
        self._release(connection, silence_s > GRACE_S)

    def _release(self, connection: Connection, which: sql.ColumnElement[bool]) -> None:
        leaving = sql.select(self._workers.c.worker).where(which)
        connection.execute(self._claims.delete().where(self._claims.c.worker.in_(leaving)))
        connection.execute(self._workers.delete().where(which))


def claim_key(test: Result) -> str:
    """Its id and its road, since two suites may both number their tests from 1."""
    # To the centimetre, since machines may spline a road differently in the last digits.
    road_cm = (100 * test.road.view(float)).round().astype("<i8")
    return f"{hashlib.sha256(road_cm.tobytes()).hexdigest()[:16]} {test.id}"


def _database_time() -> sql.ColumnElement[Any]:
    """Seconds on the database's clock, since the machines' own clocks may differ."""
    return sql.cast(sql.extract("epoch", sql.func.current_timestamp()), sql.Double)


def _pool_key(record_name: str, condition: Condition) -> str:
    software = condition.software or Software()
    branch = "" if software.on_default_branch else software.branch
    numbers = [float(number) for number in condition.set_up.numbers.values()]
    key = json.dumps([record_name, numbers, condition.set_up.params, software.version, branch])
    return hashlib.sha256(key.encode()).hexdigest()[:32]
