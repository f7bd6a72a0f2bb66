"""The code that configs and model files name: finding it, and telling when it has changed."""

import hashlib
import importlib
import os
import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from roadrank.errors import UserError
from roadrank.system.places import PACKAGE

T = TypeVar("T")


def folder() -> Path:
    return Path(os.environ.get("ROADRANK_PLUGINS") or "plugins").expanduser().resolve()


def add_to_path() -> None:
    if folder().is_dir():
        if str(folder()) not in sys.path:
            sys.path.append(str(folder()))  # last, so that a plug-in never hides a library
        importlib.invalidate_caches()


def targets(settings: object) -> list[str]:
    """Every class that a config names."""
    if isinstance(settings, dict):
        return [str(settings[key]) for key in settings.keys() & {"_target_"}] + targets(
            list(settings.values())
        )
    return (
        [target for inner in settings for target in targets(inner)]
        if isinstance(settings, list)
        else []
    )


@cache
def package_digest() -> str:
    return _digest(sorted(PACKAGE.rglob("*.py")))


def code_digest(settings: object) -> str:
    """Of roadrank, the plug-ins, and the other packages that the config names, apart from torch and Lightning."""
    files = sorted(folder().rglob("*.py"))
    for name in sorted(
        {target.partition(".")[0] for target in targets(settings)}
        - {"roadrank", "torch", "lightning"}
    ):
        if (
            not (folder() / f"{name}.py").exists()
            and name.isidentifier()
            and (spec := find_spec(name))
        ):
            places = [Path(place) for place in spec.submodule_search_locations or ()]
            files += sorted(file for place in places for file in place.rglob("*.py")) or [
                Path(str(spec.origin))
            ]
    return _digest(files, package_digest())


def _digest(files: list[Path], start: str = "") -> str:
    contents = (hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file())
    return hashlib.sha256("".join([start, *contents]).encode()).hexdigest()[:16]


def module_file(target: str) -> Path | None:
    """The user's file behind `module.Class`, or None for one of ours."""
    return None if target.startswith("roadrank.") else folder() / f"{target.partition('.')[0]}.py"


def find(target: str, base: type[T]) -> type[T]:
    """The subclass of `base` that `target` names.

    A model file may come from anyone, so it can name only our modules and those that the user put in the folder.
    """
    if not re.fullmatch(r"(roadrank\.(features|networks)\.)?\w+\.\w+", target):
        raise UserError(f"{target!r} must be MODULE.CLASS, with MODULE.py in {folder()}")
    module, _, name = target.rpartition(".")
    if path := module_file(target):
        if not path.is_file():
            raise UserError(
                f"{target} needs the plug-in {path}; ROADRANK_PLUGINS names another folder"
            )
        add_to_path()
    try:
        found = getattr(importlib.import_module(module), name, None)
    except (ImportError, SyntaxError) as error:
        raise UserError(f"{target} cannot be imported: {error}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{target} is not a subclass of {base.__module__}.{base.__name__}")
    return found
