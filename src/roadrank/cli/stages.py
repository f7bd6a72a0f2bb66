"""The stages of dvc.yaml. They hand their results on as files in one folder."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import roadrank

app = typer.Typer(help="The stages of dvc.yaml.")

Overrides = Annotated[str, typer.Argument(help="Hydra overrides, in one string.")]

_OUT = Path("outputs")
_RESULTS = _OUT / "results.parquet"


@app.command()
def prepare(source: Path, simulated_tests: int) -> None:
    """Imports the results, or simulates some while the folder holds none."""
    from roadrank.roads import store
    from roadrank.simulation.results import simulate

    empty = source.is_dir() and all(path.name == "README.md" or path.name[0] == "." for path in source.iterdir())
    store.write(simulate(simulated_tests) if empty else roadrank.read(source).results(), _RESULTS)


@app.command()
def sweep(overrides: Overrides) -> None:
    from roadrank.tuning import sweep as tuning

    swept = tuning.sweep(_on_results(overrides), register=False)
    _write("best.json", swept.best)
    _write("sweep.json", {"validation_auc": swept.validation_auc, "trials": swept.trials})


@app.command()
def train(overrides: Overrides) -> None:
    from roadrank.training.data import Dataset
    from roadrank.training.pipeline import train_and_register
    from roadrank.tuning.sweep import final_recipe

    best = _read("best.json")
    recipe, _ = final_recipe(_on_results(overrides), best, len(best))
    version = train_and_register(recipe, Dataset.load(recipe.config))
    (_OUT / "model.onnx").write_bytes(roadrank.load(version.ref).model.onnx_bytes)
    _write("version.json", {"name": version.name, "version": version.number})
    _write("train.json", {"origin": version.tags["origin"]} | version.metrics)


@app.command()
def evaluate() -> None:
    import numpy as np

    from roadrank.evaluation import evaluator, records
    from roadrank.evaluation.procedure import Procedure
    from roadrank.evaluation.summary import summarise
    from roadrank.roads.splits import split

    model, results = roadrank.load(_OUT / "model.onnx").model, roadrank.read(_RESULTS)
    test = results.take(split(results, model.card.lineage["split_by"]).test)
    evaluation = evaluator.evaluate(test, [model], [], Procedure())
    summary = summarise(evaluation)
    records.keep(evaluation, summary, _OUT / "report")
    means = {name: figures["mean"] for name, figures in summary["tools"][0]["metrics"].items()}
    _write("evaluate.json", {"origin": summary["origin"], "trained_on": summary["tools"][0]["trained_on"]} | means)
    found = np.array([np.mean(entry.curves, 0, float) for entry in evaluation.entries]).T.tolist()
    columns = ("spent", "model", "random", "ceiling")
    _write(
        "failures_found.json",
        [dict(zip(columns, (x, *y), strict=True)) for x, y in zip(evaluator.CURVE, found, strict=True)],
    )


@app.command()
def promote() -> None:
    """A refusal is a result of this stage, and not its failure."""
    from roadrank.cli.models import print_verdict
    from roadrank.gate import promotion
    from roadrank.gate.thresholds import read_thresholds
    from roadrank.registry import ledger
    from roadrank.registry.versions import Registry

    registered = _read("version.json")
    registry = Registry(registered["name"])
    if ledger.current(registry).champion == registered["version"]:
        _write("verdict.json", {"outcome": "champion already"})
        return
    verdict = promotion.promote(registry, registry.get(registered["version"]), read_thresholds())
    print_verdict(verdict)
    _write("verdict.json", {"outcome": verdict.outcome} | {check.name: check.passed for check in verdict.checks})


@app.command()
def pretrain() -> None:
    from roadrank.training import pipeline
    from roadrank.training.data import Dataset
    from roadrank.training.recipe import recipe_for

    recipe = recipe_for(["experiment=pretrain"])
    version = pipeline.train_and_register(recipe, Dataset.load(recipe.config))
    _OUT.mkdir(exist_ok=True)
    (_OUT / "pretrained.onnx").write_bytes(roadrank.load(version.ref).model.onnx_bytes)


def _on_results(overrides: str) -> list[str]:
    return [f"data.path={_RESULTS}", *shlex.split(overrides)]


def _write(name: str, value: Any) -> None:
    (_OUT / name).write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def _read(name: str) -> Any:
    return json.loads((_OUT / name).read_bytes())
