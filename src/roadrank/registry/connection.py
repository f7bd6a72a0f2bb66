"""An MLflow client for the team's server or the local store, and MLflow's errors as ours."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from requests import RequestException
from sqlalchemy import make_url
from sqlalchemy.exc import SQLAlchemyError

from roadrank.errors import UserError
from roadrank.registry import location, migration
from roadrank.system.places import atomic_write, home

EXPERIMENT = "roadrank"

# MLflow's error codes.
ALREADY_EXISTS = "RESOURCE_ALREADY_EXISTS"
DOES_NOT_EXIST = "RESOURCE_DOES_NOT_EXIST"
DENIED = "PERMISSION_DENIED"
BAD_REQUEST = "BAD_REQUEST"

# Without this tag, MLflow's UI opens the experiment on its tracing page.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}

# Both are set by judgement, and affect only the wording of an error. A database error can quote
# a whole statement, and SQLite may report a full disk as a mere I/O error.
_MAX_CAUSE_LENGTH = 400
_FULL_DISK_FREE_BYTES = 2**20


class Denied(UserError):
    """The MLflow server has logins, and this user lacks a permission."""


@contextmanager
def registry_errors() -> Iterator[None]:
    """Turns the errors of a registry that is down, full or damaged into a one-line UserError."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"the registry's database or artifact store needs the Python package {error.name}"
        ) from error
    except (MlflowException, SQLAlchemyError, sqlite3.Error, RequestException) as error:
        raise as_user_error(error) from error


def as_user_error(error: Exception) -> UserError:
    """One line that names the registry and the cause, without any password."""
    registry = f"the registry at {location.without_passwords(location.uri())}"
    if isinstance(error, MlflowException) and error.error_code == DENIED:
        return Denied(
            f"{registry} does not give this user the permission for that; ask the model's owner "
            "for it, or set MLFLOW_TRACKING_USERNAME to another login"
        )
    if _local_disk_is_full():
        return UserError(f"{registry} failed: its disk is full")
    first_line = str(error).strip().partition("\n")[0]
    cause = location.without_passwords(first_line)[:_MAX_CAUSE_LENGTH]
    return UserError(f"{registry} failed: {cause}")


@contextmanager
def ignoring(error_code: str) -> Iterator[None]:
    """Like contextlib.suppress, for one of MLflow's error codes."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


@registry_errors()
def connect(create: bool = False, read_only: bool = False) -> MlflowClient:
    """`create` makes the local store if there is none. `read_only` leaves its schema as it is."""
    uri = location.uri()
    if os.environ.get("MLFLOW_REGISTRY_URI", "") not in ("", uri):
        raise UserError(
            "roadrank keeps runs and models on one server; "
            "set MLFLOW_TRACKING_URI to it, and unset MLFLOW_REGISTRY_URI"
        )
    if not create and _is_missing_file(uri):  # MLflow would make an empty registry there
        raise UserError(
            f"there is no registry at {uri}; go to your project's folder, or start a registry "
            "with `roadrank run`, `roadrank train` or `roadrank models register`"
        )
    if location.team_uri():
        return _client(uri)

    database = location.local_database()
    if create:
        _create_local_store(database)
    up_to_date = migration.with_current_schema(database, read_only)
    migration.update_artifact_paths(database, EXPERIMENT)
    return _client(location.sqlite_url(up_to_date))


@registry_errors()
def experiment_id(client: MlflowClient, name: str = EXPERIMENT) -> str:
    """Creates the experiment if it does not exist."""
    if client.get_experiment_by_name(name) is None:
        artifacts = None if location.team_uri() else location.local_artifacts().as_uri()
        with ignoring(ALREADY_EXISTS):  # another process may have created it meanwhile
            client.create_experiment(name, artifact_location=artifacts, tags=_EXPERIMENT_TAGS)
    experiment = client.get_experiment_by_name(name)
    assert experiment is not None
    return str(experiment.experiment_id)


@registry_errors()
def runs_page(client: MlflowClient) -> str:
    """The page of MLflow's UI that lists the training runs, relative to the UI's address."""
    experiment = experiment_id(client)
    for key, value in _EXPERIMENT_TAGS.items():  # an older registry lacks them
        client.set_experiment_tag(experiment, key, value)
    return f"#/experiments/{experiment}/runs?workflowType=machine_learning"


def _client(uri: str) -> MlflowClient:
    return MlflowClient(tracking_uri=uri, registry_uri=uri)


def _is_missing_file(uri: str) -> bool:
    return uri.startswith("sqlite:///") and not Path(make_url(uri).database or "").exists()


def _local_disk_is_full() -> bool:
    if location.team_uri() or not home().exists():
        return False
    return shutil.disk_usage(home()).free < _FULL_DISK_FREE_BYTES


def _create_local_store(database: Path) -> None:
    """Builds the store in a temporary folder, and moves it into place when it is complete.

    Built in place, it would be ruined by two processes at once, or by one that is killed.
    """
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(database.with_suffix(".lock")):
        if database.exists():
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            new_store = Path(folder) / database.name
            client = _client(location.sqlite_url(new_store))
            experiment_id(client)
            client.search_registered_models()  # creates the model registry's tables
            with atomic_write(database) as draft:
                shutil.copyfile(new_store, draft)
