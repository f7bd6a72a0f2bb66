"""The command `monitor`."""

import logging
import math
import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_fields, print_json
from roadrank.registry.location import DEFAULT_NAME, name_flag
from roadrank.results.location import name_in
from roadrank.system.places import atomic_write, home
from roadrank.text.escaping import counted

if TYPE_CHECKING:
    from roadrank.monitoring.monitor import DriftReport
    from roadrank.results.recorded import RecordedRuns
    from roadrank.results.testset import TestSet

log = logging.getLogger(__name__)

# The title and the format of each figure that is printed.
_FIGURES = {
    "expected_failures": ("expected failures", ".0f"),
    "actual_failures": ("actual failures", "d"),
    "expected_s": ("expected seconds", ",.0f"),
    "actual_s": ("actual seconds", ",.0f"),
    "auc": ("AUC", ".3f"),
    "unfamiliar_share": ("unfamiliar roads", ".0%"),
}


def monitor(
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="DATA", help="The results to check. By default, the recorded ones."),
    ] = None,
    software: options.CurrentSoftware = "",
    branch: options.Branch = "",
    set_up_name: options.SetUpName = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    params: options.Params = None,
    model: options.ServedRef = None,
    model_name: options.ModelName = DEFAULT_NAME,
    where: options.Where = None,
    as_json: options.Json = False,
) -> None:
    """Check that the champion still predicts what happens.

    Each set-up is checked separately. The exit code is 1 if there is drift. Regressions after a
    new software version do not by themselves count as drift.
    """
    from roadrank.monitoring import monitor as monitoring
    from roadrank.monitoring.advice import advise
    from roadrank.monitoring.tracking import log_to_mlflow
    from roadrank.reports.monitor_page import monitor_page
    from roadrank.results.conditions import Condition

    wanted = Condition(
        options.set_up(set_up_name, risk_factor, max_speed, oob_tolerance, params),
        options.current_software(software, branch),
    )
    sources = data or [f"results:/{model_name}"]
    champion = roadrank.load(model, model_name).model
    results, record = _read(sources, options.wanted_values(where))
    reports = monitoring.monitor(champion, results, wanted, record)

    advice = advise(reports, results, model_name)
    sentences = advice.sentences
    retrain_command = None
    if advice.retrain:
        retrain_command = f"roadrank run {shlex.join(sources)}{name_flag(model_name)}"
        sentences = [*sentences, f"To retrain: {retrain_command}"]

    page = home() / "reports" / f"monitor-{model_name}.html"
    with atomic_write(page) as draft:
        draft.write_text(monitor_page(reports, model_name, sentences), encoding="utf-8")
    log_to_mlflow(reports, model_name, page)

    drifted = [report for report in reports if report.drift]
    if as_json:
        summary = _report_fields(drifted[0] if drifted else reports[0])
        summary["set_ups"] = [_report_fields(report) for report in reports]
        print_json(summary | {"advice": advice.sentences, "next": retrain_command, "page": page})
    else:
        _print_reports(reports, sentences)

    left_out = sum(report.left_out_as_trained_on for report in reports)
    if left_out:
        log.info("Left out %s from before the model was trained", counted(left_out, "result"))
    log.info("The trend is drawn in %s", page)
    if drifted:
        raise typer.Exit(1)


def _read(
    sources: list[str], criteria: dict[str, list[str]]
) -> tuple["TestSet", "RecordedRuns | None"]:
    """The results and, if they are one record, the same with their recorded predictions."""
    from roadrank.results import recorded
    from roadrank.results.filters import matching_rows

    name = name_in(sources[0]) if len(sources) == 1 else None
    if name is None:
        return roadrank.read(*sources, trajectories=False).where(criteria).results(), None
    record = recorded.read_with_predictions(name)
    record = record.take(matching_rows(record.runs, criteria) & record.runs.usable)
    return record.runs.results(), record


def _report_fields(report: "DriftReport") -> dict[str, Any]:
    return asdict(report) | {"drift": report.drift}


def _print_reports(reports: list["DriftReport"], advice: list[str]) -> None:
    for report in reports:
        if report is not reports[0]:
            print()
        fields: dict[str, Any] = {
            "model": report.model,
            "set-up": report.set_up_text if report.set_up else None,
            "software": report.software or None,
            "branch": report.branch or None,
            "figures of": report.figures_of,
        }
        for name, (title, form) in _FIGURES.items():
            if not math.isnan(report.figures[name]):
                fields[title] = format(report.figures[name], form)
        print_fields(fields)
        print(*report.sentences, sep="\n")
    for sentence in advice:
        print(sentence)
