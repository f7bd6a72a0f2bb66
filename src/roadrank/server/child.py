"""A server in a process of its own, on a free loopback port, for the evaluator and the gate."""

import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from roadrank.errors import UserError
from roadrank.ranking.model import Model
from roadrank.results.conditions import SetUp
from roadrank.system.processes import exit_with_parent


@contextmanager
def serving(model: Model, objective: str = "balanced") -> Iterator[str]:
    """Serves the model under the set-up of its current head, and gives the address.

    The server exits when its standard input closes, so it cannot outlive this process.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        path.write_bytes(model.onnx_bytes)
        set_up_json = json.dumps(model.head.set_up.stated)
        # -P keeps the working folder off the child's import path.
        command = [sys.executable, "-P", "-m", __name__, str(path), objective, set_up_json]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as child:
            assert child.stdout is not None
            address = child.stdout.readline().strip()
            if not address:
                raise UserError(f"the server for {model.label} did not start; see its error above")
            yield address


def _main(path: str, objective: str, set_up_json: str) -> None:
    from roadrank.server.app import Settings, serve
    from roadrank.server.follower import Follower

    logging.disable(logging.WARNING)  # the gate sends odd roads on purpose
    exit_with_parent(lambda: os.read(sys.stdin.fileno(), 1))
    set_up = SetUp.from_stated(json.loads(set_up_json))
    follower = Follower(path, "roadrank", objective, set_up=set_up)
    serve(follower, Settings(port=0), ready=lambda address: print(address, flush=True))


if __name__ == "__main__":
    _main(*sys.argv[1:])
