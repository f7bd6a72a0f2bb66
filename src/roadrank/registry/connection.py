"""An MLflow client on the team's server, or on a local SQLite store that sets itself up."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from requests import RequestException
from sqlalchemy.exc import SQLAlchemyError

from roadrank.errors import UserError
from roadrank.places import replacing
from roadrank.registry import location

EXPERIMENT = "roadrank"
ALREADY_EXISTS, DOES_NOT_EXIST = "RESOURCE_ALREADY_EXISTS", "RESOURCE_DOES_NOT_EXIST"

_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


@contextmanager
def reaching() -> Iterator[None]:
    """Turns the many ways in which a registry can be down, full or damaged into one line that names it."""
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error, RequestException) as error:
        cause = str(error).strip().partition("\n")[0][:400]
        raise UserError(location.without_passwords(f"the registry at {location.uri()} failed: {cause}")) from error


@reaching()
def connect(create: bool = False) -> MlflowClient:
    uri = location.uri()
    if create and not location.team_uri():
        _create_local(location.local_database())
    # MLflow would answer for a missing file by making an empty registry.
    if not create and uri.startswith("sqlite:///") and not Path(uri.removeprefix("sqlite:///")).exists():
        raise UserError(f"there is no registry at {uri}; `roadrank run` or `roadrank train` starts one")
    if not location.team_uri():
        _follow_move(location.local_database())
    return MlflowClient(uri, uri)


@reaching()
def experiment_id(client: MlflowClient) -> str:
    """The experiment that holds roadrank's runs."""
    if client.get_experiment_by_name(EXPERIMENT) is None:
        with unless(ALREADY_EXISTS):
            client.create_experiment(EXPERIMENT)
    experiment = client.get_experiment_by_name(EXPERIMENT)
    assert experiment is not None
    return str(experiment.experiment_id)


@contextmanager
def unless(error_code: str) -> Iterator[None]:
    """Passes over one kind of MLflow error."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


def _artifact_root(database: Path) -> str:
    return (database.parent / "artifacts").as_uri()


def _create_local(database: Path) -> None:
    """Builds the store aside and moves it in whole: two creators at once, or a killed one, would ruin it."""
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(database.with_suffix(".lock")):
        if database.exists():
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, replacing(database) as draft:
            built = Path(folder) / database.name
            client = MlflowClient(f"sqlite:///{built}", f"sqlite:///{built}")
            client.create_experiment(EXPERIMENT, _artifact_root(database))
            client.search_registered_models()  # creates the registry's own tables
            shutil.copyfile(built, draft)


def _follow_move(database: Path) -> None:
    """MLflow stores absolute paths. After the folder is moved or copied, points them at its own artifacts."""
    with closing(sqlite3.connect(database, timeout=30)) as store, store:
        row = store.execute("SELECT artifact_location FROM experiments WHERE name = ?", [EXPERIMENT]).fetchone()
        if row and row[0] != _artifact_root(database):
            for table, column in _PATH_COLUMNS:
                store.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                    {"old": row[0], "new": _artifact_root(database)},
                )
