"""Worker processes, which leave Ctrl-C to their parent and never outlive it."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.context import BaseContext

_LONGEST_SOCKET_FOLDER = 70  # a Unix socket's path has 107 bytes at most


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pools:
    def __init__(self, preload: str | None = None) -> None:
        """Where that is safe, one process imports the module `preload`, and the workers are forked from it."""
        forks = sys.platform == "linux" and len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER
        self._context: BaseContext = multiprocessing.get_context(
            "forkserver" if preload and forks else "spawn"
        )
        if preload and forks:
            self._context.set_forkserver_preload([preload])
        self._parent_pipe, self._held = self._context.Pipe(duplex=False)
        self._pools: list[ProcessPoolExecutor] = []

    def new(self, size: int, set_up: Callable[[], object] = int) -> ProcessPoolExecutor:
        start = partial(_start, self._parent_pipe, dict(os.environ), set_up)
        self._pools.append(ProcessPoolExecutor(size, self._context, start))
        return self._pools[-1]

    def close(self) -> None:
        """Ends them at once, whatever they are doing."""
        self._held.close()
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)


def _start(
    parent_pipe: Connection, environment: dict[str, str], set_up: Callable[[], object]
) -> None:
    def exit_with_parent() -> None:
        parent_pipe.poll(None)  # returns once the parent has closed its end, or died
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    os.environ.clear()  # a fork server has that of the first pool
    os.environ.update(environment)
    set_up()
