"""The record in a file and in PostgreSQL, and executions that divide a suite through it."""

import secrets
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import HOSTILE, ROOT, free_port, wavy

import roadrank
from roadrank.errors import UserError
from roadrank.results import claims, recorded
from roadrank.results.adding import add_results, upload
from roadrank.results.claims import Worker
from roadrank.results.conditions import CPS, SCISSOR, Condition, Software
from roadrank.results.location import URI_VARIABLE
from roadrank.results.result import FAILED, NO_RESULT, PASSED, Result

V1 = Condition(CPS, Software("v1"))
PREDICTION = recorded.Prediction(0.25, 61.5, "a model")


def run(test_id="a", outcome=PASSED, run_at=1.7e9, **facts):
    return Result(test_id, wavy(80, spacing_m=5), outcome, 60.0, run_at=run_at, **facts).under(V1)


@pytest.fixture(scope="module")
def postgresql(new_database):
    return new_database("results")


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def shared_uri(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'team.db'}"
    return request.getfixturevalue("postgresql")


@pytest.fixture(params=["local", pytest.param("postgresql", marks=pytest.mark.slow)])
def record(request, monkeypatch):
    """A new model name."""
    if request.param == "postgresql":
        monkeypatch.setenv(URI_VARIABLE, request.getfixturevalue("postgresql"))
    return f"nightly-{secrets.token_hex(4)}"


def test_a_run_is_read_back_whole_and_only_under_its_own_name(record):
    assert len(recorded.read(record)) == recorded.count(record) == 0
    failure = run(HOSTILE, FAILED, min_oob_distance_m=-0.5, trajectory=bytes(24), simulated=True)
    recorded.add(record, [failure], PREDICTION, output="x" * 5000 + "left the lane\0")
    recorded.add(record, [run("b", NO_RESULT, 1.8e9)])
    recorded.add(f"{record}-other", [run("c")])

    (read,) = roadrank.read(f"results:/{record}").records()
    np.testing.assert_equal(read._replace(sorted_at=np.nan), failure)
    details = recorded.read_with_predictions(record, errors=True)
    np.testing.assert_equal(details.predicted_risk, [0.25, np.nan])
    first, second = recorded.outputs(record, details.number).values()
    assert first.endswith("xleft the lane") and len(first) <= 4096 and second == ""
    assert recorded.trajectories(record, details.number[:1]) == {details.number[0]: bytes(24)}


def test_machines_that_add_the_same_files_at_once_add_them_once(record, results):
    some = results.take(np.arange(20))
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(add_results, [record] * 4, [some] * 4))
    assert sorted(added) == [0, 0, 0, 20]


def test_workers_under_one_condition_never_get_the_same_test(record):
    workers = [Worker(record, V1) for _ in range(3)]
    tests = [str(number) for number in range(20)]
    with ThreadPoolExecutor(3) as pool:
        shares = list(pool.map(lambda worker: list(filter(worker.claim, tests)), workers))
    assert sorted(test for share in shares for test in share) == sorted(tests)

    with closing(Worker(record, V1._replace(set_up=SCISSOR))) as elsewhere:
        assert elsewhere.claim("0") and not elsewhere.joined_others
    for worker in workers:
        worker.close()


def test_a_finished_test_stays_finished_until_the_last_worker_has_left(record):
    first = Worker(record, V1)
    assert first.claim("a") and first.claim("b")
    first.record("a", run("a"), PREDICTION)
    with closing(Worker(record, V1)) as second:
        assert second.taken() == ({"a"}, {"b"})
        first.close()
        assert second.claim("b") and not second.claim("a")
    with closing(Worker(record, V1)) as next_night:
        assert next_night.claim("a")


def test_a_local_record_is_one_plain_file_again_when_its_last_worker_has_left():
    first, second = Worker("nightly", V1), Worker("nightly", V1)
    first.record("a", run("a"), PREDICTION)
    first.close()
    second.record("b", run("b"), PREDICTION)
    second.close()
    (file,) = Path(".roadrank/results").iterdir()
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)
    assert recorded.read("nightly").ids.tolist() == ["a", "b"]


@pytest.mark.slow
def test_only_a_worker_whose_heartbeat_has_stopped_loses_its_tests(record, monkeypatch):
    monkeypatch.setattr(claims, "GRACE_S", 3)
    monkeypatch.setattr(claims, "HEARTBEAT_S", 0.3)
    alive, dead, watcher = (Worker(record, V1) for _ in range(3))
    assert alive.claim("a") and dead.claim("b")
    dead._closed.set()
    time.sleep(4.2)
    assert watcher.taken().running == {"a"} and watcher.claim("b")
    alive.close()
    watcher.close()


def test_a_released_local_record_moves_to_a_shared_one_whole_and_once(shared_uri, monkeypatch):
    shutil.unpack_archive(ROOT / "tests" / "formats" / "home-2.tar.xz", filter="data")
    local = recorded.read_with_predictions("nightly")
    with pytest.raises(UserError, match=URI_VARIABLE):
        upload("nightly")

    monkeypatch.setenv(URI_VARIABLE, shared_uri)
    recorded.add("nightly", [run("tonight", run_at=4e9)], PREDICTION)
    assert [upload("nightly"), upload("nightly")] == [25, 0]
    shared = recorded.read_with_predictions("nightly")
    assert shared.runs.ids[-1] == "tonight"
    assert shared.runs.take(np.arange(25)).fingerprint == local.runs.fingerprint
    np.testing.assert_equal(shared.predicted_risk[:25], local.predicted_risk)


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("postgresql://me:secret@127.0.0.1:{port}/db", "failed: connection"),
        ("postgresql://me@127.0.0.1:{port}/db?password=secret", "failed: connection"),
        ("me:secret at the server", "must be a URL"),
        ("mysql://me:secret@127.0.0.1:{port}/db", "must be a URL"),
    ],
)
def test_a_database_that_cannot_be_used_is_an_error_without_its_password(
    cli, monkeypatch, uri, message
):
    pytest.importorskip("psycopg")
    monkeypatch.setenv(URI_VARIABLE, uri.format(port=free_port()))
    error = cli("results", "list", code=2).err
    assert message in error and "secret" not in error
