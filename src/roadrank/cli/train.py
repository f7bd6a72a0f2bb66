import logging
import shlex
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roadrank.cli import options
from roadrank.cli.output import print_fields, print_json
from roadrank.registry.location import DEFAULT_NAME

if TYPE_CHECKING:
    from roadrank.registry.versions import Version
    from roadrank.tuning.sweep import Swept

log = logging.getLogger(__name__)

Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OVERRIDE]...", help="Hydra overrides, such as experiment=roadfury data.path=results/"),
]
ModelName = Annotated[str | None, typer.Option(help="The registered model; short for model_name=NAME.")]


def train(overrides: Overrides = None, model_name: ModelName = None, as_json: options.Json = False) -> None:
    """Train a model and register it as the challenger."""
    from roadrank.training.data import Dataset
    from roadrank.training.pipeline import train_and_register
    from roadrank.training.recipe import recipe_for

    recipe = recipe_for(with_name(overrides, model_name))
    version = train_and_register(recipe, Dataset.load(recipe.config))
    _conclude(version, version_fields(version), as_json)


def sweep(overrides: Overrides = None, model_name: ModelName = None, as_json: options.Json = False) -> None:
    """Tune with Optuna, then register the best as the challenger. The same command resumes."""
    from roadrank.tuning import sweep as tuning

    swept = tuning.sweep(with_name(overrides, model_name))
    assert swept.version is not None
    _conclude(swept.version, sweep_fields(swept) | version_fields(swept.version), as_json)


def with_name(overrides: list[str] | None, model_name: str | None) -> list[str]:
    from roadrank.training.config import quoted

    return [*(overrides or ()), *([f"model_name={quoted(model_name)}"] if model_name else ())]


def name_flag(model_name: str) -> str:
    return "" if model_name == DEFAULT_NAME else f" --model-name {model_name}"


def version_fields(version: "Version") -> dict[str, Any]:
    return {
        "model": version.ref,
        "version": version.number,
        "trained_on": f"{version.tags['origin']} results",
    } | version.metrics


def sweep_fields(swept: "Swept") -> dict[str, Any]:
    best = [shlex.join(overrides) for overrides in swept.best]
    return {"study": swept.study, "trials": swept.trials, "best": best, "findings": str(swept.folder)}


def _conclude(version: "Version", fields: dict[str, Any], as_json: bool) -> None:
    (print_json if as_json else print_fields)(fields)
    log.info("Next: roadrank promote %d%s", version.number, name_flag(version.name))
