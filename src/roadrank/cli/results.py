import logging
import shlex
from dataclasses import asdict
from typing import Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_fields, print_json, print_table
from roadrank.cli.train import name_flag
from roadrank.registry.location import DEFAULT_NAME
from roadrank.system.places import check_name, recorded_file
from roadrank.text.times import moment_text

log = logging.getLogger(__name__)

app = typer.Typer(help="Add to and list the recorded results.")


@app.command()
def add(
    data: options.Data,
    software: options.Software = "",
    at: options.At = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    where: options.Where = None,
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Result runs that were made elsewhere. Adding the same files again adds nothing."""
    from roadrank.results.adding import add_results
    from roadrank.results.conditions import SetUp
    from roadrank.results.files import read_tests

    results = (
        read_tests(
            data, False, software, options.run_at(at), SetUp(risk_factor, max_speed, oob_tolerance)
        )
        .where(options.wanted_values(where))
        .results()
    )
    if check_name(model_name) != DEFAULT_NAME and not recorded_file(model_name).exists():
        log.info("Starting the recorded results of %s", model_name)
    added = add_results(model_name, results)
    fields = {"added": added, "recorded_already": len(results) - added, "origin": results.origin}
    (print_json if as_json else print_fields)(fields | {"data": f"results:/{model_name}"})


@app.command("list")
def list_(
    where: options.Where = None,
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Count the recorded runs of each software version, oldest first."""
    from roadrank.results import recorded
    from roadrank.results.testset import TestSet
    from roadrank.results.versions import version_ages

    runs = TestSet.of(
        [run._replace(road=run.road[:0]) for run in recorded.results(check_name(model_name))]
    )
    runs = runs.where(options.wanted_values(where))
    age = version_ages(runs.software, runs.run_at)
    versions = [
        {
            "software": own.software[0],
            "runs": len(own),
            "tests": len(set(own.ids)),
            "failures": int(own.failed.sum()),
        }
        | {
            "origin": own.origin,
            "first": moment_text(own.run_at.min()),
            "last": moment_text(own.run_at.max()),
        }
        for own in (runs.take(age == number) for number in sorted(set(age), reverse=True))
    ]
    if as_json:
        print_json(versions)
    elif versions:
        header = ["software", "runs", "tests", "failures", "results", "first (UTC)", "last (UTC)"]
        print_table(
            header,
            ([str(value) for value in version.values()] for version in versions),
            left=(0, 4, 5, 6),
        )
    else:
        log.info("Nothing is recorded for %s yet", model_name)


def monitor(
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATA]...", help="By default, the recorded results."),
    ] = None,
    model: options.ServedRef = None,
    model_name: options.ModelName = DEFAULT_NAME,
    where: options.Where = None,
    as_json: options.Json = False,
) -> None:
    """Check whether the champion still predicts what happens. Exits 1 on drift."""
    from roadrank.monitoring import monitor as monitoring

    data, champion = data or [f"results:/{model_name}"], roadrank.load(model, model_name).model
    findings = monitoring.monitor(
        champion, roadrank.read(*data).where(options.wanted_values(where)).results()
    )
    advice = f"roadrank run {shlex.join(data)}{name_flag(model_name)}"
    page = monitoring.keep(findings, model_name, advice)
    if as_json:
        print_json(asdict(findings) | {"next": advice if findings.drift else None, "page": page})
    else:
        latest = {
            key: round(value) if key.endswith(("_s", "failures")) else round(value, 3)
            for key, value in findings.figures.items()
            if value == value
        }
        print_fields(
            {
                "model": findings.model,
                "latest": f"{latest.pop('results')} {findings.origin} results",
            }
            | latest
        )
        all_clear = (
            "No drift"
            if findings.trend
            else "No result is newer than the model, so there is nothing to check"
        )
        print("\n".join(f"Drift: {sign}" for sign in findings.drift) or all_clear)
        if findings.drift:
            print(f"To retrain: {advice}")
    if findings.left_out_as_trained_on:
        log.info(
            "Left out %d results from before the model was trained", findings.left_out_as_trained_on
        )
    log.info("Trend: %s", page)
    if findings.drift:
        raise typer.Exit(1)
