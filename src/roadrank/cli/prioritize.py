import logging
import math
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_json, print_table
from roadrank.errors import UserError
from roadrank.registry.location import DEFAULT_NAME
from roadrank.spreadsheet import write_csv

if TYPE_CHECKING:
    from roadrank.ranking.ranker import Ranker, Ranking

log = logging.getLogger(__name__)

_UNIT_S = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d+(?:\.\d+)?) *(d|h|m|s)(?:in|ec|r)? *"


class Format(StrEnum):
    table = "table"
    ids = "ids"
    csv = "csv"
    json = "json"


def prioritize(
    files: options.Data,
    history: options.History = None,
    model: options.Ref = None,
    model_name: options.ModelName = DEFAULT_NAME,
    objective: options.ObjectiveOption = options.Objective.balanced,
    budget: Annotated[
        str | None, typer.Option(help="Keep the first tests that should fit in this time, as 30m or 1h30m.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Draw the first roads, red where risky.")
    ] = None,
    form: Annotated[Format, typer.Option("--format", help="How to print the order.")] = Format.table,
    as_json: options.Json = False,
) -> None:
    """Order a suite so that failures show first."""
    budget_s = None if budget is None else _seconds(budget)
    if plot and plot.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--plot writes a page, so its file must end in .html, unlike {plot}")
    ranker = roadrank.load(model, model_name).with_objective(objective)
    if history:
        ranker = ranker.with_history(roadrank.read(*history))
    suite = roadrank.read(*files)
    ranking = ranker.rank(suite)
    adapted = f", adapted to {ranker.adaptation.size:,} results" if history else ""
    log.info(
        "Ordered %d %s by %s%s",
        len(ranking.ids),
        "simulated tests" if suite.simulated.any() else "tests",
        ranker.model.title,
        adapted,
    )
    if budget_s is not None:
        ranking = ranking.within(budget_s)
        log.info("%d of them fit in %s, in %s", len(ranking.ids), budget, ranker.seconds_label)
    if plot:
        from roadrank.evaluation.report import ranking_page

        plot.write_text(ranking_page(ranker.model, suite, ranking), encoding="utf-8")
    _print(ranker, ranking, set(suite.ids[~suite.valid]), Format.json if as_json else form)


def _print(ranker: "Ranker", ranking: "Ranking", invalid: set[str], form: Format) -> None:
    rows = list(
        enumerate(
            zip(ranking.ids, ranking.risk.round(4).tolist(), ranking.duration_s.round(1).tolist(), strict=True), 1
        )
    )
    if form == Format.ids:
        if broken := [test_id for test_id in ranking.ids if re.search(r"[\r\n]", test_id)]:
            raise UserError(f"the id {broken[0]!r} holds a line break; use --format json")
        sys.stdout.writelines(f"{test_id}\n" for test_id in ranking.ids)
    elif form == Format.csv:
        seconds = "expected_s" if ranker.adaptation.own_seconds else "reference_expected_s"
        write_csv(sys.stdout, ["rank", "id", "risk", seconds], ((rank, *row) for rank, row in rows))
    elif form == Format.json:
        tests = [{"id": i, "risk": _known(risk), "expected_s": _known(seconds)} for _, (i, risk, seconds) in rows]
        about = {"model": ranker.model.label, "simulated": ranker.model.simulated, "history": ranker.adaptation.size}
        print_json(about | {"seconds": ranker.seconds_label, "tests": tests})
    else:
        cells = (
            [str(rank), i, "invalid" if i in invalid else "unusable", ""]
            if math.isnan(risk)
            else [str(rank), i, f"{risk:.1%}", "" if math.isnan(s) else f"{s:.0f}"]
            for rank, (i, risk, s) in rows
        )
        print_table(["#", "test", "chance of failing", ranker.seconds_label], cells, left=[1])


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _seconds(text: str) -> float:
    if not re.fullmatch(f"(?:{_AMOUNT})+", text.strip().lower()):
        raise UserError(f"--budget is a time with its unit, such as 90s, 30m or 1h30m, not {text!r}")
    return sum(float(amount) * _UNIT_S[unit] for amount, unit in re.findall(_AMOUNT, text.lower()))
