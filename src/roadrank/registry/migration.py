"""A local registry that another release of MLflow wrote. MLflow would migrate it even to read it."""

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

from roadrank.errors import require
from roadrank.registry.location import sqlite_url
from roadrank.system.places import replacing

log = logging.getLogger(__name__)


def in_this_schema(database: Path, read_only: bool) -> Path:
    """The database, migrated if need be; or for a command that only reads, a migrated copy."""
    if _revision(database) == _revisions()[0]:
        return database
    require(
        _revision(database) in _revisions(),
        f"a newer MLflow has written {database}; upgrade MLflow to open it",
    )
    copy = Path(_migrated_copy(database, database.stat().st_mtime_ns).name, database.name)
    if read_only:
        return copy
    with FileLock(database.with_suffix(".lock")):
        if _revision(database) != _revisions()[0]:
            log.warning(
                "Migrating %s to this release of MLflow; older ones will not open it", database
            )
            with replacing(database) as draft:
                shutil.copyfile(copy, draft)
    return database


def _revision(database: Path) -> str:
    with closing(sqlite3.connect(database, timeout=30)) as store:
        return str(store.execute("SELECT version_num FROM alembic_version").fetchone()[0])


@cache
def _revisions() -> list[str]:
    """Those that the installed MLflow knows, its own first."""
    return [
        script.revision
        for script in ScriptDirectory(str(files("mlflow.store.db_migrations"))).walk_revisions()
    ]


@lru_cache(maxsize=2)
def _migrated_copy(database: Path, _modified_ns: int) -> "tempfile.TemporaryDirectory[str]":
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    copy = Path(shutil.copyfile(database, Path(folder.name, database.name)))
    ended = subprocess.run(
        [sys.executable, "-m", "mlflow", "db", "upgrade", sqlite_url(copy)], capture_output=True
    )
    require(
        not ended.returncode,
        f"MLflow cannot migrate {database}: {ended.stderr.decode(errors='replace')[-300:]}",
    )
    return folder
