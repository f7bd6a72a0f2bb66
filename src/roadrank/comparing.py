"""`roadrank.compare`, which joins the comparison to the registry, the trainer and the reports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import roadrank
from roadrank.evaluation import comparison
from roadrank.evaluation.designs import Design
from roadrank.evaluation.findings import Findings
from roadrank.evaluation.tools import Function, RequestedTools
from roadrank.registry.location import DEFAULT_NAME
from roadrank.reports import records
from roadrank.results.testset import TestSet
from roadrank.system.schemas import validated


def compare(
    results: TestSet,
    *,
    recipes: Sequence[str] = (),
    models: Sequence[str | Path] = (),
    urls: Sequence[str] = (),
    baselines: Sequence[str] = (),
    functions: Mapping[str, Function] | None = None,
    train_on: TestSet | None = None,
    model_name: str = DEFAULT_NAME,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> Findings:
    """Has every tool order the same suites of these results, and tests the differences.

    A tool is a recipe (Hydra overrides, by which a model is trained for each fold and seed), a
    stored model, the address of a gRPC service, a built-in baseline or a Python function. Recipes
    are trained by `workers` local processes, or on the Dask scheduler at the address `scheduler`.
    The other settings are those of `Design`.

    The findings hold each tool's scores, and each pair's difference and p-value. Reports are
    written only if `out` names a folder.
    """
    design = validated(Design, settings)
    loaded = [roadrank.load(ref, model_name).model for ref in models]
    requested = RequestedTools(loaded, urls, baselines, functions or {})
    trainer = None
    if recipes:
        from roadrank.tuning.recipe_tool import RecipeTrainer  # needs the `train` extra

        trainer = RecipeTrainer(recipes, design.objective, workers, scheduler)
    findings = comparison.compare(results, requested, design, train_on, trainer)
    if out is not None:
        records.keep_comparison(findings, Path(out))
    return findings
