"""Training the models of a comparison. Each is kept as a file, so that the same command resumes."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from roadrank.arrays import Ints
from roadrank.errors import UserError
from roadrank.results.testset import TestSet
from roadrank.system import progress
from roadrank.system.places import atomic_write, home
from roadrank.training.fitting import Tracking
from roadrank.training.packaging import package
from roadrank.training.pipeline import fit_fold
from roadrank.training.pretraining import pretrained
from roadrank.training.recipe import Recipe
from roadrank.tuning.tasks import Task, run_tasks
from roadrank.tuning.workers import cached_dataset, start_workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingJob:
    """One recipe to be trained on some rows of the results."""

    label: str
    recipe: Recipe
    rows: Ints
    path: Path  # of the model file, named after all that decides the model

    @classmethod
    def of(cls, label: str, recipe: Recipe, results: TestSet, rows: Ints) -> "TrainingJob":
        data = results.fingerprint.encode() + rows.astype("<i8").tobytes()
        data_digest = hashlib.sha256(data).hexdigest()[:16]
        path = home() / "fits" / f"{recipe.digest}-{data_digest}.onnx"
        return cls(label, recipe, rows, path)


def train_all(
    jobs: Sequence[TrainingJob], results: TestSet, worker_count: int | None, scheduler: str | None
) -> None:
    """Writes the model file of each job that has none yet."""
    distinct = {job.path: job for job in jobs}
    waiting = [job for job in distinct.values() if not job.path.exists()]
    trained_count = len(distinct) - len(waiting)
    if trained_count:
        log.info("Resuming, with %d of %d models trained already", trained_count, len(distinct))
    if not waiting:
        return
    log.info("Models to train: %d. If this is stopped, the same command resumes", len(waiting))
    workers = start_workers(jobs[0].recipe, results, len(waiting), worker_count, scheduler)
    with closing(workers), progress.task("training", len(waiting)) as advance:

        def finish(job: TrainingJob, future: Future[bytes]) -> None:
            _save_model(job, future)
            advance()

        tasks = (Task(partial(_train, job), partial(finish, job)) for job in waiting)
        run_tasks(tasks, workers)


def _train(job: TrainingJob, results: TestSet) -> bytes:
    """The ONNX file. It is not calibrated: that would use up results, and not change the order."""
    dataset = cached_dataset(results, "geometry")
    recipe = pretrained(job.recipe)
    is_training = np.isin(np.arange(len(results)), job.rows)
    network = fit_fold(recipe, dataset, is_training, Tracking("fit"))
    return package(network, recipe, dataset, is_training).onnx_bytes


def _save_model(job: TrainingJob, future: Future[bytes]) -> None:
    error = future.exception()
    if error is not None:
        cause = str(error) if isinstance(error, UserError) else repr(error)
        raise UserError(
            f"{job.label} could not be trained on {len(job.rows):,} results: {cause}"
        ) from error
    with atomic_write(job.path) as draft:
        draft.write_bytes(future.result())
