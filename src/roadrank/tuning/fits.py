"""A comparison's fits, on the sweep's workers. Each is kept as a model file, so that the same command resumes."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roadrank.arrays import Ints
from roadrank.errors import UserError
from roadrank.results.testset import TestSet
from roadrank.system import progress
from roadrank.system.places import home, replacing
from roadrank.training.fitting import Tracking
from roadrank.training.pipeline import fit_fold, package
from roadrank.training.pretraining import pretrained
from roadrank.training.recipe import Recipe
from roadrank.tuning import workers
from roadrank.tuning.trial import worker_dataset

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    label: str
    recipe: Recipe
    rows: Ints

    def path(self, results: TestSet) -> Path:
        key = hashlib.sha256(
            results.fingerprint.encode() + self.rows.astype("<i8").tobytes()
        ).hexdigest()[:16]
        return home() / "fits" / f"{self.recipe.digest}-{key}.onnx"


def train(fits: Sequence[Fit], results: TestSet, count: int | None, scheduler: str | None) -> None:
    distinct = {fit.path(results): fit for fit in fits}
    waiting = [(path, fit) for path, fit in reversed(distinct.items()) if not path.exists()]
    if done := len(distinct) - len(waiting):
        log.info("Resuming, with %d of %d models trained already", done, len(distinct))
    if not waiting:
        return
    log.info("Models to train: %d. If this is stopped, the same command resumes", len(waiting))
    running: dict[Future[bytes], tuple[Path, Fit]] = {}
    with (
        closing(workers.start(fits[0].recipe, results, len(waiting), count, scheduler)) as pool,
        progress.task("training", len(waiting)) as advance,
    ):
        while waiting or running:
            while waiting and len(running) < pool.size():
                path, fit = waiting.pop()
                running[pool.submit(_trained, fit)] = path, fit
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                path, fit = running.pop(future)
                if error := future.exception():
                    cause = error if isinstance(error, UserError) else repr(error)
                    raise UserError(
                        f"{fit.label} could not be trained on {len(fit.rows):,} results: {cause}"
                    ) from error
                with replacing(path) as draft:
                    draft.write_bytes(future.result())
                advance()


def _trained(fit: Fit, results: TestSet) -> bytes:
    """Without calibration, which would take results from training and keeps the order of the risks."""
    dataset, recipe = worker_dataset(results, "geometry"), pretrained(fit.recipe)
    rows = np.isin(np.arange(len(results)), fit.rows)
    return package(
        fit_fold(recipe, dataset, rows, Tracking("fit")), recipe, dataset, rows
    ).onnx_bytes
