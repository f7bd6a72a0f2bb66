"""A sweep's settings, and its search space as Hydra overrides."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from roadrank.errors import UserError
from roadrank.training.config import key_of, require


@dataclass
class SweepSettings:
    """See conf/config.yaml."""

    name: str | None
    trials: int
    minutes: float | None
    prune: bool
    inference_time: bool
    auc_tolerance: float
    ensemble: int
    workers: int | None
    workers_per_gpu: int
    storage: str | None
    scheduler: str | None
    space: dict[str, Any]

    def __post_init__(self) -> None:
        for name in ("trials", "minutes", "ensemble", "workers", "workers_per_gpu"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"sweep.{name} must be positive")
        shared = self.storage is not None and not self.storage.startswith("sqlite")
        require(
            shared or not self.scheduler,
            "a cluster has no shared disk, so sweep.scheduler needs sweep.storage on PostgreSQL",
        )


def searched(space: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """The space without what the user has fixed on the command line, and without entries set to null."""
    fixed = {key_of(override) for override in overrides}
    kept = {key: entry for key, entry in space.items() if key not in fixed and entry is not None}
    require(bool(kept), "the overrides fix every setting of sweep.space, so there is nothing to search")
    return kept


def distributions(space: dict[str, Any]) -> dict[str, BaseDistribution]:
    return {key: _distribution(key, entry) for key, entry in space.items()}


def as_overrides(space: dict[str, Any], params: dict[str, Any]) -> list[str]:
    overrides = []
    for key, entry in space.items():
        value = params[key]
        overrides += (
            shlex.split(value)
            if "overrides" in entry
            else [f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
        )
    return overrides


def _distribution(key: str, entry: Any) -> BaseDistribution:
    try:
        if choices := entry.get("choices") or entry.get("overrides"):
            return CategoricalDistribution([json.dumps(c) if isinstance(c, list) else c for c in choices])
        whole = isinstance(entry["low"], int) and isinstance(entry["high"], int)
        return IntDistribution(**entry) if whole else FloatDistribution(**entry)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"sweep.space: {key} needs low and high (and log), choices, or overrides: {error}") from error
