"""Passes the backlog to the shadow's process, and replaces that process if it dies or hangs."""

import asyncio
import logging
import math
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

from roadrank.server.follower import reason_of
from roadrank.server.limits import Limits
from roadrank.server.shadow import worker
from roadrank.server.shadow.backlog import Backlog
from roadrank.server.shadow.metrics import ShadowMetrics
from roadrank.server.shadow.worker import Aucs, ShadowReport, ShadowSettings
from roadrank.system.processes import Pools
from roadrank.text.escaping import counted

log = logging.getLogger(__name__)

T = TypeVar("T")

# Calls go to the shadow in batches, so that a call pays for no hand-over of its own. Set by
# judgement: well within Prometheus's default of a scrape a minute.
BATCH_EVERY_S = 1.0
# Set by judgement, so that a model that crashes as it loads does not keep a core busy.
RESTART_AFTER_S = 10.0


class Supervisor:
    def __init__(self, settings: ShadowSettings, limits: Limits) -> None:
        self.backlog = Backlog(limits.shadow_bytes)
        self.metrics = ShadowMetrics()
        self.metrics.backlog_bytes.set_function(lambda: self.backlog.size_bytes)
        self._settings = settings
        self._limits = limits
        self._problem: str | None = None  # why the shadow cannot be read, loaded or run now
        self._last_error: str | None = None  # of a call

    async def run(self) -> None:
        """Until it is cancelled."""
        await asyncio.gather(self._keep_worker_running(), self._count_dropped())

    async def _keep_worker_running(self) -> None:
        while True:
            pools = Pools()
            pid = None
            try:
                process = pools.new(1)
                pid = await self._run_in(process, os.getpid)
                await self._feed(process)
            except TimeoutError:
                self._set_problem(f"it gave no answer in {self._limits.shadow_s:g} s")
            except Exception as error:  # however the process fails, the server goes on
                self._set_problem(f"its process failed: {reason_of(error)}")
            finally:
                _kill_child(pid)
                await asyncio.to_thread(pools.close)
            await asyncio.sleep(RESTART_AFTER_S)

    async def _count_dropped(self) -> None:
        """A task of its own, since calls are dropped most while the shadow does not answer."""
        while True:
            await asyncio.sleep(BATCH_EVERY_S)
            self.metrics.dropped.inc(self.backlog.dropped_count)
            self.backlog.dropped_count = 0

    async def _feed(self, process: Executor) -> None:
        await self._run_in(process, worker.start, self._settings, self._limits.shadow_bytes)
        while True:
            calls = self.backlog.take()
            try:
                report = await self._run_in(process, worker.compare, calls)
            except Exception:
                self.metrics.errors.inc(len(calls))
                raise
            finally:
                self.backlog.release(calls)
            self._publish(report)
            await asyncio.sleep(BATCH_EVERY_S)

    async def _run_in(self, process: Executor, work: Callable[..., T], *arguments: object) -> T:
        async with asyncio.timeout(self._limits.shadow_s):
            return await asyncio.wrap_future(process.submit(work, *arguments))

    def _publish(self, report: ShadowReport) -> None:
        if report.label is not None and report.label != self.metrics.label:
            log.info("The shadow is now %s", report.label)
            self.metrics.aucs = None  # they were of another model
            self.metrics.label = report.label
        self.metrics.errors.inc(len(report.errors))
        self.metrics.dropped.inc(report.dropped_count)
        for comparison in report.comparisons:
            if comparison.aucs is not None:
                _log_aucs(comparison.aucs)
            self.metrics.observe(comparison)

        self._set_problem(report.problem)
        if report.problem is None and report.errors and report.errors[-1] != self._last_error:
            self._last_error = report.errors[-1]
            log.warning("The shadow failed on a call, because %s", self._last_error)

    def _set_problem(self, problem: str | None) -> None:
        if problem is not None and problem != self._problem:
            log.warning("The shadow is stale, which changes no answer, because %s", problem)
        self._problem = problem
        self.metrics.stale.set(problem is not None)


def _kill_child(pid: int | None) -> None:
    """Closing its pool only asks it to exit, which a process that hangs may never do."""
    for child in multiprocessing.active_children():
        if child.pid == pid:
            child.kill()


def _log_aucs(aucs: Aucs) -> None:
    if not math.isnan(aucs.champion):
        log.info(
            "AUC on %s sent to Initialize: champion %.3f, shadow %.3f",
            counted(aucs.result_count, "result"),
            aucs.champion,
            aucs.shadow,
        )
