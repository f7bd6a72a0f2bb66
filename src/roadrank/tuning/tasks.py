"""The loop that keeps the workers busy, for a sweep's trials and a comparison's fits alike."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Generic, TypeVar

from roadrank.tuning.workers import Work, Workers

T = TypeVar("T")

# Set by judgement. It bounds how long a worker that joins a cluster stays idle, and how much of
# its clock a killed sweep forgets. Each tick costs a sweep one write to its study.
_TICK_S = 5


@dataclass(frozen=True)
class Task(Generic[T]):
    work: Work[T]  # runs on a worker
    on_done: Callable[[Future[T]], None]  # runs in this process, whether or not the work succeeded


def run_tasks(
    tasks: Iterator[Task[T]], workers: Workers, on_tick: Callable[[], None] | None = None
) -> None:
    """Runs every task, and calls `on_tick` whenever some have ended or a few seconds have passed.

    The next task is taken only when a worker is free, so it can depend on how earlier ones ended.
    """
    running: dict[Future[T], Task[T]] = {}
    while True:
        while len(running) < workers.size():
            task = next(tasks, None)
            if task is None:
                break
            running[workers.submit(task.work)] = task
        if not running:
            return
        done, _ = wait(running, timeout=_TICK_S, return_when=FIRST_COMPLETED)
        for future in done:
            running.pop(future).on_done(future)
        if on_tick is not None:
            on_tick()
