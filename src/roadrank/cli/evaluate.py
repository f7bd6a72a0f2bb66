import logging
from pathlib import Path
from typing import Annotated, Any

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_json, print_table
from roadrank.registry.location import DEFAULT_NAME
from roadrank.text import printable

log = logging.getLogger(__name__)


def evaluate(
    data: options.Data,
    model: Annotated[list[str] | None, typer.Option(metavar="REF", help=f"{options.REF_HELP} Repeatable.")] = None,
    url: Annotated[
        list[str] | None, typer.Option(metavar="HOST:PORT", help="Anyone's running tool. Repeatable.")
    ] = None,
    model_name: options.ModelName = DEFAULT_NAME,
    full: Annotated[
        bool, typer.Option("--full", help="The whole grid of 20 sample sizes by 20 subject sizes.")
    ] = False,
    selection: Annotated[bool, typer.Option("--selection", help="Add the 2025 metrics of Select.")] = False,
    history_size: Annotated[
        int | None, typer.Option(min=0, help="Tests for Initialize; by default one subject.")
    ] = None,
    score_no_failure: Annotated[bool, typer.Option("--score-no-failure", help="Score such suites 1.0.")] = False,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Keep roads that a model was trained on.")
    ] = False,
    where: options.Where = None,
    objective: options.ObjectiveOption = options.Objective.balanced,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    timeout: Annotated[float, typer.Option(min=0.01, help="Seconds that one call may take.")] = 120,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="For the CSV, JSON and HTML reports.")] = None,
    as_json: options.Json = False,
) -> None:
    """Run the competition's procedure on our models and on anyone's tool."""
    from roadrank.evaluation import evaluator, records
    from roadrank.evaluation.procedure import Procedure
    from roadrank.evaluation.summary import summarise

    refs: list[str | None] = [*(model or ())] if model or url else [None]
    models = [roadrank.load(ref, model_name).model for ref in refs]
    results = roadrank.read(*data).where(options.wanted_values(where)).results()
    procedure = Procedure(full, history_size, selection, score_no_failure, seed, timeout)
    evaluation = evaluator.evaluate(results, models, url or [], procedure, objective, include_seen)
    summary = summarise(evaluation)
    folder = records.keep(evaluation, summary, out)
    if as_json:
        print_json(summary | {"folder": folder})
    else:
        print_summary(summary, ("max", "mean", "std", "min"))
    log.info("Report: %s", folder / "report.html")


def print_summary(summary: dict[str, Any], statistics: tuple[str, ...]) -> None:
    from roadrank.evaluation.summary import shown_measures

    measures, rows = shown_measures(summary), []
    for tool in summary["tools"]:
        for statistic in statistics:
            label = [tool["tool"], f"{tool['valid_share']:.1%}"] if statistic == statistics[0] else ["", ""]
            figures = [tool["metrics"].get(measure.key, {}).get(statistic) for measure in measures]
            rows.append(
                [
                    *label,
                    statistic,
                    *("" if f is None else f"{f:.{m.decimals}f}" for f, m in zip(figures, measures, strict=True)),
                ]
            )
    print(f"{summary['suites']:,} suites from {summary['tests']:,} {summary['origin']} results")
    print_table(["tool", "valid", "", *(measure.title for measure in measures)], rows)
    for note in summary["notes"]:
        print(printable(note))
