"""Finding the feature sets and networks that configs and model files name: ours, or the user's own."""

import importlib
import os
import re
import sys
from pathlib import Path
from typing import TypeVar

from roadrank.errors import UserError

T = TypeVar("T")


def folder() -> Path:
    return Path(os.environ.get("ROADRANK_PLUGINS") or "plugins").expanduser().resolve()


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
            raise UserError(f"{target} needs the plug-in {path}; ROADRANK_PLUGINS names another folder")
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # last, so that a plug-in never hides a library
        importlib.invalidate_caches()
    try:
        found = getattr(importlib.import_module(module), name, None)
    except (ImportError, SyntaxError) as error:
        raise UserError(f"{target} cannot be imported: {error}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{target} is not a subclass of {base.__module__}.{base.__name__}")
    return found
