import logging
import math
import os
import re
import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_json, print_table
from roadrank.errors import UserError
from roadrank.registry.location import DEFAULT_NAME
from roadrank.reports.spreadsheet import write_csv
from roadrank.text.escaping import counted, printable
from roadrank.text.times import span_s

if TYPE_CHECKING:
    from roadrank.ranking.ranker import Ranker, Ranking
    from roadrank.results.testset import TestSet

log = logging.getLogger(__name__)


class Format(StrEnum):
    table = "table"
    ids = "ids"
    paths = "paths"
    csv = "csv"
    json = "json"


def prioritize(
    files: options.Data,
    history: options.History = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    where: options.Where = None,
    model: options.Ref = None,
    model_name: options.ModelName = DEFAULT_NAME,
    objective: options.ObjectiveOption = options.Objective.balanced,
    budget: Annotated[
        str | None,
        typer.Option(help="Keep the tests that should fit in this time, as 30m or 1h30m."),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Draw the first roads, red where risky."),
    ] = None,
    form: Annotated[
        Format, typer.Option("--format", help="How to print the order.")
    ] = Format.table,
    as_json: options.Json = False,
) -> None:
    """Order a suite so that failures show first."""
    budget_s = None if budget is None else span_s(budget, "--budget")
    if plot and plot.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--plot writes a page, so its file must end in .html, unlike {plot}")
    ranker = roadrank.load(model, model_name).with_objective(objective)
    suite = roadrank.read(*files).where({} if history else options.wanted_values(where))
    ranker = ranker.with_set_up(risk_factor, max_speed, oob_tolerance).for_tests(suite)
    if history:
        ranker = ranker.with_history(roadrank.read(*history).where(options.wanted_values(where)))
    ranking = ranker.rank(suite)
    adapted = f", adapted to {counted(ranker.adaptation.size, 'result')}" if history else ""
    tests = counted(len(ranking.ids), "simulated test" if suite.simulated.any() else "test")
    log.info("Ordered %s by %s%s", tests, ranker.title, adapted)
    whole = ranking
    if budget_s is not None:
        ranking = ranking.within(budget_s)
        log.info("%d of them fit in %s, in %s", len(ranking.ids), budget, ranker.seconds_label)
    if plot:
        from roadrank.reports.ranking_page import ranking_page

        plot.write_text(ranking_page(ranker, suite, whole, budget_s), encoding="utf-8")
    _print(ranker, ranking, suite, Format.json if as_json else form)


def _print(ranker: "Ranker", ranking: "Ranking", suite: "TestSet", form: Format) -> None:
    figures = (ranking.risk.round(4).tolist(), ranking.duration_s.round(1).tolist())
    shown = printable if sys.stdout.isatty() else str
    ranking = (
        replace(ranking, ids=list(map(shown, ranking.ids))) if form != Format.json else ranking
    )
    rows = list(
        enumerate(
            zip(ranking.ids, *figures, paths := suite.source[ranking.rows].tolist(), strict=True), 1
        )
    )
    if form in (Format.ids, Format.paths):
        if form == Format.paths and (
            len(set(paths)) < len(paths) or not all(Path(path).is_file() for path in paths)
        ):
            raise UserError(
                "--format paths needs a file for each test; `roadrank execute` runs any suite"
            )
        lines = ranking.ids if form == Format.ids else paths
        if broken := [line for line in lines if re.search(r"[\r\n]", line)]:
            raise UserError(f"{broken[0]!r} holds a line break; use --format json")
        sys.stdout.writelines(f"{shown(line)}\n" for line in lines)
    elif form == Format.csv:
        seconds = "expected_s" if ranker.adaptation.own_seconds else "reference_expected_s"
        write_csv(
            sys.stdout,
            ["rank", "id", "risk", seconds, "path"],
            ((rank, *row[:-1], shown(row[-1])) for rank, row in rows),
        )
    elif form == Format.json:
        tests = [
            {"id": i, "risk": risk, "expected_s": s, "path": path} for _, (i, risk, s, path) in rows
        ]
        about = {
            "model": ranker.model.label,
            "simulated": ranker.model.simulated,
            "history": ranker.adaptation.size,
        }
        print_json(
            about
            | {
                "set_up": ranker.model.head.set_up.stated,
                "seconds": ranker.seconds_label,
                "tests": tests,
            }
        )
    else:
        unranked, here = (
            ["unusable" if valid else "invalid" for valid in suite.valid[ranking.rows]],
            f"{Path.cwd()}{os.sep}",
        )
        cells = (
            [
                str(rank),
                i,
                unranked[rank - 1] if math.isnan(risk) else f"{risk:.1%}",
                "" if math.isnan(s) else f"{s:.0f}",
                path.removeprefix(here),
            ]
            for rank, (i, risk, s, path) in rows
        )
        print_table(
            ["#", "test", "chance of failing", ranker.seconds_label, "path"], cells, left=[1, 4]
        )
