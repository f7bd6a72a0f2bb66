"""Where the registry is.

This module does not import MLflow, which takes a second and which the shipped model never needs.
"""

import os
import re
from pathlib import Path

from roadrank.system.places import home

DEFAULT_NAME = "roadrank"

# The aliases of the version that is served, and of the newest one.
CHAMPION = "champion"
CHALLENGER = "challenger"


def team_uri() -> str | None:
    """The MLflow server or database that the user has named, if any."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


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
