"""Bringing the local store up to date after MLflow is upgraded, or after its folder is moved."""

import logging
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path

from alembic.script import ScriptDirectory
from filelock import FileLock

from roadrank.errors import UserError
from roadrank.registry import location
from roadrank.system.places import atomic_write

log = logging.getLogger(__name__)

# How long to wait for another process that is writing. Set by judgement: sqlite3's default of
# 5 s is short for a machine that is busy with a sweep.
_LOCK_TIMEOUT_S = 30

# The tables and columns in which MLflow stores absolute paths. It has no call that changes them,
# so tests/registry/test_survival.py checks this list against its schema.
_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def with_current_schema(database: Path, read_only: bool) -> Path:
    """A database that the installed MLflow can open.

    One that an older MLflow wrote is migrated in place. With `read_only` a temporary copy is
    migrated instead, so that older installations can still open the original.
    """
    revision = _schema_revision(database)
    current_revision, *older_revisions = _known_revisions()
    if revision == current_revision:
        return database
    if revision not in older_revisions:
        raise UserError(f"a newer MLflow has written {database}; upgrade MLflow to open it")

    folder = _folder_with_migrated_copy(database, database.stat().st_mtime_ns)
    migrated = Path(folder.name) / database.name
    if read_only:
        return migrated
    with FileLock(database.with_suffix(".lock")):
        if _schema_revision(database) != current_revision:  # or another process came first
            log.warning(
                "Migrating %s to this release of MLflow; older ones will not open it", database
            )
            with atomic_write(database) as draft:
                shutil.copyfile(migrated, draft)
    return database


def update_artifact_paths(database: Path, experiment: str) -> None:
    """Points a store that was moved or copied at the artifacts that are now beside it.

    The artifact location of `experiment` shows where the store was before.
    """
    new_root = location.local_artifacts().as_uri()
    with closing(sqlite3.connect(database, timeout=_LOCK_TIMEOUT_S)) as store:
        query = "SELECT artifact_location FROM experiments WHERE name = ?"
        row = store.execute(query, [experiment]).fetchone()
        if row is None:
            return
        (old_root,) = row
        if old_root == new_root:
            return
        try:
            _replace_path_prefix(store, old_root, new_root)
        except sqlite3.OperationalError as error:
            # A read-only store can still be served: Registry looks for its files locally first.
            if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise


def _replace_path_prefix(store: sqlite3.Connection, old_root: str, new_root: str) -> None:
    with store:  # one transaction
        for table, column in _PATH_COLUMNS:
            store.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                {"old": old_root, "new": new_root},
            )


def _schema_revision(database: Path) -> str:
    with closing(sqlite3.connect(database, timeout=_LOCK_TIMEOUT_S)) as store:
        (revision,) = store.execute("SELECT version_num FROM alembic_version").fetchone()
    return str(revision)


@cache
def _known_revisions() -> list[str]:
    """The schema revisions that the installed MLflow knows, newest first."""
    migrations = ScriptDirectory(str(files("mlflow.store.db_migrations")))
    return [migration.revision for migration in migrations.walk_revisions()]


@lru_cache(maxsize=2)  # a call that began before the database changed may still use its copy
def _folder_with_migrated_copy(
    database: Path, _modified_ns: int
) -> "tempfile.TemporaryDirectory[str]":
    """The cache keeps the folder alive, and `_modified_ns` renews it when the database changes."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    copy = Path(folder.name) / database.name
    shutil.copyfile(database, copy)
    command = [sys.executable, "-m", "mlflow", "db", "upgrade", location.sqlite_url(copy)]
    upgrade = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if upgrade.returncode != 0:
        last_line = upgrade.stderr.strip().rpartition("\n")[-1]
        raise UserError(f"MLflow cannot migrate {database}: {last_line}")
    return folder
