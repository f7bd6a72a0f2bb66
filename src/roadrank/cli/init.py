"""The `init` command."""

import logging
from pathlib import Path
from typing import Annotated

import typer

log = logging.getLogger(__name__)


def init(
    folder: Annotated[
        Path, typer.Argument(help="The project's folder, which is made if it does not exist.")
    ] = Path(),
) -> None:
    """Start a project of your own, with a DVC pipeline.

    It prints the path of the project.
    """
    from roadrank.project.creation import create

    create(folder)
    print(folder)
    log.info(
        "Next: put your results in %s, and run `dvc repro` in %s", folder / "data", folder.resolve()
    )
