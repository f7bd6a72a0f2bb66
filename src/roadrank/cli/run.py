import logging
from pathlib import Path
from typing import Annotated, Any

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.evaluate import print_summary
from roadrank.cli.models import print_verdict
from roadrank.cli.output import print_fields, print_json
from roadrank.cli.train import ModelName, name_flag, sweep_fields, version_fields, with_name
from roadrank.errors import UserError

log = logging.getLogger(__name__)


def run(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA]...", help="Results, and any KEY=VALUE overrides. By default, simulated results."
        ),
    ] = None,
    trials: Annotated[int, typer.Option(min=1, help="Of the sweep.")] = 6,
    model_name: ModelName = None,
    as_json: options.Json = False,
) -> None:
    """The whole loop: import, short sweep, train, register, gate, then serve and evaluate once."""
    from roadrank.evaluation import evaluator, records
    from roadrank.evaluation.procedure import Procedure
    from roadrank.evaluation.summary import summarise
    from roadrank.gate import promotion
    from roadrank.gate.thresholds import Thresholds
    from roadrank.registry import ledger
    from roadrank.registry.versions import Registry
    from roadrank.training.config import compose_config, quoted
    from roadrank.training.data import Dataset
    from roadrank.tuning.sweep import sweep

    given = [word for word in data or () if "=" in word and not Path(word).exists()]
    paths = [quoted(word) for word in data or () if word not in given]
    overrides = with_name(
        [f"sweep.trials={trials}", *([f"data.path=[{','.join(paths)}]"] if paths else ()), *given], model_name
    )
    config = compose_config(overrides)
    dataset, thresholds = Dataset.load(config), Thresholds(**config["gate"])
    log.info("1/3 Tuning and training on %d %s results", len(dataset.results), dataset.results.origin)
    swept = sweep(overrides, dataset)
    version = swept.version
    assert version is not None
    report: dict[str, Any] = sweep_fields(swept) | version_fields(version)
    if not as_json:
        print_fields(report)

    registry = Registry(version.name)
    if ledger.current(registry).champion == version.number:
        log.info("2/3 %s is the champion already", version.ref)
    else:
        log.info("2/3 Judging %s", version.ref)
        verdict = promotion.promote(registry, version, thresholds)
        report["verdict"] = verdict.to_json()
        if not as_json:
            print()
            print_verdict(verdict)

    log.info("3/3 Serving and evaluating on the test split")
    champion = roadrank.load(model_name=version.name).model
    models = [champion] if champion.label == version.ref else [champion, roadrank.load(version.ref).model]
    report |= {"champion": champion.label, "next": f"roadrank serve{name_flag(version.name)}"}
    try:
        evaluation = evaluator.evaluate(dataset.results.take(dataset.splits.test), models, [], Procedure())
    except UserError as error:
        log.warning("The test split cannot be evaluated: %s", error)
    else:
        report["evaluation"] = summary = summarise(evaluation)
        log.info("Report: %s", records.keep(evaluation, summary) / "report.html")
        if not as_json:
            print()
            print_summary(summary, ("mean",))
    if as_json:
        print_json(report)
    else:
        print(f"\nNext, to serve {champion.title}:\n  {report['next']}")
