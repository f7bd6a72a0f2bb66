"""A project's params.yaml as Hydra overrides, and what each stage of its pipeline depends on."""

import hashlib
import os
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from roadrank.config.composing import Values, checked, compose_config, leaves
from roadrank.config.overrides import key_of, literal, with_ranges_as_space
from roadrank.config.schema import OWN_TRAINER_KEYS, Config
from roadrank.errors import UserError
from roadrank.registry.refs import resolve
from roadrank.results import recorded
from roadrank.results.files import find_files
from roadrank.system import plugins
from roadrank.text.escaping import split_words

_GROUPS = ("experiment", "features", "model", "loss", "callbacks")
_SHORT_FOR = {"data": "data.path", "simulated_tests": "data.simulated_tests"} | {
    f"{g}.name": g for g in _GROUPS
}


def folder() -> Path:
    """`dvc exp run --temp` works in a copy of what Git tracks, which lacks the data and the registry."""
    here = Path.cwd()
    root = next((parent for parent in (here, *here.parents) if (parent / ".dvc").is_dir()), here)
    return Path(os.environ.get("DVC_ROOT", root)) / here.relative_to(root)


def use_project_folder() -> None:
    for variable, default in (("ROADRANK_HOME", ".roadrank"), ("ROADRANK_PLUGINS", "plugins")):
        os.environ[variable] = str(
            folder() / Path(os.environ.get(variable) or default).expanduser()
        )


def overrides() -> list[str]:
    try:
        params: Any = OmegaConf.to_container(OmegaConf.load("params.yaml"), resolve=True)
    except ValueError as error:
        raise UserError(f"params.yaml: {' '.join(str(error).split())}") from error
    others = params.pop("overrides", None) or []
    settings = {
        _SHORT_FOR.get(key, key): value
        for key, value in leaves(params).items()
        if value is not None
    }
    given = [_override(key, value) for key, value in settings.items()]
    given = with_ranges_as_space(
        [*given, *(others if isinstance(others, list) else split_words(others))]
    )
    values = compose_config(
        [override for override in given if key_of(override) in ("data.path", "init")]
    )
    paths = [
        path if recorded.name_in(path) else str(folder() / Path(path).expanduser())
        for path in checked(values).data.paths
    ]
    given.append(
        f"data.path={literal(None if len(paths) == 1 and _is_empty(Path(paths[0])) else paths or None)}"
    )
    if (weights := folder() / str(values["init"])).is_file():
        given.append(f"init={literal(str(weights))}")
    return given


def config() -> Config:
    return checked(compose_config(overrides()))


def stage_inputs() -> dict[str, Values]:
    """All that decides each stage and that DVC cannot see: the composed config, the installed code, and the data."""
    given = overrides()
    values = compose_config(given)
    config, files = checked(values), hashlib.sha256()
    for path in sorted(find_files(config.data.paths)):
        with path.open("rb") as file:
            files.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    init = {None: None, "auto": "pretrained"}.get(config.init, config.init)
    weights = init and hashlib.sha256(resolve(init, config.model_name).read()).hexdigest()
    data = values["data"] | {
        "path": None,
        "files": files.hexdigest(),
        "seed": None if config.data.paths else config.seed,
    }
    training = {
        key: value for key, value in values.items() if key not in ("data", "gate", "sweep", "init")
    }
    training |= {
        "init": weights,
        "split_by": config.data.split_by,
        "code": plugins.code_digest(training),
    }
    # The overrides count too, since a setting that is given is not searched, even at its default.
    fixed = sorted(key for key in map(key_of, given) if key in config.sweep.space)
    return {
        "prepare": data | {"code": plugins.package_digest()},
        "sweep": training | {"sweep": values["sweep"] | {"storage": None}, "fixed": fixed},
        "train": training,
        "promote": values["gate"] | {"code": plugins.package_digest()},
    }


def _is_empty(data: Path) -> bool:
    return data.is_dir() and all(
        path.name == "README.md" or path.name[0] == "." for path in data.iterdir()
    )


def _override(key: str, value: Any) -> str:
    """What has no default, such as an argument of Lightning's Trainer, is added."""
    group, _, name = key.partition(".")
    is_new = (group == "trainer" and name not in OWN_TRAINER_KEYS) or (group, name[:6]) == (
        "data",
        "where.",
    )
    is_new |= group == "callbacks" and bool(name)
    return f"{'++' * is_new}{key}={value if key in _GROUPS else literal(value)}"
