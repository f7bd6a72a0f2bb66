"""Hydra overrides to a checked config."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from hydra import compose, initialize_config_dir
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from roadrank import plugins
from roadrank.errors import UserError
from roadrank.places import CONF_DIR

T = TypeVar("T")
Config = dict[str, Any]


@dataclass
class DataSettings:
    path: Any
    simulated_tests: int
    split_by: str
    where: dict[str, Any]

    def __post_init__(self) -> None:
        require(self.simulated_tests > 0, "data.simulated_tests must be positive")


@dataclass
class TrainerSettings:
    max_epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    schedule: str
    average_from_epoch: int | None
    patience: int | None
    folds: int | None
    refit: bool
    accelerator: str
    precision: str
    threads: int | None

    def __post_init__(self) -> None:
        require(min(self.max_epochs, self.weight_decay) >= 0, "trainer.max_epochs and weight_decay cannot be negative")
        require(self.batch_size >= 2, "trainer.batch_size must be 2 or more")
        require(self.learning_rate > 0, "trainer.learning_rate must be positive")
        require(
            self.schedule in ("one_cycle", "cosine", "constant"), "trainer.schedule is one_cycle, cosine or constant"
        )
        require(self.accelerator in ("auto", "cpu", "cuda"), "trainer.accelerator is auto, cpu or cuda")
        require(self.precision in ("auto", "32-true", "bf16-mixed"), "trainer.precision is auto, 32-true or bf16-mixed")
        require(self.folds in (None, 0) or (self.folds or 0) >= 2, "trainer.folds is 0, or 2 or more")
        require(
            not (self.refit and self.folds == 0), "trainer.refit leaves no held-out road, so it needs trainer.folds"
        )
        for name in ("patience", "threads", "average_from_epoch"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"trainer.{name} must be positive or null")


@dataclass
class TutorSettings:
    roads: int
    epochs: int
    learning_rate: float
    fit_rounds: int


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


def compose_config(overrides: Sequence[str]) -> Config:
    """The groups in the user's plug-in folder are found beside ours."""
    own = [f"hydra.searchpath=[{quoted(f'file://{plugins.folder()}')}]"] if plugins.folder().is_dir() else []
    try:
        with initialize_config_dir(str(CONF_DIR), version_base="1.3"):
            config: Any = OmegaConf.to_container(compose("config", [*own, *overrides]), resolve=True)
        return dict(config)
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        raise UserError(f"there is no {group} {name!r}; choose from {', '.join(error.options or ())}") from error
    except (HydraException, OmegaConfBaseException) as error:
        if unknown := re.match(r"Could not override '([^']+)'", str(error)):
            others = [override for override in overrides if key_of(override) != unknown[1]]
            keys = [*_keys(compose_config(others) if len(others) < len(overrides) else {}), "experiment"]
            nearest = max(keys, key=lambda key: _likeness(unknown[1], key))
            raise UserError(f"there is no setting {unknown[1]!r}; the nearest is {nearest!r}") from error
        raise UserError(f"overrides are KEY=VALUE: {' '.join(str(error).split('See https')[0].split())}") from error


def settings(kind: type[T], config: Config, group: str) -> T:
    try:
        checked: Any = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(kind), config[group]))
    except (OmegaConfBaseException, TypeError, ValueError) as error:
        raise UserError(f"{group}.{getattr(error, 'key', '')}: {str(error).splitlines()[0]}") from error
    assert isinstance(checked, kind)
    return checked


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    """Text as a value in an override, whatever it holds."""
    escaped = re.sub(r"(\\*)('|\$\{|\Z)", lambda m: m[1] * 2 + ("\\" if m[2] else "") + m[2], text)
    return f"'{escaped}'"


def flattened(config: Config, prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value if isinstance(value, str) else json.dumps(value)
    return flat


def _keys(config: Config) -> Iterator[str]:
    for group, value in config.items():
        yield group
        yield from (f"{group}.{key}" for key in (value if isinstance(value, dict) else ()))


def _likeness(typed: str, key: str) -> float:
    pairs = ((typed, key), (typed.rpartition(".")[2], key.rpartition(".")[2]))
    return max(difflib.SequenceMatcher(None, *pair).ratio() for pair in pairs)
