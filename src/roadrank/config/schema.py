"""The structured config. Hydra checks keys and types against it, and pydantic checks ranges.

The files in conf/ hold the defaults, and say what each setting means.
"""

import re
from dataclasses import fields
from typing import Annotated, Any, Literal, Self

from hydra.core.config_store import ConfigStore
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from pydantic.dataclasses import dataclass

from roadrank.errors import UserError
from roadrank.gate.thresholds import Thresholds
from roadrank.system.places import check_name
from roadrank.system.schemas import STRICT

# Measured on 32,580 results: batches of 64 took a quarter less time than 32, at the same AUC.
# The size from which a data set counts as large is set by judgement.
_DEFAULT_BATCH_SIZE = 32
_LARGE_DATA_BATCH_SIZE = 64
_LARGE_DATA_RESULTS = 10_000


@dataclass(config=STRICT)
class DataConfig:
    path: Any  # None, a path, or a list of paths: OmegaConf has no such union
    simulated_tests: PositiveInt
    split_by: str
    where: dict[str, Any]

    @property
    def paths(self) -> list[str]:
        if self.path is None:
            return []
        if isinstance(self.path, list):
            return [str(path) for path in self.path]
        return [str(self.path)]


@dataclass
class TrainerConfig:
    """Any other key of the group is an argument of Lightning's Trainer."""

    max_epochs: NonNegativeInt
    batch_size: Annotated[int, Field(ge=2)] | None
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    schedule: Literal["one_cycle", "cosine", "constant"]
    average_from_epoch: PositiveInt | None
    patience: PositiveInt | None
    margin_weight: NonNegativeFloat
    trajectory_weight: NonNegativeFloat
    folds: NonNegativeInt | None
    refit: bool
    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed", "bf16", 32, 16]
    threads: PositiveInt | None
    distillation_roads: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if self.folds == 1:
            raise UserError("trainer.folds is 1: give 2 or more, or 0 for no cross-validation")
        if self.refit and self.folds == 0:
            raise UserError(
                "trainer.refit trains on every split, so only cross-validation can score the "
                "model; it needs trainer.folds of 2 or more"
            )
        return self

    def batch_size_for(self, result_count: int) -> int:
        if self.batch_size is not None:
            return self.batch_size
        if result_count >= _LARGE_DATA_RESULTS:
            return _LARGE_DATA_BATCH_SIZE
        return _DEFAULT_BATCH_SIZE


@dataclass(config=STRICT)
class TutorConfig:
    """Pre-training on generated roads under the stand-in drivers."""

    roads: NonNegativeInt
    epochs: NonNegativeInt
    learning_rate: PositiveFloat


@dataclass(config=STRICT)
class SweepConfig:
    name: str | None
    trials: PositiveInt
    minutes: PositiveFloat | None
    untuned_first: bool
    folds: NonNegativeInt | None
    prune: bool
    inference_time: bool
    auc_tolerance: NonNegativeFloat
    ensemble: PositiveInt
    workers: PositiveInt | None
    workers_per_gpu: PositiveInt
    storage: str | None
    scheduler: str | None
    space: dict[str, Any]

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        if self.name is not None and not re.fullmatch(r"\w[\w.-]*", self.name):
            raise UserError(
                f"sweep.name is {self.name!r}: it names a folder, so use letters and digits, "
                "with - _ or . between them"
            )
        return self

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if self.folds == 1:
            raise UserError("sweep.folds is 1: give 2 or more, or 0 for no cross-validation")
        return self

    @model_validator(mode="after")
    def _check_storage(self) -> Self:
        is_local_file = self.storage is None or self.storage.startswith("sqlite")
        if self.scheduler and is_local_file:
            raise UserError(
                "Dask workers cannot reach a SQLite file, so sweep.scheduler needs "
                "sweep.storage=postgresql://USER@HOST/DATABASE"
            )
        return self


@dataclass
class Config:
    data: DataConfig
    features: Any
    model: Any
    loss: Any
    trainer: Any  # a TrainerConfig, left open so that a file can add Lightning's own arguments
    callbacks: Any
    tutor: TutorConfig
    gate: Thresholds
    sweep: SweepConfig
    seed: Annotated[int, Field(ge=0, lt=2**31)]
    init: str | None
    model_name: Annotated[str, AfterValidator(check_name)]


# The keys of `trainer` that roadrank reads itself, and does not pass on to Lightning.
ROADRANK_TRAINER_KEYS = {field.name for field in fields(TrainerConfig)}

ConfigStore.instance().store("roadrank_schema", Config)
