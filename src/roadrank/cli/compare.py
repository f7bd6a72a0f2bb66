"""The `compare` command."""

import logging
import re
import sys
from enum import StrEnum
from typing import Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_findings, print_json
from roadrank.errors import require
from roadrank.registry.location import DEFAULT_NAME

log = logging.getLogger(__name__)


class DesignName(StrEnum):
    cross_validation = "cross-validation"
    test_split = "test-split"
    campaigns = "campaigns"


class TestedMetric(StrEnum):
    apfd = "apfd"
    apfdc = "apfdc"


def compare(
    data: options.Data,
    recipe: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OVERRIDES",
            help="A model to train for each fold and seed, as Hydra overrides such as "
            "experiment=roadfury. `default` is roadrank's own recipe. Repeatable.",
        ),
    ] = None,
    model: options.Refs = None,
    url: options.Urls = None,
    baseline: options.Baselines = None,
    seeds: Annotated[
        int, typer.Option(min=1, max=1000, help="How many times each tool is trained or run.")
    ] = 5,
    design: Annotated[
        DesignName,
        typer.Option(
            help="Which results are tested: each fold in turn, the test split, or each campaign."
        ),
    ] = DesignName.cross_validation,
    folds: Annotated[
        int, typer.Option(min=2, max=100, help="The number of folds in cross-validation.")
    ] = 5,
    hold_out: Annotated[
        list[str] | None,
        typer.Option(metavar="CAMPAIGN", help="Test only on this campaign. Repeatable."),
    ] = None,
    train_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OTHER", help="Train or adapt on these results, and test on DATA. Repeatable."
        ),
    ] = None,
    split_by: Annotated[
        str, typer.Option(help="Split and resample by geometry (families of roads) or campaign.")
    ] = "geometry",
    train_size: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N,...",
            help="How many results to train on. Several sizes give a learning curve.",
        ),
    ] = None,
    history_size: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N,...",
            help="How many results to adapt to. Several sizes give a learning curve.",
        ),
    ] = None,
    suite_size: Annotated[
        int, typer.Option(min=5, help="About how many tests a suite holds.")
    ] = 100,
    metric: Annotated[
        TestedMetric, typer.Option(help="The metric that is tested for significance.")
    ] = TestedMetric.apfd,
    focus: Annotated[
        str | None,
        typer.Option(
            metavar="TOOL", help="Test, and correct for, only the pairs that include this tool."
        ),
    ] = None,
    objective: options.ObjectiveOption = options.Objective.balanced,
    where: options.Where = None,
    include_seen: options.IncludeSeen = False,
    model_name: options.ModelName = DEFAULT_NAME,
    seed: options.Seed = 0,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Training processes; by default one a core or GPU.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask scheduler.")
    ] = None,
    timeout: options.CallTimeout = 120,
    out: options.Reports = None,
    as_json: options.Json = False,
) -> None:
    """Compare tools over seeds, for a paper.

    Recipes, models, baselines and outside tools order the same suites. Each pair gets a
    difference, an interval, a p-value and an effect size. The same command resumes, and nothing is
    registered.
    """
    from roadrank.reports import records, tables

    # The default recipe has no overrides, but PowerShell 5 drops an empty argument.
    recipes = ["" if text == "default" else text for text in recipe or ()]
    findings = roadrank.compare(
        roadrank.read(*data).where(options.wanted_values(where)),
        recipes=recipes,
        models=model or (),
        urls=url or (),
        baselines=baseline or (),
        train_on=roadrank.read(*train_on) if train_on else None,
        model_name=model_name,
        workers=workers,
        scheduler=scheduler,
        design=design.value,
        folds=folds,
        hold_out=hold_out or [],
        split_by=split_by,
        seeds=seeds,
        seed=seed,
        suite_size=suite_size,
        train_sizes=_sizes(train_size, "--train-size", least=1),
        history_sizes=_sizes(history_size, "--history-size", least=0),
        metric=metric.value,
        focus=focus,
        objective=objective.value,
        include_seen=include_seen,
        timeout_s=timeout,
    )
    findings.provenance["command"] = ["roadrank", *sys.argv[1:]]
    folder = records.keep_comparison(findings, out)
    if as_json:
        print_json(findings.to_json() | {"folder": folder})
    else:
        print_findings(findings, tables.of_findings(findings))
    log.info("Report: %s", folder / "report.html")


def _sizes(texts: list[str] | None, option: str, least: int) -> list[int]:
    words = [word for text in texts or () for word in re.split(r"[,\s]+", text.strip())]
    require(
        all(word.isdecimal() and int(word) >= least for word in words),
        f"{option} takes whole numbers from {least}, such as 50,100,200",
    )
    return list(map(int, words))
