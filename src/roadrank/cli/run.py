import logging
from pathlib import Path
from typing import Annotated, Any

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.models import print_verdict
from roadrank.cli.output import print_fields, print_findings, print_json
from roadrank.cli.train import (
    ConfigDirs,
    ModelName,
    all_overrides,
    name_flag,
    sweep_fields,
    version_fields,
)
from roadrank.errors import UserError

log = logging.getLogger(__name__)


def run(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA]...",
            help="Results, and any KEY=VALUE overrides. By default, simulated results.",
        ),
    ] = None,
    trials: Annotated[int, typer.Option(min=1, help="The number of trials in the sweep.")] = 6,
    model_name: ModelName = None,
    config_dirs: ConfigDirs = None,
    as_json: options.Json = False,
) -> None:
    """Tune, train, promote and evaluate in one command.

    It runs a short sweep, registers the best model, submits it to the gate, and evaluates it over gRPC.
    """
    from roadrank import workflow
    from roadrank.config.overrides import literal
    from roadrank.reports import tables
    from roadrank.tuning.sweep import base_recipe

    given = [word for word in data or () if "=" in word and not Path(word).exists()]
    paths = [word for word in data or () if word not in given]
    own = [f"sweep.trials={trials}", *([f"data.path={literal(paths)}"] if paths else ())]
    overrides = all_overrides([*own, *given], model_name, config_dirs)
    config = base_recipe(overrides).config
    dataset = workflow.prepare(config)
    log.info(
        "1/3 Tuning and training on %d %s results", len(dataset.results), dataset.results.origin
    )
    swept = workflow.sweep(overrides, dataset)
    version = workflow.train(swept.recipe, dataset, swept.run)
    report: dict[str, Any] = sweep_fields(swept) | version_fields(version)
    if not as_json:
        print_fields(report)

    log.info("2/3 Judging %s", version.ref)
    if verdict := workflow.promote(version, config.gate):
        report["verdict"] = verdict.to_json()
        if not as_json:
            print()
            print_verdict(verdict)

    log.info("3/3 Serving and evaluating on the test split")
    champion = roadrank.load(model_name=version.name).model
    models = (
        [champion]
        if champion.label == version.ref
        else [champion, roadrank.load(version.ref).model]
    )
    report |= {"champion": champion.label, "next": f"roadrank serve{name_flag(version.name)}"}
    try:
        evaluation = workflow.evaluate(models, dataset)
    except UserError as error:
        log.warning("The test split cannot be evaluated: %s", error)
    else:
        report["evaluation"] = evaluation.summary
        if not as_json:
            print()
            print_findings(evaluation.findings, tables.of_findings(evaluation.findings)[:1])
    if as_json:
        print_json(report)
    else:
        print(f"\nNext, to serve {champion.title}:\n  {report['next']}")
