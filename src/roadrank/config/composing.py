"""Composing a config from conf/ and the user's overrides, with Hydra."""

import difflib
import json
import re
from collections.abc import Sequence
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.utils import instantiate
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from roadrank.config.overrides import key_of, literal, parse, unquoted
from roadrank.config.schema import Config
from roadrank.errors import UserError
from roadrank.system import plugins
from roadrank.system.places import CONF_DIR
from roadrank.system.schemas import validated
from roadrank.text.escaping import one_line

# A composed config, or a part of one, as plain nested dicts.
Values = dict[str, Any]

_SPACE_PREFIX = "sweep.space."
_SPACE_ENTRY_FIELDS = ("low", "high", "log", "step", "choices", "overrides")


def compose_config(overrides: Sequence[str]) -> Values:
    """Config groups are found in conf/, in `hydra.searchpath`, and in the plug-in folder."""
    search_path = []
    space_overrides = []
    hydra_overrides = []
    for override in map(parse, overrides):
        if override.is_sweep_override():
            raise UserError(
                f"{override.input_line} gives several values: "
                "add --multirun, or search them with `sweep`"
            )
        if override.key_or_group == "hydra.searchpath":
            search_path += unquoted(override.value())
        elif override.key_or_group.startswith(_SPACE_PREFIX):
            space_overrides.append(override)
        else:
            hydra_overrides.append(str(override.input_line))
    if plugins.folder().is_dir():
        search_path.append(f"file://{plugins.folder()}")
    hydra_overrides.insert(0, f"hydra.searchpath={literal(search_path)}")

    try:
        with initialize_config_dir(str(CONF_DIR), version_base="1.3"):
            config = compose("config", hydra_overrides)
            _check_sweep_exists(hydra_overrides)
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_error_message(error, overrides)) from error
    for override in space_overrides:
        _override_space(values["sweep"]["space"], override)
    return dict(values)


def checked(values: Values) -> Config:
    """The config with named fields, once its types and ranges have been checked."""
    return validated(Config, values)


def instantiated(settings: Any, key: str) -> Any:
    """An instance of the installed class or plug-in that the settings under `key` name."""
    plugins.add_to_path()
    try:
        return instantiate(settings, _convert_="all")
    except HydraException as error:
        cause = error.__cause__ or error
        raise UserError(f"{key}: {one_line(str(cause))}") from error


def leaves(values: Values, prefix: str = "") -> Values:
    """Each setting under its dotted key, such as `trainer.max_epochs`."""
    settings: Values = {}
    for key, value in values.items():
        if isinstance(value, dict):
            settings |= leaves(value, f"{prefix}{key}.")
        else:
            settings[f"{prefix}{key}"] = value
    return settings


def flattened(values: Values) -> dict[str, str]:
    """Each setting as text under its dotted key, as MLflow takes parameters."""
    return {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in leaves(values).items()
    }


def _check_sweep_exists(overrides: list[str]) -> None:
    """A model need not have a search space, so Hydra would pass over a mistyped one in silence."""
    named = [override for override in overrides if override.startswith("sweep=")]
    name = unquoted(parse(named[-1]).value()) if named else None
    if not isinstance(name, str) or "${" in name:
        return
    loader = GlobalHydra.instance().config_loader()
    group, _, option = f"sweep/{name.removesuffix('.yaml')}".rpartition("/")
    options = loader.get_group_options(group, config_name="config", overrides=overrides)
    if option not in options:
        raise MissingConfigException("", f"{group}/{option}", options)


def _override_space(space: Values, override: Override) -> None:
    """Applied by us, because a space's keys hold dots, which Hydra would take for nesting."""
    key = override.key_or_group.removeprefix(_SPACE_PREFIX)
    setting, _, field = key.rpartition(".")
    if field in _SPACE_ENTRY_FIELDS:
        entry = space.get(setting) or {}
        space[setting] = entry | {field: unquoted(override.value())}
    elif override.is_delete():
        space[key] = None
    else:
        space[key] = unquoted(override.value())


def _error_message(error: Exception, overrides: Sequence[str]) -> str:
    """One line in place of Hydra's several."""
    if isinstance(error, MissingConfigException):
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"there is no {group} {name!r}; choose from {', '.join(error.options or ())}"
    unknown_key = re.match(r"Could not override '([^']+)'", str(error))
    if unknown_key:
        key = unknown_key[1]
        nearest = _nearest_setting(key, overrides)
        return (
            f"there is no setting {key!r}; the nearest is {nearest!r}, "
            f"and +{key}=... adds a new one"
        )
    cause = error.__cause__ or error
    full_key = getattr(cause, "full_key", None)
    if full_key:
        return f"{full_key}: {str(cause).splitlines()[0]}"
    return one_line(str(error))


def _nearest_setting(unknown_key: str, overrides: Sequence[str]) -> str:
    """Among the settings that the other overrides give, since they choose the model, say."""
    known_keys = []
    others = [override for override in overrides if key_of(override) != unknown_key]
    if len(others) < len(overrides):  # or else composing again would fail in the same way
        values = compose_config(others)
        known_keys = [*values, *leaves(values)]
    return max([*known_keys, "experiment"], key=lambda key: _similarity(unknown_key, key))


def _similarity(typed: str, key: str) -> float:
    """From 0 to 1, of the whole keys or of their last parts, so that `epochs` finds its group."""
    whole = difflib.SequenceMatcher(None, typed, key)
    last_parts = difflib.SequenceMatcher(None, typed.rpartition(".")[2], key.rpartition(".")[2])
    return max(whole.ratio(), last_parts.ratio())
