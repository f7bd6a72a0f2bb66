"""Where trials and fits run: in processes on this machine, or on a Dask cluster."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

import torch
from tqdm import tqdm

from roadrank.errors import UserError
from roadrank.results.testset import TestSet
from roadrank.system import plugins
from roadrank.system.processes import Pools
from roadrank.training import hardware
from roadrank.training.data import Dataset
from roadrank.training.recipe import Recipe

T = TypeVar("T")

# A function that a worker calls with the results. It must be picklable.
Work: TypeAlias = Callable[[TestSet], T]

# Half of Dask's default, by judgement: a wrong address is likelier than a slow scheduler.
_CONNECT_TIMEOUT_S = 15

# In a worker: its latest data set, by the results' fingerprint and how they are split.
_latest_dataset: dict[tuple[str, str], Dataset] = {}


class Workers(Protocol):
    def size(self) -> int:
        """How many pieces of work can run at once. A cluster's size can change."""

    def submit(self, work: Work[T]) -> Future[T]:
        """Starts the work. Call this only while fewer than `size()` pieces are running."""

    def close(self) -> None: ...


def start_workers(
    recipe: Recipe,
    results: TestSet,
    task_count: int,
    worker_count: int | None,
    scheduler: str | None,
) -> Workers:
    """The cluster at the address `scheduler`, or else local processes: at most one a task."""
    if scheduler:
        return _DaskWorkers(scheduler, results)
    gpus = hardware.gpus(recipe.trainer)
    if not worker_count:
        worker_count = gpus * recipe.config.sweep.workers_per_gpu if gpus else hardware.cores()
    return _LocalWorkers(min(worker_count, task_count), gpus, results)


def cached_dataset(results: TestSet, split_by: str) -> Dataset:
    """Lets a worker compute the splits and features once, and keep them on its device."""
    key = (results.fingerprint, split_by)
    if key not in _latest_dataset:
        _latest_dataset.clear()
        _latest_dataset[key] = Dataset(results, split_by)
    return _latest_dataset[key]


@dataclass
class _LocalWorker:
    gpu: int | None
    pool: ProcessPoolExecutor
    latest: Future[Any] | None = None

    def is_free(self) -> bool:
        return self.latest is None or self.latest.done()


class _LocalWorkers:
    """Each worker is a pool of one process, since a process that dies breaks its whole pool.

    So a worker that is killed for lack of memory loses only its own trial.
    """

    def __init__(self, count: int, gpus: int, results: TestSet) -> None:
        self._results = results
        self._cores_each = max(hardware.cores() // count, 1)
        # CUDA does not survive a fork, so on a GPU each worker imports the libraries itself.
        self._pools = Pools(preload=None if gpus else "roadrank.tuning.preloading")
        self._workers = []
        for number in range(count):
            gpu = number % gpus if gpus else None
            self._workers.append(_LocalWorker(gpu, self._new_pool(gpu)))

    def size(self) -> int:
        return len(self._workers)

    def submit(self, work: Work[T]) -> Future[T]:
        worker = next(worker for worker in self._workers if worker.is_free())
        try:
            future = worker.pool.submit(work, self._results)
        except BrokenProcessPool:
            worker.pool = self._new_pool(worker.gpu)
            future = worker.pool.submit(work, self._results)
        worker.latest = future
        return future

    def close(self) -> None:
        self._pools.close()

    def _new_pool(self, gpu: int | None) -> ProcessPoolExecutor:
        return self._pools.new(1, partial(_initialize_local_worker, self._cores_each, gpu))


def _initialize_local_worker(cores: int, gpu: int | None) -> None:
    hardware.core_share = cores
    # tqdm's default lock is a semaphore, which Python reports as leaked when the worker is ended.
    tqdm.set_lock(threading.RLock())
    if gpu is not None:
        torch.cuda.set_device(gpu)


class _DaskWorkers:
    """A cluster without a shared disk. Dask runs the work of a lost worker again on another."""

    def __init__(self, scheduler: str, results: TestSet) -> None:
        try:
            from distributed import Client

            self._client = Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except ImportError as error:
            raise UserError("a Dask scheduler needs the `cluster` extra") from error
        except (OSError, ValueError) as error:
            raise UserError(f"no Dask scheduler answers at {scheduler}: {error}") from error
        if any(threads > 1 for threads in self._client.nthreads().values()):
            self._client.close()
            raise UserError(
                "start the Dask workers with --nthreads 1: "
                "trials in one process would share their seed"
            )
        self._plugins = {path.name: path.read_bytes() for path in plugins.folder().glob("*.py")}
        # Scattered data is lost with the workers that hold it, but Dask can repeat a task.
        self._results = self._client.submit(_identity, results, pure=False)
        self._executor = self._client.get_executor(pure=False)

    def size(self) -> int:
        # With no worker yet, one task waits in the scheduler's queue for the first to join.
        return max(len(self._client.nthreads()), 1)

    def submit(self, work: Work[T]) -> Future[T]:
        return self._executor.submit(_run_on_dask_worker, work, self._results, self._plugins)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()


def _identity(results: TestSet) -> TestSet:
    return results


def _run_on_dask_worker(work: Work[T], results: TestSet, plugin_sources: dict[str, bytes]) -> T:
    from distributed import get_worker

    folder = Path(get_worker().local_directory) / "plugins"
    folder.mkdir(exist_ok=True)
    for file_name, source in plugin_sources.items():
        path = folder / file_name
        if not path.exists() or path.read_bytes() != source:
            path.write_bytes(source)
            sys.modules.pop(path.stem, None)  # an earlier sweep may have imported older code
    os.environ["ROADRANK_PLUGINS"] = str(folder)
    hardware.core_share = 1
    return work(results)
