"""A project's params.yaml, as Hydra overrides."""

import os
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from roadrank.config.composing import checked, compose_config, leaves
from roadrank.config.overrides import PATH_KEYS, key_of, literal, with_ranges_as_space
from roadrank.config.schema import ROADRANK_TRAINER_KEYS, Config
from roadrank.errors import UserError
from roadrank.results import location
from roadrank.results.conditions import SET_UP_NUMBERS
from roadrank.text.escaping import one_line, split_words

_CONFIG_GROUPS = ("experiment", "features", "model", "loss", "callbacks")
# Other keys that params.yaml takes for a setting. In YAML, `model` cannot be both the name of a
# choice and a mapping of settings, so the choice may be written as `model.name`.
_ALIASES = {
    "data": "data.path",
    "simulated_tests": "data.simulated_tests",
    **{f"{group}.name": group for group in _CONFIG_GROUPS},
}


def folder() -> Path:
    """The project's own folder, even if this process runs in a temporary copy of it.

    `dvc exp run --temp` works in a copy of what Git tracks, which lacks the data and the registry.
    It names the original repository in DVC_ROOT.
    """
    here = Path.cwd()
    dvc_roots = (parent for parent in (here, *here.parents) if (parent / ".dvc").is_dir())
    root = next(dvc_roots, here)
    original_root = Path(os.environ.get("DVC_ROOT", root))
    return original_root / here.relative_to(root)


def use_project_folder() -> None:
    """Points this process and its workers at the project's own registry and plug-ins."""
    for variable, default in (("ROADRANK_HOME", ".roadrank"), ("ROADRANK_PLUGINS", "plugins")):
        os.environ[variable] = str(_in_project(os.environ.get(variable) or default))


def overrides() -> list[str]:
    """The overrides that params.yaml stands for, with each path made absolute."""
    given = with_ranges_as_space(_read_overrides())
    return given + _absolute_path_overrides(given)


def config() -> Config:
    return checked(compose_config(overrides()))


def _read_overrides() -> list[str]:
    params = _read_params()
    verbatim = params.pop("overrides", None) or []
    if not isinstance(verbatim, list):
        verbatim = split_words(verbatim)
    settings = [
        _as_override(_ALIASES.get(key, key), value)
        for key, value in leaves(params).items()
        if value is not None
    ]
    return settings + verbatim


def _read_params() -> dict[str, Any]:
    try:
        text = Path("params.yaml").read_text(encoding="utf-8-sig")
        as_typed = yaml.load(text, yaml.BaseLoader) or {}  # every value stays text
        if not isinstance(as_typed, dict):
            raise UserError(
                "params.yaml must hold settings, with a space after each colon: seed: 3"
            )
        params: Any = OmegaConf.to_container(OmegaConf.create(text), resolve=True)
    except UnicodeDecodeError as error:
        raise UserError("params.yaml is not UTF-8 text; save it as UTF-8") from error
    except yaml.MarkedYAMLError as error:
        raise UserError(_describe_invalid_yaml(error)) from error
    except (ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"params.yaml: {one_line(str(error))}") from error
    _check_filters_are_as_typed(leaves(params), leaves(as_typed))
    return params


def _describe_invalid_yaml(error: yaml.MarkedYAMLError) -> str:
    place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    advice = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
    return f"params.yaml{place}: not valid YAML ({error.problem}){advice}"


def _check_filters_are_as_typed(settings: dict[str, Any], as_typed: dict[str, Any]) -> None:
    """YAML reads the version 2.10 as the number 2.1, which is another version.

    It is refused, and not read as typed, since DVC would miss a change from 2.1 to 2.10.
    """
    for key, typed in as_typed.items():
        column = key.removeprefix("data.where.")
        if column == key or column in SET_UP_NUMBERS:
            continue
        for text, value in zip(_as_list(typed), _as_list(settings.get(key)), strict=False):
            if isinstance(value, int | float) and text != str(value) and "${" not in text:
                raise UserError(
                    f"params.yaml: YAML reads {key}: {text} as {value}; "
                    f'put it in quotes, as "{text}"'
                )


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_override(key: str, value: Any) -> str:
    if key in _CONFIG_GROUPS:
        return f"{key}={value}"
    if _may_be_new(key):
        return f"++{key}={literal(value)}"  # Hydra's "override or add"
    return f"{key}={literal(value)}"


def _may_be_new(key: str) -> bool:
    """Whether conf/ may lack the key: an argument of the Trainer, a callback or a filter."""
    group, _, name = key.partition(".")
    if group == "trainer":
        return name not in ROADRANK_TRAINER_KEYS
    return key.startswith(("callbacks.", "data.where."))


def _absolute_path_overrides(given: list[str]) -> list[str]:
    path_overrides = [override for override in given if key_of(override) in PATH_KEYS]
    path_config = checked(compose_config(path_overrides))
    sources = [
        source if location.name_in(source) else str(_in_project(source))
        for source in path_config.data.paths
    ]
    if len(sources) == 1 and _is_empty_folder(Path(sources[0])):
        sources = []  # so a new project runs on simulated results
    absolute = [f"data.path={literal(sources or None)}"]
    if path_config.init is not None:
        weights = folder() / path_config.init
        if weights.is_file():  # or else it is a model reference
            absolute.append(f"init={literal(str(weights))}")
    return absolute


def _in_project(path: str) -> Path:
    return folder() / Path(path).expanduser()


def _is_empty_folder(path: Path) -> bool:
    """Apart from hidden files, and the README that `roadrank init` puts there."""
    if not path.is_dir():
        return False
    return all(entry.name == "README.md" or entry.name.startswith(".") for entry in path.iterdir())
