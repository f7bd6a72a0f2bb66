"""The `evaluate` command."""

import logging
import sys
from typing import Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_findings, print_json
from roadrank.registry.location import DEFAULT_NAME

log = logging.getLogger(__name__)


def evaluate(
    data: options.Data,
    model: options.Refs = None,
    url: options.Urls = None,
    baseline: options.Baselines = None,
    model_name: options.ModelName = DEFAULT_NAME,
    full: Annotated[
        bool,
        typer.Option("--full", help="Run the competition's whole grid: 41,600 suites, not 400."),
    ] = False,
    selection: Annotated[
        bool,
        typer.Option("--selection", help="Also call Select, for the 2025 competition's metrics."),
    ] = False,
    history_size: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="How many results a tool gets as its history; by default as many as a suite has.",
        ),
    ] = None,
    score_no_failure: Annotated[
        bool,
        typer.Option(
            "--score-no-failure", help="Score a suite with no failure 1.0, as the organisers do."
        ),
    ] = False,
    include_seen: options.IncludeSeen = False,
    where: options.Where = None,
    objective: options.ObjectiveOption = options.Objective.balanced,
    seed: options.Seed = 0,
    timeout: options.CallTimeout = 120,
    out: options.Reports = None,
    as_json: options.Json = False,
) -> None:
    """Run the competition's procedure over gRPC.

    Every tool gets the same suites. Without --model or --url, the champion is evaluated.
    """
    from roadrank.evaluation import evaluator
    from roadrank.evaluation.procedure import Procedure
    from roadrank.evaluation.tools import RequestedTools
    from roadrank.reports import records, tables

    refs: list[str | None] = list(model or ())
    if not model and not url:
        refs = [None]  # the champion
    models = [roadrank.load(ref, model_name).model for ref in refs]
    requested = RequestedTools(models, url or (), baseline or ())
    results = roadrank.read(*data).where(options.wanted_values(where)).results()
    procedure = Procedure(
        full_grid=full,
        history=history_size,
        selection=selection,
        score_suites_without_failure=score_no_failure,
        seed=seed,
        timeout_s=timeout,
    )
    evaluation = evaluator.evaluate(results, requested, procedure, objective, include_seen)
    evaluation.findings.provenance["command"] = ["roadrank", *sys.argv[1:]]
    folder = records.keep_evaluation(evaluation, out)
    if as_json:
        print_json(evaluation.summary | {"folder": folder})
    else:
        print_findings(evaluation.findings, tables.of_evaluation(evaluation))
    log.info("Report: %s", folder / "report.html")
