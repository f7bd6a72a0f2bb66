"""Feeding one or more runners until the execution is over."""

import logging
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from roadrank.execution.execution import Execution, Test
from roadrank.execution.runner import Runner, RunnerAnswer
from roadrank.system import progress

log = logging.getLogger(__name__)

# Set by judgement: a few broken tests should not stop a night, and a dead simulator should.
ERRORS_IN_A_ROW = 5
# On Windows, Ctrl-C does not interrupt a wait. This is short enough to feel immediate.
_WAKE_S = 0.2


@dataclass
class _Job:
    """One simulator. Errors are counted for each, or a broken one would use up the suite."""

    number: int
    errors_in_a_row: int = 0


def run_jobs(execution: Execution, runner: Runner, job_count: int) -> str | None:
    """Runs tests until none is left or fits. If too many errors in a row stop it, gives the last.

    Runners that are still going are ended on any way out.
    """
    idle = [_Job(number) for number in range(job_count, 0, -1)]
    running: dict[Future[RunnerAnswer | None], tuple[Test, _Job]] = {}
    with ThreadPoolExecutor(job_count) as pool, progress.task("running tests") as advance:
        try:
            while time.monotonic() < execution.deadline_s:
                while idle:
                    test = execution.ask()
                    if test is None:
                        break
                    job = idle.pop()
                    running[pool.submit(runner.run, test, job.number)] = (test, job)
                if not running:
                    break
                for future in wait(running, _WAKE_S, FIRST_COMPLETED).done:
                    test, job = running.pop(future)
                    answer = future.result()
                    assert answer is not None  # the runner has not been stopped
                    _record(execution, test, answer)
                    advance()
                    job.errors_in_a_row = job.errors_in_a_row + 1 if answer.failed is None else 0
                    if job.errors_in_a_row >= ERRORS_IN_A_ROW:
                        return answer.error
                    idle.append(job)
        finally:
            runner.stopping.set()
            for future, (test, _) in running.items():
                answer = future.result()
                if answer is not None:  # it ended before it could be stopped
                    _record(execution, test, answer)
    return None


def _record(execution: Execution, test: Test, answer: RunnerAnswer) -> None:
    execution.tell(test, answer.failed, answer.duration_s, answer.error)
    if answer.failed is None:
        log.info("ERROR %s: %s", test.id, answer.error)
    else:
        log.info("%s  %s", "FAIL" if answer.failed else "PASS", test.id)
