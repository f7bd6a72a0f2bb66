"""A server in a process of its own, on a free loopback port, for the evaluator and the gate."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from roadrank.errors import UserError
from roadrank.ranking.model import Model
from roadrank.results.conditions import SetUp


@contextmanager
def serving(model: Model, objective: str = "balanced") -> Iterator[str]:
    """Gives the address. The server ends when its input closes, so it cannot outlive this process."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        path.write_bytes(model.onnx_bytes)
        command = [
            sys.executable,
            "-P",
            "-m",
            __name__,
            str(path),
            objective,
            json.dumps(model.head.set_up),
        ]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as child:
            assert child.stdout is not None
            if not (address := child.stdout.readline().strip()):
                raise UserError(f"the server for {model.label} did not start")
            yield address


def _main(path: str, objective: str, set_up: str) -> None:
    from roadrank.server.app import Settings, serve
    from roadrank.server.follower import Follower

    def exit_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    logging.disable(logging.WARNING)  # the gate sends odd roads on purpose
    threading.Thread(target=exit_with_parent, daemon=True).start()
    serve(
        Follower(path, "roadrank", objective, None, SetUp(*json.loads(set_up))),
        Settings(port=0),
        lambda address: print(address, flush=True),
    )


if __name__ == "__main__":
    _main(*sys.argv[1:])
