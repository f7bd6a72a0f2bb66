"""Where trials and fits run: processes on this machine, or a Dask cluster."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch
from tqdm import tqdm

from roadrank.errors import UserError
from roadrank.results.testset import TestSet
from roadrank.system import plugins
from roadrank.system.processes import Pools
from roadrank.training import hardware
from roadrank.training.recipe import Recipe

Job = TypeVar("Job")
Result = TypeVar("Result")


class Workers(Protocol):
    def size(self) -> int: ...

    def submit(self, work: Callable[[Job, TestSet], Result], job: Job) -> "Future[Result]":
        """`work` gets the job and the results."""

    def close(self) -> None: ...


def start(
    recipe: Recipe, results: TestSet, jobs: int, count: int | None, scheduler: str | None
) -> Workers:
    if scheduler:
        return _Cluster(scheduler, results)
    gpus = hardware.gpus(recipe.trainer)
    count = count or (gpus * recipe.config.sweep.workers_per_gpu if gpus else hardware.cores())
    return _Local(min(count, jobs), gpus, results)


class _Local:
    """Each worker is a pool of one, so that a process killed for its memory takes only its own trial with it."""

    def __init__(self, count: int, gpus: int, results: TestSet) -> None:
        self._cores = max(hardware.cores() // count, 1)
        self._gpus, self._results = gpus, results
        self._processes = Pools(
            None if gpus else "roadrank.tuning.preloading"
        )  # CUDA does not survive a fork
        self._pools = [self._pool(slot) for slot in range(count)]
        self._last: list[Future[Any] | None] = [None] * count

    def size(self) -> int:
        return len(self._pools)

    def submit(self, work: Callable[[Job, TestSet], Result], job: Job) -> "Future[Result]":
        slot = next(
            slot for slot, future in enumerate(self._last) if future is None or future.done()
        )
        try:
            future = self._pools[slot].submit(work, job, self._results)
        except BrokenProcessPool:
            self._pools[slot] = self._pool(slot)
            future = self._pools[slot].submit(work, job, self._results)
        self._last[slot] = future
        return future

    def close(self) -> None:
        self._processes.close()

    def _pool(self, slot: int) -> ProcessPoolExecutor:
        return self._processes.new(
            1, partial(_set_up_worker, self._cores, slot % self._gpus if self._gpus else None)
        )


def _set_up_worker(cores: int, gpu: int | None) -> None:
    hardware.core_share = cores
    tqdm.set_lock(
        threading.RLock()
    )  # its own is a semaphore, which Python reports as leaked once the worker is ended
    if gpu is not None:
        torch.cuda.set_device(gpu)


class _Cluster:
    """Dask runs the trial of a lost worker again on another. Workers need `--nthreads 1`, as torch's seed is global."""

    def __init__(self, scheduler: str, results: TestSet) -> None:
        try:
            from distributed import Client

            self._client = Client(scheduler, timeout=15, set_as_default=False)
        except ImportError as error:
            raise UserError("a Dask scheduler needs the `cluster` extra") from error
        except (OSError, ValueError) as error:
            raise UserError(f"no Dask scheduler answers at {scheduler}: {error}") from error
        if any(threads > 1 for threads in self._client.nthreads().values()):
            self._client.close()
            raise UserError(
                "start the Dask workers with --nthreads 1: trials in one process would share their seed"
            )
        self._modules = {path.name: path.read_bytes() for path in plugins.folder().glob("*.py")}
        # A task and not scattered data, so that Dask can make it again after losing the workers that held it.
        self._results = self._client.submit(_as_is, results, pure=False)
        self._executor = self._client.get_executor(pure=False)

    def size(self) -> int:
        return max(len(self._client.nthreads()), 1)

    def submit(self, work: Callable[[Job, TestSet], Result], job: Job) -> "Future[Result]":
        return self._executor.submit(_run_with_plugins, work, job, self._results, self._modules)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()


def _as_is(results: TestSet) -> TestSet:
    return results


def _run_with_plugins(
    work: Callable[[Job, TestSet], Result], job: Job, results: TestSet, modules: dict[str, bytes]
) -> Result:
    from distributed import get_worker

    folder = Path(get_worker().local_directory) / "plugins"
    folder.mkdir(exist_ok=True)
    for name, source in modules.items():
        if not (folder / name).exists() or (folder / name).read_bytes() != source:
            (folder / name).write_bytes(source)
            sys.modules.pop(Path(name).stem, None)
    os.environ["ROADRANK_PLUGINS"] = str(folder)
    hardware.core_share = 1
    return work(job, results)
