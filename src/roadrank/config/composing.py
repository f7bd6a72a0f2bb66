"""Hydra overrides to a composed config."""

import difflib
import json
import re
from collections.abc import Sequence
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.utils import instantiate
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from roadrank.config.overrides import key_of, literal, parse
from roadrank.config.schema import Config
from roadrank.errors import UserError
from roadrank.system import plugins
from roadrank.system.places import CONF_DIR
from roadrank.system.schemas import validated

Values = dict[str, Any]

_SPACE = "sweep.space."
_SPACE_FIELDS = ("low", "high", "log", "step", "choices", "overrides")


def compose_config(overrides: Sequence[str]) -> Values:
    """The groups in the plug-in folder, and in `hydra.searchpath`, are found beside ours."""
    parsed = [parse(override) for override in overrides]
    if several := next((override for override in parsed if override.is_sweep_override()), None):
        raise UserError(
            f"{several.input_line} gives several values: add --multirun, or search them with `sweep`"
        )
    folders = [
        folder for own in parsed if own.key_or_group == "hydra.searchpath" for folder in _value(own)
    ]
    folders += [f"file://{plugins.folder()}"] * plugins.folder().is_dir()
    plain = [
        str(own.input_line)
        for own in parsed
        if not own.key_or_group.startswith((_SPACE, "hydra.searchpath"))
    ]
    try:
        with initialize_config_dir(str(CONF_DIR), version_base="1.3"):
            composed = compose("config", [f"hydra.searchpath={literal(folders)}", *plain])
        values: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        raise UserError(
            f"there is no {group} {name!r}; choose from {', '.join(error.options or ())}"
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_explained(error, overrides)) from error
    for override in parsed:
        if override.key_or_group.startswith(_SPACE):
            _override_space(values["sweep"]["space"], override)
    return dict(values)


def checked(values: Values) -> Config:
    return validated(Config, values)


def leaves(values: Values, prefix: str = "") -> Values:
    """Each setting under its dotted key."""
    flat: Values = {}
    for key, value in values.items():
        flat |= (
            leaves(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {f"{prefix}{key}": value}
        )
    return flat


def flattened(values: Values) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in leaves(values).items()
    }


def _value(override: Override) -> Any:
    value = override.value()
    return getattr(value, "text", value)


def _override_space(space: Values, override: Override) -> None:
    """The keys of a search space hold dots, which Hydra would take for nesting."""
    key = override.key_or_group.removeprefix(_SPACE)
    setting, _, last = key.rpartition(".")
    if last in _SPACE_FIELDS:
        space[setting] = (space.get(setting) or {}) | {last: _value(override)}
    else:
        space[key] = None if override.is_delete() else _value(override)


def _explained(error: Exception, overrides: Sequence[str]) -> str:
    if unknown := re.match(r"Could not override '([^']+)'", str(error)):
        others = [override for override in overrides if key_of(override) != unknown[1]]
        values = compose_config(others) if len(others) < len(overrides) else {}
        nearest = max(
            [*values, *flattened(values), "experiment"], key=lambda key: _likeness(unknown[1], key)
        )
        return f"there is no setting {unknown[1]!r}; the nearest is {nearest!r}, and +{unknown[1]}=... adds a new one"
    cause = error.__cause__ or error
    key = getattr(cause, "full_key", None)
    return f"{key}: {str(cause).splitlines()[0]}" if key else " ".join(str(error).split())


def _likeness(typed: str, key: str) -> float:
    pairs = ((typed, key), (typed.rpartition(".")[2], key.rpartition(".")[2]))
    return max(difflib.SequenceMatcher(None, *pair).ratio() for pair in pairs)


def instantiated(settings: Any, key: str) -> Any:
    """Any installed class or plug-in that a config names."""
    plugins.add_to_path()
    try:
        return instantiate(settings, _convert_="all")
    except HydraException as error:
        raise UserError(f"{key}: {' '.join(str(error.__cause__ or error).split())}") from error
