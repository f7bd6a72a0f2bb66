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
from roadrank.system.places import PACKAGE, project_folder

T = TypeVar("T")

# package_digest covers roadrank. The other two are too large to read for every recipe.
_PACKAGES_NOT_SEARCHED = {"roadrank", "torch", "lightning"}
# What a model file may name: MODULE.CLASS in the plug-in folder, or one of our own.
_ALLOWED_TARGET = r"(roadrank\.(features|networks)\.)?\w+\.\w+"


def folder() -> Path:
    """The user's plug-in folder: the working folder's, or else the project's. It need not exist."""
    named = os.environ.get("ROADRANK_PLUGINS")
    if named:
        return Path(named).expanduser().resolve()
    parent = Path() if Path("plugins").is_dir() else project_folder()
    return (parent / "plugins").resolve()


def add_to_path() -> None:
    """Makes the modules in the plug-in folder importable."""
    plugin_folder = folder()
    if not plugin_folder.is_dir():
        return
    if str(plugin_folder) not in sys.path:
        sys.path.append(str(plugin_folder))  # last, so that a plug-in never hides a library
    importlib.invalidate_caches()


def targets(settings: object) -> list[str]:
    """Every class that a config names with `_target_`, at any depth."""
    if isinstance(settings, list):
        return [target for item in settings for target in targets(item)]
    if not isinstance(settings, dict):
        return []
    nested = targets(list(settings.values()))
    if "_target_" in settings:
        return [str(settings["_target_"]), *nested]
    return nested


@cache
def package_digest() -> str:
    """A digest of roadrank's own source."""
    return _digest(sorted(PACKAGE.rglob("*.py")))


def code_digest(settings: object) -> str:
    """A digest of roadrank, the plug-ins, and the other packages that the config names."""
    files = sorted(folder().rglob("*.py"))
    packages = {target.partition(".")[0] for target in targets(settings)}
    for package in sorted(packages - _PACKAGES_NOT_SEARCHED):
        is_plugin = (folder() / f"{package}.py").exists()
        if not is_plugin:
            files += _installed_sources(package)
    return _digest(files, prefix=package_digest())


def module_file(target: str) -> Path | None:
    """The plug-in file that should hold `MODULE.CLASS`, or None for a class of ours."""
    if target.startswith("roadrank."):
        return None
    module = target.partition(".")[0]
    return folder() / f"{module}.py"


def find(target: str, base: type[T]) -> type[T]:
    """Imports the subclass of `base` that a model file names.

    A model file may come from anyone. So it can name only our own modules, and those that the user
    has put in the plug-in folder.
    """
    if not re.fullmatch(_ALLOWED_TARGET, target):
        raise UserError(f"{target!r} must be MODULE.CLASS, with MODULE.py in {folder()}")
    plugin = module_file(target)
    if plugin is not None:
        if not plugin.is_file():
            raise UserError(
                f"{target} needs the plug-in {plugin}; ROADRANK_PLUGINS names another folder"
            )
        add_to_path()
    module_name, _, class_name = target.rpartition(".")
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise UserError(f"{target} cannot be imported: {error}") from error
    candidate = getattr(module, class_name, None)
    if not (isinstance(candidate, type) and issubclass(candidate, base)):
        raise UserError(f"{target} is not a subclass of {base.__module__}.{base.__name__}")
    return candidate


def _installed_sources(name: str) -> list[Path]:
    """The files of an installed package, or the one file of a module, without importing it."""
    spec = find_spec(name) if name.isidentifier() else None
    if spec is None:
        return []
    package_folders = spec.submodule_search_locations or []
    files = sorted(file for place in package_folders for file in Path(place).rglob("*.py"))
    return files or [Path(str(spec.origin))]


def _digest(files: list[Path], prefix: str = "") -> str:
    digest = hashlib.sha256(prefix.encode())
    for file in files:
        if file.is_file():
            digest.update(hashlib.sha256(file.read_bytes()).hexdigest().encode())
    return digest.hexdigest()[:16]
