"""Arguments that several commands share."""

import math
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from roadrank.errors import UserError
from roadrank.registry.refs import FORMS
from roadrank.text.times import moment


class Objective(StrEnum):
    balanced = "balanced"
    apfd = "apfd"
    apfdc = "apfdc"


REF_HELP = f"The model: {FORMS}. By default the champion, else shipped."

Data = Annotated[
    list[str],
    typer.Argument(metavar="DATA...", help="Files, folders, globs, zip archives or results:/NAME."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ModelName = Annotated[
    str, typer.Option(help="The registered model; a team may keep one for each driver.")
]
Ref = Annotated[str | None, typer.Option("--model", metavar="REF", help=REF_HELP)]
ServedRef = Annotated[
    str | None, typer.Option("--model", metavar="REF", envvar="ROADRANK_MODEL", help=REF_HELP)
]
Software = Annotated[
    str, typer.Option(metavar="VERSION", help="The version under test, where the files do not say.")
]
At = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="When the tests ran, as 2027-01-31, if the files do not say."
    ),
]
History = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="Earlier results of your driver, to adapt to."),
]
ObjectiveOption = Annotated[
    Objective,
    typer.Option(
        help="apfd orders by risk alone, apfdc by risk per second; balanced lets cost break near-ties."
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUE",
        help="Keep results by campaign, software, run_at or set-up; also != < <= > >=.",
    ),
]
RiskFactor = Annotated[
    float | None, typer.Option(min=0, max=10, help="The driver's risk factor, such as 0.7 or 1.5.")
]
MaxSpeed = Annotated[
    float | None, typer.Option(min=1, max=1000, metavar="KM/H", help="The driver's speed limit.")
]
OobTolerance = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="The share of the car that may leave the lane."),
]
Refs = Annotated[
    list[str] | None, typer.Option("--model", metavar="REF", help=f"A model: {FORMS}. Repeatable.")
]
Urls = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST:PORT", help="Anyone's running gRPC tool. Repeatable."),
]
Baselines = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="random, length, shortest, turning, curvature, boosting, or your own MODULE:FUNCTION. Repeatable.",
    ),
]
IncludeSeen = Annotated[
    bool, typer.Option("--include-seen", help="Keep the roads that a model was trained on.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**30, help="The seed of every random draw.")]
CallTimeout = Annotated[
    float, typer.Option(min=0.01, help="The seconds that one gRPC call may take.")
]
Reports = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER", file_okay=False, help="Write the reports here, and not in ROADRANK_HOME."
    ),
]


def wanted_values(conditions: list[str] | None) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for condition in conditions or ():
        if not (match := re.fullmatch(r"(?s)\s*(\w+)\s*(!=|[<>]=?|==?)(.*)", condition)):
            raise UserError(
                f"--where takes COLUMN=VALUE, or != < <= > >= in place of =, not {condition!r}"
            )
        wanted.setdefault(match[1], []).append(
            {"=": "", "==": "", "!=": "!"}.get(match[2], match[2]) + match[3].strip()
        )
    return wanted


def run_at(at: str | None) -> float:
    try:
        return math.nan if at is None else moment(at, "--at")
    except ValueError as error:
        raise UserError(str(error)) from error
