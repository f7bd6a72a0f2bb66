"""The stages of dvc.yaml. They take their settings from params.yaml, and hand their results on as files."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import roadrank
from roadrank.errors import require

if TYPE_CHECKING:
    from roadrank.training.data import Dataset

log = logging.getLogger(__name__)

app = typer.Typer(help="The stages of dvc.yaml.")

_OUT = Path("outputs")
_RESULTS, _MODEL = _OUT / "results.parquet", _OUT / "model.onnx"


@app.callback()
def _in_project() -> None:
    from roadrank.project import params

    params.use_project_folder()


@app.command()
def resolve() -> None:
    from roadrank.project import params

    for stage, inputs in params.stage_inputs().items():
        _write(f"inputs/{stage}.json", inputs)


@app.command()
def prepare() -> None:
    from roadrank import workflow
    from roadrank.project import params
    from roadrank.results import store

    config = params.config()
    if not config.data.paths:
        log.warning("The data folder holds no results yet, so this pipeline runs on simulated ones")
    store.write(workflow.prepare(config).results, _RESULTS)


@app.command()
def sweep() -> None:
    from roadrank import workflow
    from roadrank.project import params

    swept = workflow.sweep(params.overrides(), _dataset())
    _write("best.json", {"run": swept.run, "overrides": swept.best})
    _write("sweep.json", {"validation_auc": swept.validation_auc, "trials": swept.trials})


@app.command()
def train() -> None:
    from roadrank import workflow
    from roadrank.project import params
    from roadrank.tuning.sweep import final_recipe

    best = _read("best.json")
    recipe, _ = final_recipe(params.overrides(), best["overrides"], len(best["overrides"]))
    version = workflow.train(recipe, _dataset(), best["run"])
    _MODEL.write_bytes(roadrank.load(version.ref).model.onnx_bytes)
    _write("version.json", {"model": version.ref, "sha256": version.digest})
    _write("train.json", {"origin": version.tags["origin"]} | version.metrics)


@app.command()
def evaluate() -> None:
    from roadrank import workflow
    from roadrank.evaluation.metrics import CURVE
    from roadrank.ranking.model import Model

    model = Model(_MODEL.read_bytes(), _read("version.json")["model"])
    evaluation = workflow.evaluate([model], _dataset(), _OUT / "report")
    summary = evaluation.summary
    means = {name: figures["mean"] for name, figures in summary["tools"][0]["metrics"].items()}
    _write(
        "evaluate.json",
        {"origin": summary["origin"], "trained_on": summary["tools"][0]["trained_on"]} | means,
    )
    columns = ("spent", "model", "random", "ceiling")
    curves = zip(CURVE, *(standing.curve for standing in evaluation.findings.everyone), strict=True)
    _write("failures_found.json", [dict(zip(columns, row, strict=True)) for row in curves])


@app.command()
def promote() -> None:
    """A refusal is a result of this stage, and not its failure."""
    from roadrank import workflow
    from roadrank.cli.models import print_verdict
    from roadrank.project import params
    from roadrank.registry.refs import version_of

    trained = _read("version.json")
    _, version = version_of(trained["model"])
    same = version.digest == trained["sha256"]
    require(
        same,
        f"{version.ref} is no longer the model that was trained here; run `dvc repro --force train`",
    )
    if (verdict := workflow.promote(version, params.config().gate)) is None:
        _write("verdict.json", {"outcome": "champion already"})
        return
    print_verdict(verdict)
    _write(
        "verdict.json",
        {"outcome": verdict.outcome} | {check.name: check.passed for check in verdict.checks},
    )


def _dataset() -> "Dataset":
    from roadrank.project import params
    from roadrank.results import store
    from roadrank.training.data import Dataset

    return Dataset(store.read(_RESULTS), params.config().data.split_by)


def _write(name: str, value: Any) -> None:
    (_OUT / name).parent.mkdir(parents=True, exist_ok=True)
    (_OUT / name).write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def _read(name: str) -> Any:
    return json.loads((_OUT / name).read_bytes())
