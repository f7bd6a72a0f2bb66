import logging
import math
import signal
import time
from pathlib import Path
from typing import Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_json
from roadrank.errors import UserError
from roadrank.registry.location import DEFAULT_NAME
from roadrank.system.places import replacing
from roadrank.text.times import span_s

log = logging.getLogger(__name__)

_COMMAND_HELP = "Runs one test, with no shell. {id}, {path}, {folder} and {job} are replaced inside its arguments."


def execute(
    suite: options.Data,
    command: Annotated[str, typer.Option(metavar="CMD", help=_COMMAND_HELP)],
    software: options.Software = "",
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long, as 30m or 8h.")
    ] = None,
    max_tests: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many runs, reruns included.")
    ] = None,
    jobs: Annotated[
        int,
        typer.Option(
            min=1, max=256, help="How many tests run in parallel. {job} counts them from 1."
        ),
    ] = 1,
    timeout: Annotated[
        str | None, typer.Option(metavar="TIME", help="A run that takes longer is an error.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write JUnit XML.")
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write Markdown.")
    ] = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    model: options.ServedRef = None,
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Run a suite through your simulator, and record the results. Exits 1 if a test failed."""
    from roadrank.execution.jobs import ERRORS_IN_A_ROW, run_jobs
    from roadrank.execution.runner import Runner
    from roadrank.reports import execution as formats

    started_s = time.monotonic()
    runner = Runner(command, math.inf if timeout is None else _timeout_s(timeout))
    budget_s, tests = None if budget is None else span_s(budget, "--budget"), roadrank.read(*suite)
    if taken := {str(path.resolve()) for path in (junit, markdown) if path} & set(tests.source):
        raise UserError(f"{taken.pop()} is part of the suite, so a report cannot be written there")
    left_s = None if budget_s is None else budget_s - (time.monotonic() - started_s)
    execution = roadrank.create_execution(
        tests, software, left_s, max_tests, model, model_name, risk_factor, max_speed, oob_tolerance
    )
    previous, interrupted = signal.signal(signal.SIGTERM, signal.default_int_handler), False
    try:
        error = run_jobs(execution, runner, jobs)
    except KeyboardInterrupt:
        error, interrupted = None, True
    finally:
        signal.signal(signal.SIGTERM, previous)

    report = execution.report()
    print_json(report.to_json()) if as_json else print(formats.as_text(report))
    if junit:
        with replacing(junit) as draft:
            draft.write_bytes(formats.as_junit(report))
    if markdown:
        with replacing(markdown) as draft:
            draft.write_bytes(formats.as_markdown(report).encode())
    if interrupted:
        raise typer.Exit(130)
    if error:
        raise UserError(
            f"stopped after {ERRORS_IN_A_ROW} errors in a row, the last of which was: {error}"
        )
    if report.runs == len(report.ids("errors")):
        raise UserError("no run gave a result" + " within the budget" * (not report.runs))
    if report.any_failed:
        raise typer.Exit(1)


def _timeout_s(text: str) -> float:
    """Plain seconds too, as `evaluate` takes them."""
    return span_s(f"{text}s" if text[-1:].isdigit() else text, "--timeout")
