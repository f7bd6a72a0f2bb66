"""The `callbacks` config group, and our two callbacks."""

from collections.abc import Callable
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, WeightAveraging

from roadrank.config.composing import Values, instantiated
from roadrank.config.schema import TrainerConfig
from roadrank.errors import require

Metrics = dict[str, float]


def enabled(group: Values | None) -> Values:
    """Without the entries that are null, or whose `only_if` is."""
    entries = {
        name: dict(entry) for name, entry in (group or {}).items() if isinstance(entry, dict)
    }
    return {
        name: entry
        for name, entry in entries.items()
        if entry.pop("only_if", True) not in (None, False)
    }


def callbacks_of(group: Values | None, trainer: TrainerConfig) -> list[Callback]:
    callbacks = {
        name: instantiated(entry, f"callbacks.{name}") for name, entry in enabled(group).items()
    }
    for name, callback in callbacks.items():
        require(
            isinstance(callback, Callback),
            f"callbacks.{name} must be a Lightning Callback, with a _target_",
        )
    for key, kind in (("patience", EarlyStopping), ("average_from_epoch", WeightAveraging)):
        present = any(isinstance(callback, kind) for callback in callbacks.values())
        require(
            present or not getattr(trainer, key),
            f"trainer.{key} needs {kind.__name__} among the callbacks",
        )
    return list(callbacks.values())


class AverageFromEpoch(WeightAveraging):
    """Training ends with the mean of the weights after this epoch and each later one. The first epoch is 1."""

    def __init__(self, epoch: int) -> None:
        super().__init__()
        self.epoch = epoch

    def should_update(self, step_idx: int | None = None, epoch_idx: int | None = None) -> bool:
        return epoch_idx is not None and epoch_idx + 1 >= self.epoch

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.current_epoch >= self.epoch:
            super().on_train_end(trainer, pl_module)

    def on_validation_epoch_start(self, *_: Any) -> None:
        """Lightning would validate the mean, which until that epoch is just the starting weights."""

    on_validation_epoch_end = on_validation_epoch_start  # type: ignore[assignment]


class EpochReport(Callback):
    """Passes on each epoch's number and logged metrics, for progress bars and pruning."""

    def __init__(self, report: Callable[[int, Metrics], None]) -> None:
        self._report = report

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._report(
            trainer.current_epoch + 1,
            {name: float(v) for name, v in trainer.callback_metrics.items()},
        )
