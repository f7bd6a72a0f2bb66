"""Whom the registry records as having trained, registered, promoted or rolled back a model."""

import getpass
import os


def current_user() -> str:
    """The login for the MLflow server, or else that of this machine. Nothing verifies it."""
    try:
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    except (ImportError, KeyError, OSError):  # an account without a name, as in a container
        return "unknown"
