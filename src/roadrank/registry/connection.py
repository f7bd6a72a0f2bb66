"""An MLflow client on the team's server, or on a local SQLite store that sets itself up."""

import os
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
from sqlalchemy import make_url
from sqlalchemy.exc import SQLAlchemyError

from roadrank.errors import UserError
from roadrank.registry import location
from roadrank.registry.migration import in_this_schema
from roadrank.system.places import home, replacing

EXPERIMENT = "roadrank"
ALREADY_EXISTS, DOES_NOT_EXIST = "RESOURCE_ALREADY_EXISTS", "RESOURCE_DOES_NOT_EXIST"
DENIED = "PERMISSION_DENIED"

_TAGS = {
    "mlflow.experimentKind": "custom_model_development"
}  # or MLflow's UI opens on its tracing page
_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


class Denied(UserError):
    """The MLflow server has logins, and this user lacks a permission."""


@contextmanager
def registry_errors() -> Iterator[None]:
    """Turns the many ways in which a registry can be down, full or damaged into one line that names it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"the registry's database or artifact store needs the Python package {error.name}"
        ) from error
    except (MlflowException, SQLAlchemyError, sqlite3.Error, RequestException) as error:
        cause = str(error).strip().partition("\n")[0][:400]
        if isinstance(error, MlflowException) and error.error_code == DENIED:
            where = location.without_passwords(location.uri())
            raise Denied(
                f"the registry at {where} does not give this user the permission for that"
            ) from error
        if not location.team_uri() and home().exists() and shutil.disk_usage(home()).free < 2**20:
            cause = "its disk is full"
        raise UserError(
            location.without_passwords(f"the registry at {location.uri()} failed: {cause}")
        ) from error


@registry_errors()
def connect(create: bool = False, read_only: bool = False) -> MlflowClient:
    uri = location.uri()
    if os.environ.get("MLFLOW_REGISTRY_URI", uri) not in (uri, ""):
        raise UserError(
            "roadrank keeps runs and models on one server; set MLFLOW_TRACKING_URI to it, and unset MLFLOW_REGISTRY_URI"
        )
    if create and not location.team_uri():
        _create_local(location.local_database())
    # MLflow would answer for a missing file by making an empty registry.
    if (
        not create
        and uri.startswith("sqlite:///")
        and not Path(make_url(uri).database or "").exists()
    ):
        raise UserError(
            f"there is no registry at {uri}; `roadrank run` or `roadrank train` starts one"
        )
    if not location.team_uri():
        uri = location.sqlite_url(in_this_schema(location.local_database(), read_only))
        _follow_move(location.local_database())
    return MlflowClient(uri, uri)


@registry_errors()
def experiment_id(client: MlflowClient, name: str = EXPERIMENT) -> str:
    if client.get_experiment_by_name(name) is None:
        with ignoring(ALREADY_EXISTS):
            client.create_experiment(
                name, None if location.team_uri() else location.local_artifacts().as_uri(), _TAGS
            )
    experiment = client.get_experiment_by_name(name)
    assert experiment is not None
    return str(experiment.experiment_id)


@registry_errors()
def runs_page(client: MlflowClient) -> str:
    """Where MLflow's UI lists the training runs, after its address."""
    for key, value in _TAGS.items():
        client.set_experiment_tag(experiment_id(client), key, value)
    return f"#/experiments/{experiment_id(client)}/runs?workflowType=machine_learning"


@contextmanager
def ignoring(error_code: str) -> Iterator[None]:
    """Passes over one kind of MLflow error."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


def _create_local(database: Path) -> None:
    """Builds the store aside and moves it in whole: two creators at once, or a killed one, would ruin it."""
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(database.with_suffix(".lock")):
        if database.exists():
            return
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            replacing(database) as draft,
        ):
            built = Path(folder) / database.name
            client = MlflowClient(location.sqlite_url(built), location.sqlite_url(built))
            experiment_id(client)
            client.search_registered_models()  # creates the registry's own tables
            shutil.copyfile(built, draft)


def _follow_move(database: Path) -> None:
    """MLflow stores absolute paths. After the folder is moved or copied, points them at its own artifacts.

    MLflow has no call that changes them, so a test holds this list of columns against its schema.
    """
    root = location.local_artifacts().as_uri()
    with closing(sqlite3.connect(database, timeout=30)) as store:
        row = store.execute(
            "SELECT artifact_location FROM experiments WHERE name = ?", [EXPERIMENT]
        ).fetchone()
        if not row or row[0] == root:
            return
        try:
            with store:
                for table, column in _PATH_COLUMNS:
                    store.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                        {"old": row[0], "new": root},
                    )
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(
                ("SQLITE_READONLY", "SQLITE_CANTOPEN")
            ):  # reading needs no paths
                raise
