"""Where the registry is. Free of MLflow, which takes a second to import and which the shipped model never needs."""

import os
import re
from pathlib import Path

from roadrank.places import home

DEFAULT_NAME = "roadrank"
CHAMPION, CHALLENGER = "champion", "challenger"


def team_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def local_database() -> Path:
    return home() / "mlflow" / "mlflow.db"


def uri() -> str:
    return team_uri() or f"sqlite:///{local_database()}"


def exists() -> bool:
    """Whether there is a registry to ask. One that the user named counts, so that its absence is an error."""
    return team_uri() is not None or local_database().exists()


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
