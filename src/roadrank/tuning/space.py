"""A sweep's search space, and a trial's parameters as Hydra overrides.

A space maps a setting to one of three kinds of entry:

    {low: 1, high: 4}                a range, perhaps with `log` or `step`
    {choices: [bce, focal]}          values of the setting
    {overrides: [a=1 b=2, a=3]}      sets of overrides, for which the key is only a name
"""

import json
from collections.abc import Sequence
from typing import Any

import optuna

from roadrank.config.composing import Values
from roadrank.config.overrides import key_of
from roadrank.errors import UserError, require
from roadrank.text.escaping import split_words

# What each kind of entry must have.
_ENTRY_FIELDS = ({"low", "high"}, {"choices"}, {"overrides"})


def space_to_search(space: Values, overrides: Sequence[str]) -> Values:
    """The space without the settings that the overrides fix, and without entries set to null."""
    fixed = {key_of(override) for override in overrides}
    searched = {
        key: entry for key, entry in space.items() if key not in fixed and entry is not None
    }
    if not searched:
        raise UserError(
            "the overrides fix every setting of sweep.space, so there is nothing to search; "
            "give a setting several values, as in loss=bce,focal, or use `roadrank train`"
        )
    return searched


def suggest(trial: optuna.Trial, space: Values) -> Values:
    """The trial's parameters. An interrupted trial keeps those that it has already."""
    params = {}
    for key, entry in space.items():
        require(
            isinstance(entry, dict) and any(fields <= entry.keys() for fields in _ENTRY_FIELDS),
            f"sweep.space.{key} is {entry!r}: an entry needs low and high (and may have log or "
            "step), or choices, or overrides",
        )
        try:
            params[key] = _suggest_one(trial, key, entry)
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"sweep.space.{key} is {entry!r}: {error}") from error
    return params


def as_overrides(space: Values, params: Values) -> list[str]:
    """In the order of the space. The untuned recipe has no parameters, and so no overrides."""
    overrides = []
    for key, entry in space.items():
        if key not in params:
            continue
        value = params[key]
        text = value if isinstance(value, str) else json.dumps(value)
        if "overrides" in entry:
            overrides += split_words(text)
        else:
            overrides.append(f"{key}={text}")
    return overrides


def _suggest_one(trial: optuna.Trial, key: str, entry: Any) -> Any:
    choices = entry.get("choices") or entry.get("overrides")
    if choices:
        # Optuna stores only scalars, so a list becomes text, which Hydra reads as a list again.
        scalars = [json.dumps(choice) if isinstance(choice, list) else choice for choice in choices]
        return trial.suggest_categorical(key, scalars)
    if isinstance(entry["low"], int) and isinstance(entry["high"], int):
        return trial.suggest_int(key, **entry)
    return trial.suggest_float(key, **entry)
