"""What happens between epochs: validation, early stopping, weight averaging and checkpoints."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightning
from torch import Tensor

from roadrank.places import replacing
from roadrank.training.module import RiskModule

Metrics = dict[str, float]
Weights = dict[str, Tensor]

CHECKPOINT_EVERY_S = 10.0


class EpochEnd(lightning.Callback):
    def __init__(
        self, validate: Callable[[], Metrics], report: Callable[[int, Metrics], None], checkpoint: Path | None
    ) -> None:
        self._validate, self._report, self._checkpoint = validate, report, checkpoint
        self._saved_at = time.monotonic()
        self._state: dict[str, Any] = {"best": None, "best_loss": math.inf, "stale": 0, "mean": None, "averaged": 0}

    def state_dict(self) -> dict[str, Any]:
        return self._state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._state = state_dict

    @property
    def kept_weights(self) -> Weights | None:
        """The average if there is one, else the best epoch's under early stopping."""
        return self._state["mean"] or self._state["best"]

    def on_train_epoch_end(self, trainer: lightning.Trainer, pl_module: lightning.LightningModule) -> None:
        assert isinstance(pl_module, RiskModule)
        epoch, settings, state = trainer.current_epoch + 1, pl_module.settings, self._state
        metrics = {"train_loss": pl_module.epoch_loss()} | self._validate()
        pl_module.network.train()
        if settings.average_from_epoch and epoch >= settings.average_from_epoch:
            state["averaged"] += 1
            latest = _copy(pl_module)
            state["mean"] = {
                name: mean.lerp(latest[name], 1 / state["averaged"]) if mean.is_floating_point() else latest[name]
                for name, mean in (state["mean"] or latest).items()
            }
        if settings.patience and "validation_loss" in metrics:
            state["stale"] += 1
            if metrics["validation_loss"] < state["best_loss"]:
                state.update(best=_copy(pl_module), best_loss=metrics["validation_loss"], stale=0)
            trainer.should_stop = state["stale"] >= settings.patience
        if self._checkpoint and not trainer.should_stop and time.monotonic() - self._saved_at >= CHECKPOINT_EVERY_S:
            with replacing(self._checkpoint) as draft:
                trainer.save_checkpoint(draft, weights_only=False)
            self._saved_at = time.monotonic()
        self._report(epoch, metrics)


def _copy(module: RiskModule) -> Weights:
    return {name: weight.detach().to("cpu", copy=True) for name, weight in module.network.state_dict().items()}
