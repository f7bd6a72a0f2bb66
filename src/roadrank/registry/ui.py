"""Starting MLflow's UI on the registry."""

import os
import socket
import subprocess
import sys
from typing import NoReturn

from roadrank.registry import location

_DEFAULT_PORT = 5000  # MLflow's own default


def choose_port(host: str) -> int:
    """The default port, or any free one if that is taken, as it is on macOS."""
    with socket.socket() as probe:
        default_is_taken = probe.connect_ex((host, _DEFAULT_PORT)) == 0
    if not default_is_taken:
        return _DEFAULT_PORT
    with socket.create_server((host, 0)) as listener:
        _address, port = listener.getsockname()
    return int(port)


def run_server(host: str, port: int) -> NoReturn:
    """Replaces this process with MLflow's server."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", host, "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts"]
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": location.uri(),  # as an argument, `ps` would show a password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    if sys.platform == "win32":  # there, exec starts the server in the background and returns
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)
