"""`roadrank prioritize`: orders a suite without running it."""

import logging
import math
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_json, print_table
from roadrank.errors import UserError
from roadrank.registry.location import DEFAULT_NAME
from roadrank.reports.spreadsheet import write_csv
from roadrank.system.places import atomic_write
from roadrank.text.escaping import counted, percent, printable
from roadrank.text.times import parse_duration_s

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


class _RankedTest(NamedTuple):
    rank: int
    id: str
    score: float  # NaN if the test is invalid or its road is unusable
    expected_s: float
    path: str
    valid: bool


Budget = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="Keep the tests that should fit in this time, as 30m or 1h30m."
    ),
]
Plot = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.html",
        help="Write a page that draws the first roads, red where they are risky.",
    ),
]
OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the order.")]


def prioritize(
    files: options.Data,
    history: options.History = None,
    software: options.CurrentSoftware = "",
    branch: options.Branch = "",
    set_up_name: options.SetUpName = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    params: options.Params = None,
    where: options.Where = None,
    model: options.Ref = None,
    model_name: options.ModelName = DEFAULT_NAME,
    objective: options.ObjectiveOption = options.Objective.balanced,
    budget: Budget = None,
    plot: Plot = None,
    output_format: OutputFormat = Format.table,
    as_json: options.Json = False,
) -> None:
    """Order a suite so that failures show first.

    It runs no test. --where filters the history if there is one, and otherwise the suite.
    """
    budget_s = None if budget is None else parse_duration_s(budget, "--budget")
    set_up = options.set_up(set_up_name, risk_factor, max_speed, oob_tolerance, params)
    wanted = options.wanted_values(where)
    if plot and plot.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--plot writes a page, so {plot} must end in .html")
    if (software or branch) and not history:
        raise UserError("--software and --branch choose among a history's results; add --history")

    ranker = roadrank.load(model, model_name).with_objective(objective).under(set_up)
    suite = roadrank.read(*files, trajectories=False)
    if history:
        results = roadrank.read(*history, trajectories=False).where(wanted)
        ranker = ranker.for_tests(suite).with_history(results, software, branch)
    else:
        suite = suite.where(wanted)
        ranker = ranker.for_tests(suite)
    whole = ranker.rank(suite)

    tests = counted(len(whole.ids), "simulated test" if suite.simulated.any() else "test")
    adapted = f", adapted to {counted(ranker.adaptation.size, 'result')}" if history else ""
    log.info("Ordered %s by %s%s", tests, ranker.title, adapted)

    ranking = whole
    if budget_s is not None:
        ranking = whole.within(budget_s)
        kept = counted(len(ranking.ids), "test")
        log.info("The budget of %s holds %s, in %s", budget, kept, ranker.seconds_label)
    if plot:
        from roadrank.reports.ranking_page import ranking_page

        with atomic_write(plot) as draft:
            draft.write_text(ranking_page(ranker, suite, whole, budget_s), encoding="utf-8")
    _print(ranker, _ranked_tests(ranking, suite), Format.json if as_json else output_format)


def _ranked_tests(ranking: "Ranking", suite: "TestSet") -> list[_RankedTest]:
    columns = zip(
        range(1, len(ranking.ids) + 1),
        ranking.ids,
        ranking.score.tolist(),
        ranking.duration_s.round(1).tolist(),
        suite.source[ranking.rows].tolist(),
        suite.valid[ranking.rows].tolist(),
        strict=True,
    )
    return [_RankedTest(*values) for values in columns]


def _print(ranker: "Ranker", tests: list[_RankedTest], output_format: Format) -> None:
    match output_format:
        case Format.table:
            _print_as_table(ranker, tests)
        case Format.ids:
            _print_lines([test.id for test in tests])
        case Format.paths:
            _print_paths([test.path for test in tests])
        case Format.csv:
            _print_as_csv(ranker, _rounded(tests))
        case Format.json:
            _print_as_json(ranker, _rounded(tests))


def _rounded(tests: list[_RankedTest]) -> list[_RankedTest]:
    return [test._replace(score=round(test.score, 4)) for test in tests]


def _print_as_table(ranker: "Ranker", tests: list[_RankedTest]) -> None:
    current_folder = f"{Path.cwd()}{os.sep}"
    is_nearness = ranker.model.learned_margins

    def cells(test: _RankedTest) -> list[str]:
        score = f"{test.score:.3f}" if is_nearness else percent(test.score)
        if math.isnan(test.score):
            score = "unusable" if test.valid else "invalid"
        seconds = "" if math.isnan(test.expected_s) else f"{test.expected_s:.0f}"
        path = test.path.removeprefix(current_folder)
        return [str(test.rank), _for_stdout(test.id), score, seconds, path]

    score_heading = "nearness to failing" if is_nearness else "chance of failing"
    headings = ["#", "test", score_heading, ranker.seconds_label, "path"]
    text_columns = [headings.index("test"), headings.index("path")]
    print_table(headings, map(cells, tests), left=text_columns)


def _print_paths(paths: list[str]) -> None:
    if len(set(paths)) < len(paths) or not all(Path(path).is_file() for path in paths):
        raise UserError(
            "--format paths needs each test in a file of its own; "
            "use --format ids, or let `roadrank execute` run the suite"
        )
    _print_lines(paths)


def _print_lines(lines: list[str]) -> None:
    lines = [_for_stdout(line) for line in lines]
    for line in lines:
        if "\n" in line or "\r" in line:
            raise UserError(f"{line!r} holds a line break; use --format json")
    sys.stdout.writelines(f"{line}\n" for line in lines)


def _print_as_csv(ranker: "Ranker", tests: list[_RankedTest]) -> None:
    seconds = "expected_s" if ranker.adaptation.own_seconds else "reference_expected_s"
    rows = (
        (test.rank, _for_stdout(test.id), test.score, test.expected_s, _for_stdout(test.path))
        for test in tests
    )
    score = "nearness" if ranker.model.learned_margins else "risk"
    write_csv(sys.stdout, ["rank", "id", score, seconds, "path"], rows)


def _print_as_json(ranker: "Ranker", tests: list[_RankedTest]) -> None:
    def entry(test: _RankedTest) -> dict[str, object]:
        score: dict[str, float | None] = {"risk": test.score}
        if ranker.model.learned_margins:
            score = {"risk": None, "nearness": test.score}
        return {"id": test.id, **score, "expected_s": test.expected_s, "path": test.path}

    print_json(
        {
            "model": ranker.model.label,
            "requested_model": ranker.requested_model.label,
            "notice": ranker.notice or None,
            "target": ranker.model.card.target,
            "simulated": ranker.model.simulated,
            "history": ranker.adaptation.size,
            "set_up": ranker.model.head.set_up.stated,
            "seconds": ranker.seconds_label,
            "tests": [entry(test) for test in tests],
        }
    )


def _for_stdout(text: str) -> str:
    """A terminal would obey control characters, but a script needs the text as it is."""
    return printable(text) if sys.stdout.isatty() else text
