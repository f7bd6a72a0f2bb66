"""A sweep's search space, and a trial's parameters as Hydra overrides."""

import json
from collections.abc import Sequence
from typing import Any

import optuna

from roadrank.config.composing import Values
from roadrank.config.overrides import key_of
from roadrank.errors import UserError, require
from roadrank.text.escaping import split_words


def searched(space: Values, overrides: Sequence[str]) -> Values:
    """The space without what the user has fixed on the command line, and without entries set to null."""
    fixed = {key_of(override) for override in overrides}
    kept = {key: entry for key, entry in space.items() if key not in fixed and entry is not None}
    require(
        bool(kept), "the overrides fix every setting of sweep.space, so there is nothing to search"
    )
    return kept


def suggest(trial: optuna.Trial, space: Values) -> Values:
    """A trial keeps the parameters that it has already."""
    return {key: _suggest(trial, key, entry) for key, entry in space.items()}


def as_overrides(space: Values, params: Values) -> list[str]:
    overrides = []
    for key, value in ((key, params[key]) for key in space):
        text = value if isinstance(value, str) else json.dumps(value)
        overrides += split_words(text) if "overrides" in space[key] else [f"{key}={text}"]
    return overrides


def _suggest(trial: optuna.Trial, key: str, entry: Any) -> Any:
    try:
        if choices := entry.get("choices") or entry.get("overrides"):
            return trial.suggest_categorical(
                key, [json.dumps(c) if isinstance(c, list) else c for c in choices]
            )
        whole = isinstance(entry["low"], int) and isinstance(entry["high"], int)
        return trial.suggest_int(key, **entry) if whole else trial.suggest_float(key, **entry)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"sweep.space: {key} needs low and high (and log), choices, or overrides: {error}"
        ) from error
