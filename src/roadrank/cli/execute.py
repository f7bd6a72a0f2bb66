"""The command `execute`."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_json
from roadrank.errors import UserError, require
from roadrank.registry.location import DEFAULT_NAME
from roadrank.system.places import atomic_write
from roadrank.text.times import parse_duration_s, parse_seconds_or_duration_s

if TYPE_CHECKING:
    from roadrank.execution.jobs import Jobs
    from roadrank.execution.report import Report
    from roadrank.results.testset import TestSet

log = logging.getLogger(__name__)

_INTERRUPTED = 130  # a shell's exit code for Ctrl-C
# Ctrl-C, `kill`, a closed terminal and Ctrl-Break. Each system has only some of them.
_STOP_SIGNALS = [
    number
    for number in signal.Signals
    if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
]

_COMMAND_HELP = (
    "Your runner, started with no shell. It drives the test in the JSON file {path}, and prints "
    "PASS or FAIL as its last line. {id}, {folder} and {job} are replaced too."
)
_SOFTWARE_HELP = "The version under test. After a new one, earlier results are checked again."
_JOBS_HELP = "How many tests run in parallel. {job} counts them from 1."
_KEEP_ALIVE_HELP = (
    "Start the command once for each job. It reads one test file's path a line from stdin, "
    "and ends each test with a line PASS, FAIL or ERROR."
)
_TIMEOUT_HELP = (
    "A run that takes longer is an error. "
    "By default, the limit is ten times the test's expected time, and at least 30 s."
)
_FAIL_ON_HELP = "Exit 1 for any failure or error, or only for a new one."


class FailOn(StrEnum):
    ANY = "any"
    NEW = "new"


def execute(
    suite: options.Data,
    command: Annotated[str, typer.Option(metavar="CMD", help=_COMMAND_HELP)],
    keep_alive: Annotated[bool, typer.Option("--keep-alive", help=_KEEP_ALIVE_HELP)] = False,
    software: Annotated[str, typer.Option(metavar="VERSION", help=_SOFTWARE_HELP)] = "",
    branch: options.Branch = "",
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long, as 30m or 8h.")
    ] = None,
    max_tests: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many runs, reruns included.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, max=256, help=_JOBS_HELP)] = 1,
    timeout: Annotated[str | None, typer.Option(metavar="TIME", help=_TIMEOUT_HELP)] = None,
    fail_on: Annotated[FailOn, typer.Option(help=_FAIL_ON_HELP)] = FailOn.ANY,
    junit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write the report as JUnit XML too."),
    ] = None,
    markdown: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write the report as Markdown too."),
    ] = None,
    set_up_name: options.SetUpName = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    params: options.Params = None,
    model: options.ServedRef = None,
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Run a suite through your simulator, and record the results.

    The exit code is 1 if a test fails or ends in an error.
    """
    from roadrank.execution.jobs import Jobs
    from roadrank.execution.keep_alive import KeepAliveRunner
    from roadrank.execution.processes import RunnerCommand
    from roadrank.execution.runner import OneTestRunner
    from roadrank.execution.scheduler import Scheduler
    from roadrank.ranking.model import Model
    from roadrank.registry.refs import resolve_or_start
    from roadrank.results.conditions import Software

    started_s = time.monotonic()
    set_up = options.set_up(set_up_name, risk_factor, max_speed, oob_tolerance, params)
    timeout_s = None if timeout is None else parse_seconds_or_duration_s(timeout, "--timeout")
    require(timeout_s != 0, "--timeout must be more than 0 s")
    budget_s = None if budget is None else parse_duration_s(budget, "--budget")
    tests = roadrank.read(*suite, trajectories=False)
    for report_file in filter(None, (junit, markdown)):
        _remove_last_report(report_file, tests)
    runner_command = RunnerCommand(command)
    if not keep_alive and runner_command.placeholders <= {"job"}:
        log.warning(
            "The runner is not told which test to run. Put {path} in --command, "
            "or give --keep-alive if it reads the paths from stdin"
        )
    runner_class = KeepAliveRunner if keep_alive else OneTestRunner
    runners = [runner_class(runner_command, job) for job in range(1, jobs + 1)]
    if budget_s is not None:
        budget_s -= time.monotonic() - started_s
    scheduler = Scheduler(
        tests,
        set_up=set_up,
        software=Software(software, branch),
        model=Model.load(resolve_or_start(model, model_name)),
        model_name=model_name,
        budget_s=budget_s,
        max_tests=max_tests,
    )
    running = Jobs(scheduler, runners, timeout_s)
    fault = ""
    with _on_stop_signal(running.interrupt):
        try:
            running.run()
        except Exception as error:
            fault = f"the execution was cut short: {error}"
            raise
        finally:
            report = scheduler.report()
            _write_report(report, as_json, junit, markdown, fault)
    _exit(running, report, fail_on)


@contextmanager
def _on_stop_signal(stop: Callable[[], None]) -> Iterator[None]:
    """A signal that is ignored, as under `nohup`, stays so."""
    previous_handlers = {
        number: signal.signal(number, lambda *_: stop())
        for number in _STOP_SIGNALS
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _exit(jobs: "Jobs", report: "Report", fail_on: FailOn) -> None:
    from roadrank.execution.statuses import RUN_ELSEWHERE

    if jobs.interrupted:
        raise typer.Exit(_INTERRUPTED)
    if jobs.broken_simulators:
        raise UserError(jobs.broken_simulators[0])
    if not report.ids(RUN_ELSEWHERE):
        require(report.runs > 0, "no run gave a result within --budget; allow more time")
        require(
            report.runs > len(report.ids("errors")),
            "no run gave a result, as each ended in an error; check --command",
        )

    if fail_on == FailOn.NEW:
        has_finding = bool(report.ids("new_failures") or report.new_errors)
    else:
        has_finding = report.any_failed or report.any_error
    if has_finding:
        raise typer.Exit(1)


def _remove_last_report(report_file: Path, suite: "TestSet") -> None:
    """If this execution cannot write its own, the last one's must not pass for it."""
    if str(report_file.resolve()) in set(suite.source):
        raise UserError(f"{report_file} is part of the suite, so give the report another name")
    report_file.unlink(missing_ok=True)


def _write_report(
    report: "Report", as_json: bool, junit: Path | None, markdown: Path | None, fault: str
) -> None:
    from roadrank.reports.execution import as_junit, as_markdown, as_text

    # The files come first, since the terminal may be gone. A full disk may not stop the printing.
    try:
        if junit:
            with atomic_write(junit) as draft:
                draft.write_bytes(as_junit(report, fault))
        if markdown:
            with atomic_write(markdown) as draft:
                draft.write_bytes(as_markdown(report).encode())
    finally:
        if as_json:
            print_json(report.to_json())
        else:
            print(as_text(report))
