"""The `init` command."""

import logging
from importlib.util import find_spec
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
    if not find_spec("dvc"):
        log.warning("The pipeline needs DVC: install roadrank with its `train` extra")
    log.info(
        "Next: put your results in %s, and run `dvc repro` in %s", folder / "data", folder.resolve()
    )
