"""The five stages: prepare, sweep, train, evaluate and promote.

The commands, DVC and Python programs all call these.
"""

import contextlib
import gc
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from roadrank.config.schema import Config
from roadrank.errors import UserError
from roadrank.evaluation import evaluator
from roadrank.evaluation.evaluator import Evaluation
from roadrank.evaluation.procedure import Procedure
from roadrank.evaluation.tools import RequestedTools
from roadrank.gate import promotion
from roadrank.gate.thresholds import Thresholds
from roadrank.gate.verdict import Verdict
from roadrank.ranking.model import Model
from roadrank.registry import ledger
from roadrank.registry.flavor.saving import log_model
from roadrank.registry.location import DEFAULT_NAME, name_for_origin
from roadrank.registry.refs import resolve
from roadrank.registry.runs import Run
from roadrank.registry.versions import Registry, Version
from roadrank.reports import records
from roadrank.results import store
from roadrank.results.files import read_tests
from roadrank.results.testset import TestSet
from roadrank.simulation.results import simulate
from roadrank.system import memory
from roadrank.system.places import home
from roadrank.training import incumbent, pipeline
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking
from roadrank.training.incumbent import IncumbentComparison
from roadrank.training.recipe import Recipe
from roadrank.training.selecting import drop_outdated_results
from roadrank.training.tracking import log_setup
from roadrank.tuning import sweep as tuning
from roadrank.tuning.sweep import SweepResult

log = logging.getLogger(__name__)


def prepare(config: Config) -> Dataset:
    """The current results at `data.path`, or else simulated ones, with their splits."""
    # No variable holds the results here, so that the data set can free a large set's points.
    return Dataset.for_training(_current_results(config), config.data.split_by)


def sweep(overrides: Sequence[str], dataset: Dataset) -> SweepResult:
    """Runs or resumes the study. `SweepResult.recipe` is the recipe that it chose."""
    # A registry that cannot take the winner should be reported before the trials, not after.
    _writable_registry(tuning.base_recipe(overrides), dataset)
    return tuning.sweep(overrides, dataset)


def train(recipe: Recipe, dataset: Dataset, sweep_run: str | None = None) -> Version:
    """Trains a model and registers it as the challenger.

    `sweep_run` is the MLflow run of the sweep that chose the recipe. Its choice is trained only
    once, however often the sweep is resumed.
    """
    registry = _writable_registry(recipe, dataset)
    store.keep(dataset.results)
    if sweep_run:
        existing = _version_trained_on(registry, recipe, dataset)
        if existing is not None:
            log.info("%s was already trained with this recipe on these results", existing.ref)
            return existing
    if registry.name != DEFAULT_NAME and not registry.has_versions():
        log.info("Starting the new model name %s", registry.name)
    with (
        _checkpoint_folder(recipe, dataset) as folder,
        Run.start(registry.client, recipe.title, sweep_run).running() as run,
    ):
        log_setup(run, recipe.values, dataset)
        model = pipeline.train(recipe, dataset, Tracking("training", folder, run))
        run.log_final_metrics(model.card.metrics)
        log_model(run, model)
        return registry.register(run.id, model.onnx_bytes, model.card.lineage, model.card.metrics)


def compare_with_incumbent(
    version: Version, dataset: Dataset, thresholds: Thresholds
) -> IncumbentComparison | None:
    """How the version fares against the incumbent with the same results as a history.

    Returns None, and says why, if they cannot be compared. The version stays registered.
    """
    # After training on 300,000 results, these two give back 300 MB.
    gc.collect()
    memory.return_freed()
    try:
        champion = Model.load(resolve(None, version.name))
        if champion.label == version.ref:
            return None
        model = Model.load(resolve(version.ref))
        return incumbent.compare_with_incumbent(model, champion, dataset.results, thresholds)
    except UserError as error:
        log.warning("%s is not compared with the incumbent: %s", version.ref, error)
        return None


def evaluate(models: Sequence[Model], dataset: Dataset, out: Path | None = None) -> Evaluation:
    """Runs the competition's procedure over gRPC, on the test split of the commonest set-up."""
    results = dataset.results.take(dataset.splits.test)
    evaluation = evaluator.evaluate(results, RequestedTools(models), Procedure())
    folder = records.keep_evaluation(evaluation, out)
    log.info("Report: %s", folder / "report.html")
    return evaluation


def promote(version: Version, thresholds: Thresholds) -> Verdict | None:
    """Submits the version to the gate. Returns None if it is the champion already."""
    registry = Registry(version.name)
    if ledger.current(registry).champion == version.number:
        log.info("%s is the champion already", version.ref)
        return None
    return promotion.promote(registry, version, thresholds)


def _current_results(config: Config) -> TestSet:
    data = config.data
    tests = read_tests(data.paths) if data.paths else simulate(data.simulated_tests, config.seed)
    return drop_outdated_results(tests.where(data.where).results())


def _writable_registry(recipe: Recipe, dataset: Dataset) -> Registry:
    name = name_for_origin(recipe.config.model_name, dataset.results.origin)
    registry = Registry(name, create=True)
    registry.check_writable()
    return registry


def _version_trained_on(registry: Registry, recipe: Recipe, dataset: Dataset) -> Version | None:
    """The latest version of this recipe and these results."""
    wanted = {"recipe": recipe.digest, "data": dataset.results.fingerprint}
    for version in reversed(registry.versions()):
        if all(version.tags.get(tag) == value for tag, value in wanted.items()):
            return version
    return None


@contextlib.contextmanager
def _checkpoint_folder(recipe: Recipe, dataset: Dataset) -> Iterator[Path | None]:
    """A folder that the same command finds again, and which is removed once it has succeeded.

    It is None while the same command runs elsewhere, since the checkpoints belong to that run.
    """
    folder = home() / "checkpoints" / f"{recipe.digest}-{dataset.results.fingerprint}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:
        yield None
        return
    with lock:
        yield folder
        shutil.rmtree(folder)
