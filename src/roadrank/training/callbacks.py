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
    """The group's entries, except those that are null or whose `only_if` is null or false."""
    entries = {}
    for name, entry in (group or {}).items():
        if not isinstance(entry, dict):
            continue
        arguments = dict(entry)
        if arguments.pop("only_if", True) not in (None, False):
            entries[name] = arguments
    return entries


def monitors_validation(group: Values | None) -> bool:
    """Whether a callback acts on a validation metric, so that training must hold results back."""
    return any(str(entry.get("monitor")).startswith("val") for entry in enabled(group).values())


def callbacks_of(group: Values | None, trainer: TrainerConfig) -> list[Callback]:
    """Builds the enabled callbacks, and checks that they cover what `trainer` asks for."""
    callbacks = []
    for name, entry in enabled(group).items():
        callback = instantiated(entry, f"callbacks.{name}")
        require(
            isinstance(callback, Callback),
            f"callbacks.{name} must be a Lightning Callback, with a _target_",
        )
        callbacks.append(callback)
    if trainer.patience:
        require(
            includes(callbacks, EarlyStopping),
            "trainer.patience needs EarlyStopping among the callbacks",
        )
    if trainer.average_from_epoch:
        require(
            includes(callbacks, WeightAveraging),
            "trainer.average_from_epoch needs WeightAveraging among the callbacks",
        )
    return callbacks


def includes(callbacks: list[Callback], kind: type[Callback]) -> bool:
    return any(isinstance(callback, kind) for callback in callbacks)


class AverageFromEpoch(WeightAveraging):
    """Ends training with the mean of the weights after this epoch and each later one.

    The first epoch is 1.
    """

    def __init__(self, epoch: int) -> None:
        super().__init__()
        self.epoch = epoch

    def has_started(self, trainer: Trainer) -> bool:
        return trainer.current_epoch >= self.epoch

    def should_update(self, step_idx: int | None = None, epoch_idx: int | None = None) -> bool:
        return epoch_idx is not None and epoch_idx + 1 >= self.epoch

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.has_started(trainer):
            super().on_train_end(trainer, pl_module)

    def on_validation_epoch_start(self, *_: Any) -> None:
        """Lightning would swap in the mean, which at first is just the starting weights."""

    def on_validation_epoch_end(self, *_: Any) -> None:
        """Nothing was swapped in, so nothing is swapped back."""


class EpochReport(Callback):
    """Passes on each epoch's number and logged metrics, for progress bars and pruning."""

    def __init__(self, report: Callable[[int, Metrics], None]) -> None:
        self._report = report

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = {name: float(value) for name, value in trainer.callback_metrics.items()}
        self._report(trainer.current_epoch + 1, metrics)
