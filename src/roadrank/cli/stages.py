"""The stages of dvc.yaml. Each reads params.yaml, and hands its results on as files in outputs/."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import roadrank
from roadrank.errors import UserError

if TYPE_CHECKING:
    from roadrank.training.data import Dataset

log = logging.getLogger(__name__)

app = typer.Typer(help="The stages of dvc.yaml.")

_OUTPUTS = Path("outputs")
_RESULTS_FILE = _OUTPUTS / "results.parquet"
_MODEL_FILE = _OUTPUTS / "model.onnx"


@app.callback()
def _before_each_stage() -> None:
    from roadrank.project import params

    params.use_project_folder()


@app.command()
def resolve() -> None:
    """Sum up the config, code and data that each other stage depends on."""
    from roadrank.project import params
    from roadrank.project.inputs import stage_inputs

    for stage, inputs in stage_inputs(params.overrides()).items():
        _write_json(f"inputs/{stage}.json", inputs)


@app.command()
def prepare() -> None:
    """Read the results into one Parquet file."""
    from roadrank import workflow
    from roadrank.project import params
    from roadrank.results import store

    config = params.config()
    if not config.data.paths:
        log.warning("The data folder holds no results yet, so this pipeline runs on simulated ones")
    dataset = workflow.prepare(config)
    store.write(dataset.results, _RESULTS_FILE)


@app.command()
def sweep() -> None:
    """Run or resume the hyperparameter search."""
    from roadrank import workflow
    from roadrank.cli.train import print_sweep
    from roadrank.project import params

    swept = workflow.sweep(params.overrides(), _prepared_dataset())
    print_sweep(swept)
    _write_json("best.json", {"run": swept.run, "overrides": swept.best})
    _write_json("sweep.json", swept.scores | {"trials": swept.trials})


@app.command()
def train() -> None:
    """Train the sweep's best recipe, and register it as the challenger."""
    from roadrank import workflow
    from roadrank.cli.train import print_comparison
    from roadrank.project import params
    from roadrank.tuning.sweep import final_recipe

    best = _read_json("best.json")
    best_trials = best["overrides"]
    recipe, _ = final_recipe(params.overrides(), best_trials, len(best_trials))
    dataset = _prepared_dataset()
    version = workflow.train(recipe, dataset, best["run"])
    comparison = workflow.compare_with_incumbent(version, dataset, params.config().gate)
    if comparison is not None:
        print_comparison(comparison)
    _MODEL_FILE.write_bytes(roadrank.load(version.ref).model.onnx_bytes)
    # Another registry can give the same file the same number, but never the same run.
    trained = {"model": version.ref, "sha256": version.digest, "run": version.run_id}
    _write_json("version.json", trained)
    _write_json("train.json", {"origin": version.tags["origin"]} | version.metrics)


@app.command()
def evaluate() -> None:
    """Run the competition's procedure on the test split."""
    from roadrank import workflow
    from roadrank.evaluation.metrics import CURVE
    from roadrank.ranking.model import Model

    model = Model(_MODEL_FILE.read_bytes(), _read_json("version.json")["model"])
    evaluation = workflow.evaluate([model], _prepared_dataset(), _OUTPUTS / "report")
    summary = evaluation.summary
    tool = summary["tools"][0]  # the model, which the reference orders follow
    about = {"origin": summary["origin"], "trained_on": tool["trained_on"]}
    means = {name: figures["mean"] for name, figures in tool["metrics"].items()}
    _write_json("evaluate.json", about | means)

    model_order, random_order, best_order = evaluation.findings.everyone
    points = [
        {
            "spent": share_of_time,
            "model": model_order.curve[index],
            "random": random_order.curve[index],
            "ceiling": best_order.curve[index],
        }
        for index, share_of_time in enumerate(CURVE)
    ]
    _write_json("failures_found.json", points)


@app.command()
def promote() -> None:
    """Submit the challenger to the gate. A refusal is a result, and does not fail the stage."""
    from roadrank import workflow
    from roadrank.cli.models import print_verdict
    from roadrank.project import params
    from roadrank.registry.refs import Registered, parse
    from roadrank.registry.versions import Registry

    trained = _read_json("version.json")
    ref = trained["model"]
    registered = parse(ref)
    assert isinstance(registered, Registered)
    version = Registry(registered.name).find(int(registered.number_or_alias))
    if version is None or version.digest != trained["sha256"]:
        raise UserError(
            f"{ref} is no longer the model that was trained here; run `dvc repro --force train`"
        )
    verdict = workflow.promote(version, params.config().gate)
    if verdict is None:
        _write_json("verdict.json", {"outcome": "champion already"})
        return
    print_verdict(verdict)
    checks = {check.name: check.passed for check in verdict.checks}
    _write_json("verdict.json", {"outcome": verdict.outcome} | checks)


def _prepared_dataset() -> "Dataset":
    from roadrank.project import params
    from roadrank.results import store
    from roadrank.training.data import Dataset

    return Dataset(store.read(_RESULTS_FILE), params.config().data.split_by)


def _write_json(name: str, value: Any) -> None:
    path = _OUTPUTS / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def _read_json(name: str) -> Any:
    return json.loads((_OUTPUTS / name).read_bytes())
