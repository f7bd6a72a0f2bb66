"""The commands `train`, `sweep` and `pretrain`. They import torch and Hydra only when they run."""

import logging
import shlex
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import roadrank
from roadrank.cli import options
from roadrank.cli.output import print_fields, print_json, print_table
from roadrank.registry import location
from roadrank.registry.location import name_flag
from roadrank.system.places import atomic_write
from roadrank.text.escaping import printable

if TYPE_CHECKING:
    from roadrank.registry.versions import Version
    from roadrank.training.incumbent import IncumbentComparison
    from roadrank.training.recipe import Recipe
    from roadrank.tuning.sweep import SweepResult

log = logging.getLogger(__name__)

Fields = dict[str, Any]


class ConfigPart(StrEnum):
    """What `--cfg` can print. Hydra's own flag takes the same word."""

    job = "job"


Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[OVERRIDE]...",
        help="Settings as Hydra overrides, such as data.path=results/ or trainer.max_epochs=5. "
        "`--cfg job` prints them all.",
    ),
]
ModelName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The name to register the model under; short for model_name=NAME."
    ),
]
ConfigDirs = Annotated[
    list[Path] | None,
    typer.Option(
        "--config-dir",
        "-cd",
        metavar="FOLDER",
        exists=True,
        file_okay=False,
        help="A folder of your own Hydra config groups. Repeatable.",
    ),
]
Cfg = Annotated[
    ConfigPart | None,
    typer.Option("--cfg", "-c", help="Print the composed config, and do nothing else."),
]
Multirun = Annotated[
    bool,
    typer.Option("--multirun", "-m", help="Run each combination of values such as seed=1,2,3."),
]


@dataclass(frozen=True)
class HydraJob:
    """One combination of overrides."""

    overrides: list[str]
    name: str | None = None  # in a multirun, the overrides that tell it from the other jobs


def train(
    overrides: Overrides = None,
    model_name: ModelName = None,
    config_dirs: ConfigDirs = None,
    cfg: Cfg = None,
    multirun: Multirun = False,
    as_json: options.Json = False,
) -> None:
    """Train a model and register it as the challenger.

    Give your results with data.path=FILE or FOLDER, or else it learns from simulated ones.
    `roadrank promote challenger` then decides whether the model is served.
    """
    from roadrank import workflow
    from roadrank.training import pipeline
    from roadrank.training.fitting import Tracking
    from roadrank.training.recipe import recipe_for

    jobs = _jobs(all_overrides(overrides, model_name, config_dirs), multirun)
    # All are composed first, so that a mistake in the last job shows before the first one runs.
    recipes = [recipe_for(job.overrides) for job in jobs]
    if cfg:
        _print_configs(recipes)
        return
    reports = []
    for job, recipe in zip(jobs, recipes, strict=True):
        _warn_of_notes(recipe)
        dataset = workflow.prepare(recipe.config)
        if recipe.is_dry_run:
            pipeline.train(recipe, dataset, Tracking("fast_dev_run"))
            fields = {"fast_dev_run": "trained and exported; nothing is registered"}
            reports.append(_report(job.name, fields, as_json))
        else:
            version = workflow.train(recipe, dataset)
            comparison = workflow.compare_with_incumbent(version, dataset, recipe.config.gate)
            reports.append(report_training(version, comparison, None, as_json, job.name))
            _suggest_promotion(version, comparison)
    if as_json:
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

    Give your results with data.path=FILE or FOLDER, or else it learns from simulated ones. The
    best model is registered as the challenger. The same command resumes a stopped sweep.
    """
    from roadrank import workflow
    from roadrank.tuning.sweep import base_recipe

    jobs = _jobs(all_overrides(overrides, model_name, config_dirs), multirun)
    recipes = [base_recipe(job.overrides) for job in jobs]
    if cfg:
        _print_configs(recipes)
        return
    reports = []
    for job, recipe in zip(jobs, recipes, strict=True):
        dataset = workflow.prepare(recipe.config)
        swept = workflow.sweep(job.overrides, dataset)
        version = workflow.train(swept.recipe, dataset, swept.run)
        comparison = workflow.compare_with_incumbent(version, dataset, recipe.config.gate)
        reports.append(report_training(version, comparison, swept, as_json, job.name))
        _suggest_promotion(version, comparison)
    if as_json:
        print_json(reports if multirun else reports[0])


def pretrain(
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OVERRIDE]...", help="Settings as Hydra overrides, such as seed=1."
        ),
    ] = None,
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
    with atomic_write(out) as draft:
        draft.write_bytes(roadrank.load(version.ref).model.onnx_bytes)
    print(out)


def all_overrides(
    overrides: list[str] | None, model_name: str | None, config_dirs: list[Path] | None
) -> list[str]:
    """The user's overrides, with those that `--config-dir` and `--model-name` stand for."""
    from roadrank.config.overrides import literal

    combined = []
    for folder in config_dirs or []:
        search_path = [f"file://{folder.resolve()}"]
        combined.append(f"hydra.searchpath={literal(search_path)}")
    combined += overrides or []
    if model_name:
        combined.append(f"model_name={literal(model_name)}")
    return combined


def report_training(
    version: "Version",
    comparison: "IncumbentComparison | None",
    swept: "SweepResult | None",
    as_json: bool,
    job_name: str | None = None,
) -> Fields:
    """What training and any sweep before it came to. Unless it is for JSON, it is printed too."""
    fields = _version_fields(version)
    if swept:
        fields = _sweep_fields(swept) | fields
    if swept and not as_json:
        del fields["best"]  # the table shows it
        print_sweep(swept)
        print()
    report = _report(job_name, fields, as_json)
    if comparison and not as_json:
        print()
        print_comparison(comparison)

    report["incumbent"] = comparison.to_json() if comparison else None
    if swept:
        report["sweep"] = swept.summary.to_json()
    return report


def print_sweep(swept: "SweepResult") -> None:
    table = swept.summary.table()
    print(f"{table.title}:")
    print_table(table.header, table.rows, table.left)
    print()
    for sentence in swept.summary.sentences():
        print(printable(sentence))


def print_comparison(comparison: "IncumbentComparison") -> None:
    print("Beside the incumbent (the model that is served now), on the gate's results and folds:")
    for sentence in comparison.sentences():
        print(printable(sentence))


def _version_fields(version: "Version") -> Fields:
    return {
        "model": version.ref,
        "version": version.number,
        "trained_on": f"{version.tags['origin']} results",
        **version.metrics,
    }


def _sweep_fields(swept: "SweepResult") -> Fields:
    return {
        "study": swept.study,
        "trials": swept.trials,
        "best": [shlex.join(overrides) for overrides in swept.best],
        "findings": str(swept.folder),
    }


def _jobs(overrides: list[str], multirun: bool) -> list[HydraJob]:
    from roadrank.config.overrides import multirun as multirun_combinations

    if not multirun:
        return [HydraJob(overrides)]
    combinations = multirun_combinations(overrides)
    in_every_job = set(combinations[0]).intersection(*combinations)
    jobs = []
    for combination in combinations:
        varying = [override for override in combination if override not in in_every_job]
        jobs.append(HydraJob(combination, name=" ".join(varying)))
    return jobs


def _print_configs(recipes: list["Recipe"]) -> None:
    from omegaconf import OmegaConf

    for recipe in recipes:
        print(location.without_passwords(OmegaConf.to_yaml(recipe.values)), end="")


def _warn_of_notes(recipe: "Recipe") -> None:
    notes = {part.note for part in (recipe, *recipe.members) if part.note}
    for note in sorted(notes):
        log.warning("%s", note)


def _report(job_name: str | None, fields: Fields, as_json: bool) -> Fields:
    """A finished job's fields. They are printed at once, unless they go into the final JSON."""
    if job_name is not None:
        fields = {"job": job_name} | fields
    if not as_json:
        print_fields({key.replace("_auc", " AUC"): value for key, value in fields.items()})
    return fields


def _suggest_promotion(version: "Version", comparison: "IncumbentComparison | None") -> None:
    if comparison and comparison.is_worth_promoting:
        log.info("Next: roadrank promote %d%s", version.number, name_flag(version.name))
