"""Where trials run: processes on this machine, or a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Protocol

import torch

from roadrank import plugins
from roadrank.config.schema import SweepConfig, TrainerConfig
from roadrank.errors import UserError
from roadrank.roads.testset import TestSet
from roadrank.training import hardware
from roadrank.tuning.trial import Job, Outcome, run_trial


class Workers(Protocol):
    def size(self) -> int: ...

    def submit(self, job: Job) -> "Future[Outcome]": ...

    def close(self) -> None: ...


def start(sweep: SweepConfig, trainer: TrainerConfig, results: TestSet) -> Workers:
    if sweep.scheduler:
        return _Cluster(sweep.scheduler, results)
    gpus = hardware.gpus(trainer)
    count = sweep.workers or (gpus * sweep.workers_per_gpu if gpus else hardware.cores())
    return _Local(min(count, sweep.trials), gpus, results)


class _Local:
    """Each worker is a pool of one, so that a process killed for its memory takes only its own trial with it."""

    def __init__(self, count: int, gpus: int, results: TestSet) -> None:
        self._cores = max(hardware.cores() // count, 1)
        self._gpus, self._results = gpus, results
        self._context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self._parent_pipe, self._held = self._context.Pipe(duplex=False)
        self._pools = [self._pool(slot) for slot in range(count)]
        self._last: list[Future[Outcome] | None] = [None] * count

    def size(self) -> int:
        return len(self._pools)

    def submit(self, job: Job) -> "Future[Outcome]":
        slot = next(slot for slot, future in enumerate(self._last) if future is None or future.done())
        try:
            future = self._pools[slot].submit(run_trial, job, self._results)
        except BrokenProcessPool:
            self._pools[slot] = self._pool(slot)
            future = self._pools[slot].submit(run_trial, job, self._results)
        self._last[slot] = future
        return future

    def close(self) -> None:
        self._held.close()
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)

    def _pool(self, slot: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            1,
            self._context,
            _set_up_worker,
            (self._parent_pipe, self._cores, slot % self._gpus if self._gpus else None),
        )


def _set_up_worker(parent_pipe: Connection, cores: int, gpu: int | None) -> None:
    def exit_with_parent() -> None:
        parent_pipe.poll(None)  # returns once the parent has closed its end, or died
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=exit_with_parent, daemon=True).start()
    hardware.core_share = cores
    if gpu is not None:
        torch.cuda.set_device(gpu)


class _Cluster:
    """Dask runs the trial of a lost worker again on another. Workers need `--nthreads 1`, as torch's seed is global."""

    def __init__(self, scheduler: str, results: TestSet) -> None:
        try:
            from distributed import Client

            self._client = Client(scheduler, timeout=15, set_as_default=False)
        except ImportError as error:
            raise UserError("sweep.scheduler needs the `cluster` extra") from error
        except (OSError, ValueError) as error:
            raise UserError(f"no Dask scheduler answers at {scheduler}: {error}") from error
        if any(threads > 1 for threads in self._client.nthreads().values()):
            self._client.close()
            raise UserError("start the Dask workers with --nthreads 1: trials in one process would share their seed")
        self._modules = {path.name: path.read_bytes() for path in plugins.folder().glob("*.py")}
        # A task and not scattered data, so that Dask can make it again after losing the workers that held it.
        self._results = self._client.submit(_as_is, results, pure=False)
        self._executor = self._client.get_executor(pure=False)

    def size(self) -> int:
        return max(len(self._client.nthreads()), 1)

    def submit(self, job: Job) -> "Future[Outcome]":
        return self._executor.submit(_run_with_plugins, job, self._results, self._modules)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()


def _as_is(results: TestSet) -> TestSet:
    return results


def _run_with_plugins(job: Job, results: TestSet, modules: dict[str, bytes]) -> Outcome:
    from distributed import get_worker

    folder = Path(get_worker().local_directory) / "plugins"
    folder.mkdir(exist_ok=True)
    for name, source in modules.items():
        if not (folder / name).exists() or (folder / name).read_bytes() != source:
            (folder / name).write_bytes(source)
            sys.modules.pop(Path(name).stem, None)
    os.environ["ROADRANK_PLUGINS"] = str(folder)
    hardware.core_share = 1
    return run_trial(job, results)
