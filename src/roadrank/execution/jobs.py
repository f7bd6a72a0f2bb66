"""Feeding one or more runners until the execution is over."""

import logging
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from roadrank.execution.execution import Execution, Test
from roadrank.execution.runner import Result, Runner
from roadrank.system import progress

log = logging.getLogger(__name__)

ERRORS_IN_A_ROW = 5
_WAKE_S = 0.2  # on Windows, Ctrl-C does not interrupt a wait


def run_jobs(execution: Execution, runner: Runner, jobs: int) -> str | None:
    """Gives the last error if too many in a row stopped it. Runners that are still going are ended on any way out."""
    running: dict[Future[Result | None], tuple[Test, int]] = {}
    idle, errors = list(range(jobs, 0, -1)), dict.fromkeys(range(1, jobs + 1), 0)
    with ThreadPoolExecutor(jobs) as pool, progress.task("running tests") as advance:
        try:
            while time.monotonic() < execution.deadline_s:
                while idle and (test := execution.ask()):
                    job = idle.pop()
                    running[pool.submit(runner.run, test, job)] = (test, job)
                if not running:
                    break
                for future in wait(running, _WAKE_S, FIRST_COMPLETED).done:
                    (test, job), result = running.pop(future), future.result()
                    assert result is not None
                    execution.tell(test, *result)
                    advance()
                    word = {True: "FAIL", False: "PASS", None: "ERROR"}[result.failed]
                    log.info("%-5s %s%s", word, test.id, f": {result.error}" * bool(result.error))
                    # Counted for each job, since one broken simulator would use up the suite beside sound ones.
                    errors[job] = (errors[job] + 1) * (result.failed is None)
                    if errors[job] >= ERRORS_IN_A_ROW:
                        return result.error
                    idle.append(job)
        finally:
            runner.stopping.set()
            for future, (test, _) in running.items():
                if result := future.result():  # it ended just in time
                    execution.tell(test, *result)
    return None
