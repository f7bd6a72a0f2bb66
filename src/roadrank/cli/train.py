import logging
import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_fields, print_json
from roadrank.registry import location
from roadrank.registry.location import DEFAULT_NAME
from roadrank.system.places import replacing

if TYPE_CHECKING:
    from roadrank.registry.versions import Version
    from roadrank.tuning.sweep import Swept

log = logging.getLogger(__name__)


class Shown(StrEnum):
    job = "job"


Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[OVERRIDE]...",
        help="Hydra overrides, such as experiment=roadfury data.path=results/",
    ),
]
ModelName = Annotated[
    str | None, typer.Option(help="The registered model; short for model_name=NAME.")
]
ConfigDirs = Annotated[
    list[Path] | None,
    typer.Option(
        "--config-dir", "-cd", exists=True, file_okay=False, help="Another folder of config groups."
    ),
]
Cfg = Annotated[
    Shown | None,
    typer.Option("--cfg", "-c", help="Print the composed config, and do nothing else."),
]
Multirun = Annotated[
    bool,
    typer.Option("--multirun", "-m", help="Run each combination of values such as seed=1,2,3."),
]


def train(
    overrides: Overrides = None,
    model_name: ModelName = None,
    config_dirs: ConfigDirs = None,
    cfg: Cfg = None,
    multirun: Multirun = False,
    as_json: options.Json = False,
) -> None:
    """Train a model and register it as the challenger."""
    from roadrank import workflow
    from roadrank.training import pipeline
    from roadrank.training.fitting import Tracking
    from roadrank.training.recipe import recipe_for

    jobs = _jobs(all_overrides(overrides, model_name, config_dirs), multirun)
    recipes, reports = (
        [recipe_for(job) for job, _ in jobs],
        [],
    )  # a mistake in the last job shows before the first runs
    for recipe, (_, about) in zip(recipes, jobs, strict=True):
        if cfg:
            _print_config(recipe.values)
            continue
        for note in {part.note for part in (recipe, *recipe.members) if part.note}:
            log.warning("%s", note)
        dataset = workflow.prepare(recipe.config)
        if recipe.config.trainer.get("fast_dev_run"):
            pipeline.train(recipe, dataset, Tracking("fast_dev_run"))
            reports.append(
                _reported(
                    about | {"fast_dev_run": "trained and exported; nothing is registered"},
                    None,
                    as_json,
                )
            )
        else:
            version = workflow.train(recipe, dataset)
            reports.append(_reported(about | version_fields(version), version, as_json))
    if as_json and reports:
        print_json(reports if multirun else reports[0])


def sweep(
    overrides: Overrides = None,
    model_name: ModelName = None,
    config_dirs: ConfigDirs = None,
    cfg: Cfg = None,
    multirun: Multirun = False,
    as_json: options.Json = False,
) -> None:
    """Tune hyperparameters with Optuna.

    The best model is registered as the challenger. If the sweep is stopped, the same command resumes it.
    """
    from roadrank import workflow
    from roadrank.tuning.sweep import base_recipe

    reports = []
    for job, about in _jobs(all_overrides(overrides, model_name, config_dirs), multirun):
        base = base_recipe(job)
        if cfg:
            _print_config(base.values)
            continue
        swept = workflow.sweep(job, dataset := workflow.prepare(base.config))
        version = workflow.train(swept.recipe, dataset, swept.run)
        reports.append(
            _reported(about | sweep_fields(swept) | version_fields(version), version, as_json)
        )
    if as_json and reports:
        print_json(reports if multirun else reports[0])


def pretrain(
    overrides: Overrides = None,
    out: Annotated[
        Path,
        typer.Option(metavar="FILE.onnx", help="The file to write, for use with init=FILE.onnx."),
    ] = Path("pretrained.onnx"),
    config_dirs: ConfigDirs = None,
) -> None:
    """Pre-train starting weights on generated roads.

    It prints the path of their file.
    """
    from roadrank import workflow
    from roadrank.training.recipe import recipe_for

    recipe = recipe_for(["experiment=pretrain", *all_overrides(overrides, None, config_dirs)])
    version = workflow.train(recipe, workflow.prepare(recipe.config))
    with replacing(out) as draft:
        draft.write_bytes(roadrank.load(version.ref).model.onnx_bytes)
    print(out)


def all_overrides(
    overrides: list[str] | None, model_name: str | None, config_dirs: list[Path] | None
) -> list[str]:
    from roadrank.config.overrides import literal

    folders = [
        f"hydra.searchpath={literal([f'file://{folder.resolve()}'])}"
        for folder in config_dirs or ()
    ]
    return [
        *folders,
        *(overrides or ()),
        *([f"model_name={literal(model_name)}"] if model_name else ()),
    ]


def name_flag(model_name: str) -> str:
    return "" if model_name == DEFAULT_NAME else f" --model-name {model_name}"


def version_fields(version: "Version") -> dict[str, Any]:
    about = {
        "model": version.ref,
        "version": version.number,
        "trained_on": f"{version.tags['origin']} results",
    }
    return about | version.metrics


def sweep_fields(swept: "Swept") -> dict[str, Any]:
    best = [shlex.join(overrides) for overrides in swept.best]
    return {
        "study": swept.study,
        "trials": swept.trials,
        "best": best,
        "findings": str(swept.folder),
    }


def _jobs(overrides: list[str], multirun: bool) -> list[tuple[list[str], dict[str, Any]]]:
    """Each job's overrides, and the field that tells it from the others."""
    from roadrank.config.overrides import multirun as combinations

    if not multirun:
        return [(overrides, {})]
    jobs = combinations(overrides)
    return [
        (job, {"job": " ".join(own for own in job if any(own not in other for other in jobs))})
        for job in jobs
    ]


def _print_config(values: dict[str, Any]) -> None:
    from omegaconf import OmegaConf

    print(location.without_passwords(OmegaConf.to_yaml(values)), end="")


def _reported(fields: dict[str, Any], version: "Version | None", as_json: bool) -> dict[str, Any]:
    if not as_json:
        print_fields(fields)
    if version:
        log.info("Next: roadrank promote %d%s", version.number, name_flag(version.name))
    return fields
