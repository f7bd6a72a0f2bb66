"""The command `run`: the whole loop, from results to an evaluated champion."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.models import print_verdict
from roadrank.cli.output import print_findings, print_json
from roadrank.cli.train import (
    ConfigDirs,
    Fields,
    ModelName,
    all_overrides,
    report_training,
)
from roadrank.errors import UserError
from roadrank.registry.location import name_flag

if TYPE_CHECKING:
    from roadrank.gate.thresholds import Thresholds
    from roadrank.ranking.model import Model
    from roadrank.registry.versions import Version
    from roadrank.training.data import Dataset

log = logging.getLogger(__name__)

# Set by judgement, to keep a first run short. `sweep` has a larger default.
_TRIALS = 6


def run(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA]...",
            help="Files or folders of results, or results:/NAME, and any settings as KEY=VALUE. "
            "By default, simulated results.",
        ),
    ] = None,
    trials: Annotated[
        int, typer.Option(min=1, help="The number of trials in the sweep.")
    ] = _TRIALS,
    model_name: ModelName = None,
    config_dirs: ConfigDirs = None,
    as_json: options.Json = False,
) -> None:
    """Tune, train, promote and evaluate in one command.

    It runs a short sweep, submits the best model to the gate, and evaluates it over gRPC.
    """
    from roadrank import workflow
    from roadrank.tuning.sweep import base_recipe

    overrides = all_overrides(_as_overrides(data or [], trials), model_name, config_dirs)
    config = base_recipe(overrides).config
    dataset = workflow.prepare(config)

    results = dataset.results
    log.info("1/3 Tuning and training on %d %s results", len(results), results.origin)
    swept = workflow.sweep(overrides, dataset)
    version = workflow.train(swept.recipe, dataset, swept.run)
    comparison = workflow.compare_with_incumbent(version, dataset, config.gate)
    report = report_training(version, comparison, swept, as_json)

    log.info("2/3 Judging %s", version.ref)
    report |= _promote(version, config.gate, as_json)

    log.info("3/3 Serving and evaluating on the test split")
    champion = roadrank.load(model_name=version.name).model
    serve_command = f"roadrank serve{name_flag(version.name)}"
    report |= {"champion": champion.label, "next": serve_command}
    report |= _evaluate(champion, version, dataset, as_json)

    if as_json:
        print_json(report)
    else:
        print(f"\nNext, to serve {champion.title}:\n  {serve_command}")


def _as_overrides(words: list[str], trials: int) -> list[str]:
    """A word is an override if it holds "=" and no such file exists. The others are data paths."""
    from roadrank.config.overrides import literal

    users_overrides = [word for word in words if "=" in word and not Path(word).exists()]
    paths = [word for word in words if word not in users_overrides]
    overrides = [f"sweep.trials={trials}"]
    if paths:
        overrides.append(f"data.path={literal(paths)}")
    return overrides + users_overrides


def _promote(version: "Version", thresholds: "Thresholds", as_json: bool) -> Fields:
    from roadrank import workflow

    verdict = workflow.promote(version, thresholds)
    if verdict is None:
        return {}
    if not as_json:
        print()
        print_verdict(verdict)
    return {"verdict": verdict.to_json()}


def _evaluate(champion: "Model", version: "Version", dataset: "Dataset", as_json: bool) -> Fields:
    """Evaluates the champion, and beside it the new version if the gate refused that."""
    from roadrank import workflow
    from roadrank.reports import tables

    models = [champion]
    if champion.label != version.ref:
        models.append(roadrank.load(version.ref).model)
    try:
        evaluation = workflow.evaluate(models, dataset)
    except UserError as error:
        log.warning("The test split is not evaluated, since %s", error)
        return {}
    if not as_json:
        main_table = tables.of_findings(evaluation.findings)[:1]  # none if no test fails
        print()
        print_findings(evaluation.findings, main_table)
    return {"evaluation": evaluation.summary}
