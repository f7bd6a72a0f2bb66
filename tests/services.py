"""PostgreSQL, Dask and an MLflow server, as real processes on loopback."""

import contextlib
import glob
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from importlib.util import find_spec

from helpers import free_port, missing, process, wait_until


@contextlib.contextmanager
def postgres():
    """Gives a function that makes a database and returns its URL."""
    initdb = shutil.which("initdb") or max(
        glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None
    )
    if not (initdb and find_spec("psycopg")):
        missing("PostgreSQL")
    import psycopg

    user, port = "nobody" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {
            "user": user,
            "cwd": folder,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        subprocess.run(
            [initdb, "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "-N"],
            check=True,
            **options,
        )
        start = [
            initdb.replace("initdb", "postgres"),
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            "",
            "-F",
        ]
        with process(start, **options) as child:

            def database(name):
                with contextlib.suppress(psycopg.OperationalError):
                    with psycopg.connect(
                        f"postgresql://test@127.0.0.1:{port}/postgres", autocommit=True
                    ) as link:
                        link.execute(f"CREATE DATABASE {name}")
                    return f"postgresql+psycopg://test@127.0.0.1:{port}/{name}"
                return None

            yield lambda name: wait_until(lambda: database(name))
            child.send_signal(2)
            child.wait(30)


@contextlib.contextmanager
def dask_cluster(folders):
    """Gives the scheduler's address. A worker runs in each folder."""
    scheduler, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m", "dask"]
    on_loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    quiet = {"stderr": subprocess.DEVNULL}
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            process([*dask, "scheduler", *on_loopback, "--port", scheduler.split(":")[-1]], **quiet)
        )
        for folder in folders:
            worker = [
                *dask,
                "worker",
                scheduler,
                *on_loopback,
                "--nthreads",
                1,
                "--no-nanny",
                "--memory-limit",
                0,
            ]
            stack.enter_context(process(worker, cwd=folder, **quiet))
        yield scheduler


class MlflowServer:
    """Can be stopped and started again on the same port and store."""

    def __init__(self, store_url, folder, *options, **environment):
        self._options, self._environment = options, environment
        self.port = free_port()
        self.url, self._store_url, self._folder = f"http://127.0.0.1:{self.port}", store_url, folder
        self._stack = contextlib.ExitStack()

    def start(self):
        command = [
            sys.executable,
            "-m",
            "mlflow",
            "server",
            "--host=127.0.0.1",
            f"--port={self.port}",
            "--workers=1",
        ]
        command += [
            f"--backend-store-uri={self._store_url}",
            f"--artifacts-destination={self._folder}",
            *self._options,
        ]
        environment = os.environ | {
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_TRACKING_URI": "",
        }
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._stack.enter_context(
            process(command, env=environment | self._environment, cwd=self._folder, **quiet)
        )
        wait_until(lambda: answers(f"{self.url}/health"), 120)

    def stop(self):
        self._stack.close()


def answers(url):
    with contextlib.suppress(OSError):
        return urllib.request.urlopen(url, timeout=5).read()
    return None
