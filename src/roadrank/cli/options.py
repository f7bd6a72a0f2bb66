"""Arguments that several commands share."""

import math
import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roadrank.errors import UserError
from roadrank.registry.refs import FORMS
from roadrank.text.times import parse_time

if TYPE_CHECKING:
    from roadrank.results.conditions import SetUp
    from roadrank.results.conditions import Software as NamedSoftware


class KnownSetUp(StrEnum):
    sensodat = "sensodat"
    scissor = "scissor"
    cps = "cps"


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
    str,
    typer.Option(
        metavar="NAME",
        help="The name under which model versions and recorded results are kept.",
    ),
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
    typer.Option(
        metavar="DATA",
        help="Earlier results of your driver to adapt to, such as results:/NAME. Repeatable.",
    ),
]
ObjectiveOption = Annotated[
    Objective,
    typer.Option(
        help="apfd orders by risk alone and apfdc by risk per second; "
        "balanced lets the duration break near-ties."
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUE",
        help="Keep only these results, as in software=v2 or 'run_at>=2027-01-31'. The columns are "
        "campaign, software, branch, run_at, risk_factor, max_speed_kmh, oob_tolerance and the "
        "keys of --param. The signs are = != < <= > >=. Repeatable.",
    ),
]
SetUpName = Annotated[
    KnownSetUp | None,
    typer.Option(
        "--set-up",
        case_sensitive=False,
        help="How the tests are run: as in SensoDat, SDC-Scissor or the CPS competition. The next "
        "three options override its values. None of them configures a simulator.",
    ),
]
Params = Annotated[
    list[str] | None,
    typer.Option(
        "--param",
        metavar="KEY=VALUE",
        help="Your own part of the set-up, such as weather=fog. Repeatable.",
    ),
]
Branch = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="The branch of the software. main and master are the default branch."
    ),
]
CurrentSoftware = Annotated[
    str,
    typer.Option(
        "--software",
        metavar="VERSION",
        help="The version under test. By default, that of the latest run.",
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
        help="random, length, shortest, turning, curvature, boosting, "
        "or your own MODULE:FUNCTION. Repeatable.",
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


def set_up(
    name: str | None,
    risk_factor: float | None,
    max_speed: float | None,
    oob_tolerance: float | None,
    params: list[str] | None,
) -> "SetUp":
    """What the set-up options state."""
    from roadrank.results.conditions import requested_set_up

    values: dict[str, str] = {}
    for param in params or ():
        key, _, value = map(str.strip, param.partition("="))
        if not (key and value):
            raise UserError(f"--param takes KEY=VALUE, such as weather=fog, not {param!r}")
        if values.setdefault(key, value) != value:
            raise UserError(f"--param gives {key} two values; keep one of them")
    return requested_set_up(risk_factor, max_speed, oob_tolerance, name, values)


def current_software(version: str, branch: str) -> "NamedSoftware | None":
    """What --software and --branch state. None stands for the software of the latest run."""
    from roadrank.results import conditions

    return conditions.Software(version, branch) if version or branch else None


def wanted_values(where: list[str] | None) -> dict[str, list[str]]:
    """The --where options in the form that `TestSet.where` takes."""
    wanted: dict[str, list[str]] = {}
    for criterion in where or ():
        match = re.fullmatch(r"(?s)\s*([\w.-]+)\s*(!=|[<>]=?|==?)(.*)", criterion)
        if not match:
            raise UserError(
                f"--where takes COLUMN=VALUE, or != < <= > >= in place of =, not {criterion!r}"
            )
        column, comparison, value = match.groups()
        prefix = {"=": "", "==": "", "!=": "!"}.get(comparison, comparison)
        wanted.setdefault(column, []).append(prefix + value.strip())
    return wanted


def run_at(at: str | None) -> float:
    try:
        return math.nan if at is None else parse_time(at, "--at")
    except ValueError as error:
        raise UserError(str(error)) from error
