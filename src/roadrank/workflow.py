"""The five stages: prepare, sweep, train, evaluate and promote. The commands, DVC and Python all call these."""

import contextlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from roadrank.config.schema import Config
from roadrank.evaluation import evaluator
from roadrank.evaluation.evaluator import Evaluation
from roadrank.evaluation.procedure import Procedure
from roadrank.evaluation.tools import Entrants
from roadrank.gate import promotion
from roadrank.gate.thresholds import Thresholds
from roadrank.gate.verdict import Verdict
from roadrank.ranking.ageing import run_weights
from roadrank.ranking.model import Model
from roadrank.registry import ledger
from roadrank.registry.flavor.saving import log_model
from roadrank.registry.location import DEFAULT_NAME
from roadrank.registry.refs import SHIPPED, resolve
from roadrank.registry.runs import Run
from roadrank.registry.versions import Registry, Version
from roadrank.reports import records
from roadrank.results import store
from roadrank.results.files import read_tests
from roadrank.results.testset import TestSet
from roadrank.results.versions import version_ages
from roadrank.simulation.results import simulate
from roadrank.system.places import home
from roadrank.training import pipeline
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking
from roadrank.training.recipe import Recipe
from roadrank.training.tracking import log_setup
from roadrank.tuning import sweep as tuning
from roadrank.tuning.sweep import Swept

log = logging.getLogger(__name__)


def prepare(config: Config) -> Dataset:
    """The results at `data.path` that still hold, or else simulated ones, with their splits."""
    data = config.data
    tests = read_tests(data.paths) if data.paths else simulate(data.simulated_tests, config.seed)
    return Dataset.for_training(_still_holding(tests.where(data.where).results()), data.split_by)


def sweep(overrides: Sequence[str], dataset: Dataset) -> Swept:
    """Runs or resumes the study. `Swept.recipe` is what it chose."""
    _registry(tuning.base_recipe(overrides), dataset)
    return tuning.sweep(overrides, dataset)


def train(recipe: Recipe, dataset: Dataset, sweep_run: str | None = None) -> Version:
    """Registers the model as the challenger. A sweep's choice is trained only once, however often it is resumed."""
    registry, facts = _registry(recipe, dataset), (recipe.digest, dataset.results.fingerprint)
    store.keep(dataset.results)
    for version in reversed(registry.versions()) if sweep_run else ():
        if (version.tags.get("recipe"), version.tags.get("data")) == facts:
            log.info("%s is this very recipe on these results already", version.ref)
            return version
    if registry.name != DEFAULT_NAME and not registry.has_versions():
        log.info("Starting the new model name %s", registry.name)
    with (
        _checkpoints("-".join(facts)) as folder,
        Run.start(registry.client, recipe.title, sweep_run).running() as run,
    ):
        log_setup(run, recipe.values, dataset)
        model = pipeline.train(recipe, dataset, Tracking("training", folder, run))
        run.log_final_metrics(model.card.metrics)
        log_model(run, model)
        return registry.register(run.id, model.onnx_bytes, model.card.lineage, model.card.metrics)


def evaluate(models: Sequence[Model], dataset: Dataset, out: Path | None = None) -> Evaluation:
    """Serves the models and runs the competition's procedure on the test split, under its commonest set-up."""
    usual = np.bincount(dataset.head).argmax()
    evaluation = evaluator.evaluate(
        dataset.results.take(dataset.splits.test & (dataset.head == usual)),
        Entrants(models),
        Procedure(),
    )
    log.info("Report: %s", records.keep(evaluation, out) / "report.html")
    return evaluation


def promote(version: Version, thresholds: Thresholds) -> Verdict | None:
    """None if the version is the champion already."""
    registry = Registry(version.name)
    if ledger.current(registry).champion == version.number:
        log.info("%s is the champion already", version.ref)
        return None
    return promotion.promote(registry, version, thresholds)


def _still_holding(results: TestSet) -> TestSet:
    """Without the runs that a newer software version has repeated, or whose version had another driver."""
    if not (age := version_ages(results.software, results.run_at)).any():
        return results
    shipped = Model.load(resolve(SHIPPED))
    scores = shipped.score(results.roads, identify=True)
    kept = run_weights(scores, results.failed, results.duration_s, age, None)[0] > 0.5
    if not kept.all():
        log.warning(
            "Left out %d results of older software versions, which newer results outdate",
            (~kept).sum(),
        )
    return results.take(kept)


def _registry(recipe: Recipe, dataset: Dataset) -> Registry:
    name, simulated = recipe.config.model_name, dataset.results.origin == "simulated"
    registry = Registry(
        f"{name.removesuffix('-simulated')}-simulated" if simulated else name, create=True
    )
    registry.check_writable()
    return registry


@contextlib.contextmanager
def _checkpoints(key: str) -> Iterator[Path | None]:
    """A folder that the same command finds again, until it has succeeded."""
    folder = home() / "checkpoints" / key
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:  # the same command is running elsewhere, and the checkpoints are its own
        yield None
        return
    with lock:
        yield folder
        shutil.rmtree(folder)
