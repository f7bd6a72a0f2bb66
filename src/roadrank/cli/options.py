"""Arguments that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from roadrank.errors import UserError
from roadrank.registry.refs import FORMS


class Objective(StrEnum):
    balanced = "balanced"
    apfd = "apfd"
    apfdc = "apfdc"


REF_HELP = f"The model: {FORMS}. By default the champion, else shipped."

Data = Annotated[list[str], typer.Argument(metavar="DATA...", help="Files, folders, globs or zip archives.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ModelName = Annotated[str, typer.Option(help="The registered model; a team may keep one for each driver.")]
Ref = Annotated[str | None, typer.Option("--model", metavar="REF", help=REF_HELP)]
History = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="Earlier results of your driver, to adapt to.")
]
ObjectiveOption = Annotated[
    Objective,
    typer.Option(help="apfd orders by risk alone, apfdc by risk per second; balanced lets cost break near-ties."),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUE", help="Keep tests by campaign, software, risk_factor, max_speed_kmh or oob_tolerance."
    ),
]


def wanted_values(conditions: list[str] | None) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for condition in conditions or ():
        column, equals, value = condition.partition("=")
        if not equals:
            raise UserError(f"--where takes COLUMN=VALUE, not {condition!r}")
        wanted.setdefault(column, []).append(value)
    return wanted
