"""The command `execute`."""

import math
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_json
from roadrank.errors import UserError, require
from roadrank.registry.location import DEFAULT_NAME
from roadrank.system.places import atomic_write
from roadrank.text.times import parse_duration_s

if TYPE_CHECKING:
    from roadrank.execution.report import Report
    from roadrank.results.testset import TestSet

_INTERRUPTED = 130  # a shell's exit code for Ctrl-C

_COMMAND_HELP = (
    "Runs one test, with no shell. "
    "{id}, {path}, {folder} and {job} are replaced inside its arguments."
)
_JOBS_HELP = "How many tests run in parallel. {job} counts them from 1."


def execute(
    suite: options.Data,
    command: Annotated[str, typer.Option(metavar="CMD", help=_COMMAND_HELP)],
    software: options.Software = "",
    branch: options.Branch = "",
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long, as 30m or 8h.")
    ] = None,
    max_tests: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many runs, reruns included.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, max=256, help=_JOBS_HELP)] = 1,
    timeout: Annotated[
        str | None, typer.Option(metavar="TIME", help="A run that takes longer is an error.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write JUnit XML.")
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write Markdown.")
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
    """Run a suite through your simulator, and record the results. Exits 1 if a test failed."""
    from roadrank.execution.jobs import ERRORS_IN_A_ROW, run_jobs
    from roadrank.execution.runner import Runner

    started_s = time.monotonic()
    set_up = options.set_up(set_up_name, risk_factor, max_speed, oob_tolerance, params)
    runner = Runner(command, _timeout_s(timeout))
    budget_s = None if budget is None else parse_duration_s(budget, "--budget")
    tests = roadrank.read(*suite, trajectories=False)
    _refuse_to_overwrite(tests, junit)
    _refuse_to_overwrite(tests, markdown)
    if budget_s is not None:
        budget_s -= time.monotonic() - started_s
    execution = roadrank.create_execution(
        tests,
        software=software,
        branch=branch,
        budget_s=budget_s,
        max_tests=max_tests,
        model=model,
        model_name=model_name,
        risk_factor=set_up.risk_factor,
        max_speed_kmh=set_up.max_speed_kmh,
        oob_tolerance=set_up.oob_tolerance,
        params=dict(set_up.params),
    )

    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        last_error = run_jobs(execution, runner, jobs)
    except KeyboardInterrupt:
        _write_report(execution.report(), as_json, junit, markdown)
        raise typer.Exit(_INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, previous_handler)

    report = execution.report()
    _write_report(report, as_json, junit, markdown)
    if last_error:
        raise UserError(
            f"stopped after {ERRORS_IN_A_ROW} errors in a row, the last of which was: {last_error}"
        )
    require(report.runs > 0, "no run gave a result within the budget")
    require(report.runs > len(report.ids("errors")), "no run gave a result")
    if report.any_failed:
        raise typer.Exit(1)


def _timeout_s(text: str | None) -> float:
    """Plain seconds too, as `evaluate` takes them."""
    if text is None:
        return math.inf
    return parse_duration_s(f"{text}s" if text[-1:].isdigit() else text, "--timeout")


def _refuse_to_overwrite(suite: "TestSet", report_file: Path | None) -> None:
    if report_file and str(report_file.resolve()) in set(suite.source):
        raise UserError(f"{report_file} is part of the suite, so a report cannot be written there")


def _write_report(
    report: "Report", as_json: bool, junit: Path | None, markdown: Path | None
) -> None:
    from roadrank.reports.execution import as_junit, as_markdown, as_text

    if as_json:
        print_json(report.to_json())
    else:
        print(as_text(report))
    if junit:
        with atomic_write(junit) as draft:
            draft.write_bytes(as_junit(report))
    if markdown:
        with atomic_write(markdown) as draft:
            draft.write_bytes(as_markdown(report).encode())
