"""Feeding one or more runners until the execution is over."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from roadrank.execution.answers import RunnerAnswer
from roadrank.execution.runner import Runner
from roadrank.execution.scheduler import Scheduler, Test
from roadrank.results.result import FAILED, NO_RESULT
from roadrank.system import progress

log = logging.getLogger(__name__)

# Set by judgement. Broken tests can come in a row, since similar roads have similar risks, so the
# last two of these runs are of tests that should finish if the simulator works.
ERRORS_IN_A_ROW = 5
_ERRORS_BEFORE_A_CHECK = ERRORS_IN_A_ROW - 2
# How late a signal, a time-out or the budget's end may be noticed: short enough to feel immediate.
_WAKE_S = 0.2
_POOL_POLL_S = 1.0  # between looks at the other workers, each of which locks the record


@dataclass
class _Job:
    """One simulator. Errors are counted for each, or a broken one would use up the suite."""

    runner: Runner
    errors_in_a_row: int = 0


@dataclass
class _Run:
    test: Test
    job: _Job
    stop: threading.Event = field(default_factory=threading.Event)
    exceeded_limit_s: float | None = None


class Jobs:
    def __init__(
        self, scheduler: Scheduler, runners: Sequence[Runner], timeout_s: float | None
    ) -> None:
        """Without `timeout_s`, a run's limit follows from the simulator's pace."""
        self._scheduler = scheduler
        self._runners = runners
        self._timeout_s = timeout_s
        self._idle = [_Job(runner) for runner in runners]
        self._running: dict[Future[RunnerAnswer], _Run] = {}
        self._has_waited = False
        self.interrupted = False
        self.broken_simulators: list[str] = []  # a message for each job that had to stop

    def interrupt(self) -> None:
        """Makes `run` end soon. A signal's handler may call it."""
        self.interrupted = True

    def run(self) -> None:
        """Until no test is left or fits. The runners are ended on any way out."""
        with (
            ThreadPoolExecutor(len(self._runners)) as pool,
            progress.task("running tests") as self._advance,
        ):
            try:
                self._feed_runners(pool)
            finally:
                for run in self._running.values():
                    run.stop.set()
                wait(self._running)
                wait([pool.submit(runner.close) for runner in self._runners])
            for future in list(self._running):
                self._finish(future)

    def _feed_runners(self, pool: ThreadPoolExecutor) -> None:
        while not self.interrupted and time.monotonic() < self._scheduler.deadline_s:
            self._start_runs(pool)
            if self._running:
                for future in wait(self._running, _WAKE_S, FIRST_COMPLETED).done:
                    self._finish(future)
                self._stop_hung_runs()
            elif self._idle and self._scheduler.could_take_over:
                self._wait_for_other_workers()
            else:
                return

    def _start_runs(self, pool: ThreadPoolExecutor) -> None:
        while self._idle:
            job = self._idle[0]
            if job.errors_in_a_row < _ERRORS_BEFORE_A_CHECK:
                test = self._scheduler.next_test()
            else:
                is_last_chance = job.errors_in_a_row == ERRORS_IN_A_ROW - 1
                test = self._scheduler.next_sound_test(may_rerun=is_last_chance)
            if test is None:
                return
            run = _Run(test, self._idle.pop(0))
            self._running[pool.submit(job.runner.run, test, run.stop)] = run

    def _stop_hung_runs(self) -> None:
        for run in self._running.values():
            limit_s = self._timeout_s
            if limit_s is None:
                limit_s = self._scheduler.limit_s(run.test, run.job.runner.is_starting)
            if time.monotonic() - run.test.asked_s > limit_s and not run.stop.is_set():
                run.exceeded_limit_s = limit_s
                run.stop.set()

    def _wait_for_other_workers(self) -> None:
        if not self._has_waited:
            log.info("Other workers hold the last tests. Waiting, to take over if one of them dies")
        self._has_waited = True
        time.sleep(_POOL_POLL_S)

    def _finish(self, future: Future[RunnerAnswer]) -> None:
        run = self._running.pop(future)
        answer = future.result()
        if answer.was_stopped and answer.outcome == NO_RESULT:
            if run.exceeded_limit_s is None:
                log.info("STOPPED %s: the execution ended first, so it is not counted", run.test.id)
                self._scheduler.abandon(run.test)
                return
            answer = answer._replace(error=self._hang_message(run.exceeded_limit_s))
        self._scheduler.record(run.test, answer)
        self._advance()
        _log_answer(run.test, answer)

        job = run.job
        if answer.outcome != NO_RESULT:
            job.errors_in_a_row = 0
        elif not self._scheduler.was_broken(run.test):
            job.errors_in_a_row += 1
        if job.errors_in_a_row < ERRORS_IN_A_ROW:
            self._idle.append(job)
        else:
            self.broken_simulators.append(
                f"the simulator of job {job.runner.job} seems broken, so check --command. "
                f"It gave {ERRORS_IN_A_ROW} errors in a row, the last of which was: {answer.error}"
            )

    def _hang_message(self, limit_s: float) -> str:
        if self._timeout_s is not None:
            return f"it gave no verdict within the --timeout of {limit_s:g} s, and was stopped"
        return (
            f"it gave no verdict within {limit_s:.0f} s, and was stopped; "
            "if it needs longer, give --timeout"
        )


def _log_answer(test: Test, answer: RunnerAnswer) -> None:
    if answer.outcome == NO_RESULT:
        log.info("ERROR %s: %s", test.id, answer.error)
        return
    verdict = "FAIL" if answer.outcome == FAILED else "PASS"
    note = " (the runner hung after its verdict, and was stopped)" if answer.was_stopped else ""
    log.info("%s  %s%s", verdict, test.id, note)
