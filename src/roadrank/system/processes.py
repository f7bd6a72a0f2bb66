"""Child processes, which leave Ctrl-C to their parent and never outlive it."""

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

# Linux limits a Unix socket's path to 107 bytes. The fork server's socket is in the temporary
# folder, under a name of 32 bytes: /pymp-XXXXXXXX/listener-XXXXXXXX.
_MAX_TEMP_FOLDER_LENGTH = 70


def cores() -> int:
    """The number of logical cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def exit_with_parent(wait_for_parent: Callable[[], object]) -> None:
    """Starts a thread that ends this process as soon as `wait_for_parent` returns.

    Give it a blocking read of a pipe whose other end only the parent holds. The read returns when
    the parent closes that end or dies, even by `kill -9`.
    """

    def wait_and_exit() -> None:
        wait_for_parent()
        os._exit(0)

    threading.Thread(target=wait_and_exit, daemon=True).start()


class Pools:
    """Process pools whose workers all end at `close`, or when this process dies."""

    def __init__(self, preload: str | None = None) -> None:
        """On Linux, the workers are forked from one process that has imported `preload`."""
        self._context: BaseContext
        if preload and _can_use_fork_server():
            self._context = multiprocessing.get_context("forkserver")
            self._context.set_forkserver_preload([preload])
        else:
            self._context = multiprocessing.get_context("spawn")
        self._workers_end, self._parents_end = self._context.Pipe(duplex=False)
        self._pools: list[ProcessPoolExecutor] = []

    def new(
        self, size: int, initializer: Callable[[], object] | None = None
    ) -> ProcessPoolExecutor:
        """A pool of `size` workers, each of which calls `initializer` as it starts."""
        start = partial(_start_worker, self._workers_end, dict(os.environ), initializer)
        pool = ProcessPoolExecutor(size, self._context, start)
        self._pools.append(pool)
        return pool

    def close(self) -> None:
        """Ends the workers at once, whatever they are doing."""
        self._parents_end.close()
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)


def _can_use_fork_server() -> bool:
    return sys.platform == "linux" and len(tempfile.gettempdir()) < _MAX_TEMP_FOLDER_LENGTH


def _start_worker(
    pipe: Connection, environment: dict[str, str], initializer: Callable[[], object] | None
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with_parent(lambda: pipe.poll(timeout=None))
    # A fork server keeps the environment that it started with, which may be out of date.
    os.environ.clear()
    os.environ.update(environment)
    if initializer is not None:
        initializer()
