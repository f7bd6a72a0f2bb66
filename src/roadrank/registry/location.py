"""Where the registry is.

This module does not import MLflow, which takes a second and which the shipped model never needs.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from roadrank.errors import UserError
from roadrank.system.places import home

DEFAULT_NAME = "roadrank"

# The aliases of the version that is served, and of the newest one.
CHAMPION = "champion"
CHALLENGER = "challenger"

_URI_VARIABLE = "MLFLOW_TRACKING_URI"


def team_uri() -> str | None:
    """The MLflow server or database that the user has named, if any."""
    return os.environ.get(_URI_VARIABLE) or None


@contextmanager
def using(other_uri: str | None) -> Iterator[None]:
    """Points the whole process at another registry for the block. None changes nothing.

    It sets the variable, since MLflow reads that too, to find a server's artifacts.
    """
    if other_uri is None:
        yield
        return
    if "://" not in other_uri:
        raise UserError(
            f"{other_uri!r} is not a registry's URI; "
            "give one such as http://HOST:5000 or sqlite:///mlflow.db"
        )
    before = team_uri()
    os.environ[_URI_VARIABLE] = other_uri
    try:
        yield
    finally:
        del os.environ[_URI_VARIABLE]
        if before is not None:
            os.environ[_URI_VARIABLE] = before


def name_for_origin(name: str, origin: str | None) -> str:
    """Models of simulated results get their own name, so they cannot displace a real champion."""
    if origin == "simulated" and not name.endswith("-simulated"):
        return f"{name}-simulated"
    return name


def name_flag(model_name: str) -> str:
    """What a suggested command needs at its end to reach this registered model."""
    return "" if model_name == DEFAULT_NAME else f" --model-name {model_name}"


def local_database() -> Path:
    return home() / "mlflow" / "mlflow.db"


def local_artifacts() -> Path:
    return local_database().parent / "artifacts"


def uri() -> str:
    return team_uri() or sqlite_url(local_database())


def sqlite_url(database: Path) -> str:
    """The URL of a database file, with characters such as ? and % escaped."""
    from sqlalchemy import URL

    return URL.create("sqlite", database=database.as_posix()).render_as_string()


def version_uri(model_name: str, number: int) -> str:
    return f"models:/{model_name}/{number}"


def exists() -> bool:
    """Whether there is a registry to ask.

    One that the user has named always counts, so that it is an error if it cannot be reached.
    """
    return team_uri() is not None or local_database().exists()


def without_passwords(text: str) -> str:
    """Removes the `user:password@` part of each URL in the text."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
