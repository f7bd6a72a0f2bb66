"""The structured config. Hydra holds keys and types against it, and pydantic the ranges. conf/ has the defaults."""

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

from roadrank.errors import require
from roadrank.gate.thresholds import Thresholds
from roadrank.system.places import check_name
from roadrank.system.schemas import STRICT


@dataclass(config=STRICT)
class DataConfig:
    path: Any
    simulated_tests: PositiveInt
    split_by: str
    where: dict[str, Any]

    @property
    def paths(self) -> list[str]:
        return (
            []
            if self.path is None
            else list(map(str, self.path if isinstance(self.path, list) else [self.path]))
        )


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

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        require(self.folds != 1, "trainer.folds is 0, or 2 or more")
        require(
            self.folds != 0 or not self.refit,
            "trainer.refit leaves no held-out road, so it needs trainer.folds",
        )
        return self

    def batch_size_for(self, results: int) -> int:
        return self.batch_size or (64 if results >= 10_000 else 32)


@dataclass(config=STRICT)
class TutorConfig:
    roads: NonNegativeInt
    epochs: NonNegativeInt
    learning_rate: PositiveFloat


@dataclass(config=STRICT)
class SweepConfig:
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None
    trials: PositiveInt
    minutes: PositiveFloat | None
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
    def _check_storage(self) -> Self:
        shared = self.storage is not None and not self.storage.startswith("sqlite")
        require(
            shared or not self.scheduler,
            "a cluster has no shared disk, so it needs sweep.storage on PostgreSQL",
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


OWN_TRAINER_KEYS = {field.name for field in fields(TrainerConfig)}

ConfigStore.instance().store("roadrank_schema", Config)
