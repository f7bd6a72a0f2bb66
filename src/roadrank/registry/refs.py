"""The one parser of model references, and the model file that a reference stands for.

MLflow is slow to import and a file does not need it, so `Registry` is imported where it is used.
"""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from roadrank.errors import UserError
from roadrank.registry import location
from roadrank.registry.location import CHAMPION, DEFAULT_NAME
from roadrank.results.location import has_record
from roadrank.system.places import SHIPPED_MODEL

if TYPE_CHECKING:
    from roadrank.registry.versions import Registry, Version

log = logging.getLogger(__name__)

SHIPPED = "shipped"
PRETRAINED = "pretrained"
FORMS = (
    "an ONNX path, shipped, a version number, an alias, models:/NAME@ALIAS or models:/NAME/VERSION"
)
_BUNDLED = {SHIPPED: SHIPPED_MODEL, PRETRAINED: SHIPPED_MODEL.with_name("pretrained.onnx")}

_NUMBER = r"[0-9]{1,9}"  # any nine digits fit the 32-bit column of MLflow's database
_ALIAS = r"[\w-]+"
_MODELS_URI = rf"models:/(?P<name>[^/@]+)(?:@(?P<alias>{_ALIAS})|/(?P<number>{_NUMBER}))"


class UnknownName(UserError):
    """A model name under which nothing is registered or recorded."""


@dataclass(frozen=True)
class Registered:
    """A reference to a version in the registry."""

    name: str
    number_or_alias: int | str


@dataclass(frozen=True)
class ResolvedModel:
    """The model file that a reference stood for at one moment."""

    label: str
    read: Callable[[], bytes] = field(compare=False)
    digest: str = ""  # of a registered version, whose label can come to mean another file


def parse(ref: str | Path, model_name: str = DEFAULT_NAME) -> Path | Registered:
    """A bare number or alias is taken to be of `model_name`."""
    if isinstance(ref, Path):
        return _existing_file(ref)
    if ref in _BUNDLED:
        return _BUNDLED[ref]
    if ref.startswith("models:"):
        return _parse_models_uri(ref)
    if re.fullmatch(_NUMBER, ref):
        return Registered(model_name, int(ref))
    if re.fullmatch(f"@?{_ALIAS}", ref) and not Path(ref).is_file():
        return Registered(model_name, ref.removeprefix("@"))
    return _existing_file(ref)


def resolve(ref: str | Path | None = None, model_name: str = DEFAULT_NAME) -> ResolvedModel:
    """With no reference, the incumbent: the registry's champion, or else the shipped model."""
    if ref is None:
        return _incumbent(model_name)
    parsed = parse(ref, model_name)
    if isinstance(parsed, Path):
        return ResolvedModel(str(ref), parsed.read_bytes)
    registry, version = version_of(ref, model_name, read_only=True)
    return _registered_source(registry, version)


def resolve_or_start(ref: str | Path | None, model_name: str) -> ResolvedModel:
    """Like `resolve`, for the commands that can be the first to use a model name."""
    try:
        return resolve(ref, model_name)
    except UnknownName as error:
        log.warning(
            "Starting a new model name, as %s. The shipped model stands in until it has a champion",
            error,
        )
        return resolve(SHIPPED)


def version_of(
    ref: str | Path, model_name: str = DEFAULT_NAME, read_only: bool = False
) -> "tuple[Registry, Version]":
    """The registered version that a reference stands for, with its registry."""
    from roadrank.registry.versions import Registry

    parsed = parse(ref, model_name)
    if isinstance(parsed, Path):
        raise UserError(
            f"{ref} is a file and not a registered version; "
            f"`roadrank models register {ref}` makes it one"
        )
    registry = Registry(parsed.name, read_only=read_only)
    return registry, registry.get(parsed.number_or_alias)


def version_label(model_name: str, number: int | None) -> str:
    """The reference to a version, where None stands for the shipped model."""
    return SHIPPED if number is None else location.version_uri(model_name, number)


def _parse_models_uri(ref: str) -> Registered:
    match = re.fullmatch(_MODELS_URI, ref)
    if match is None:
        raise UserError(f"{ref!r} is neither models:/NAME@ALIAS nor models:/NAME/VERSION")
    return Registered(match["name"], match["alias"] or int(match["number"]))


def _existing_file(ref: str | Path) -> Path:
    path = Path(ref).expanduser()
    if not path.is_file():
        raise UserError(f"there is no model file {ref}; give {FORMS}")
    return path


def _incumbent(name: str) -> ResolvedModel:
    """A name that nothing uses is an error, so that a typo does not serve the shipped model."""
    name_is_used = name == DEFAULT_NAME
    message = f"no model is named {name!r}"
    if location.exists():
        from roadrank.registry.versions import Registry

        registry = Registry(name, read_only=True)
        champion = registry.aliases().get(CHAMPION)
        if champion is not None:
            return _registered_source(registry, registry.get(champion))
        name_is_used = name_is_used or registry.has_versions()
        other_names = [] if name_is_used else registry.other_names()
        if other_names:
            message += f"; there are {', '.join(other_names)}"
    if not (name_is_used or has_record(name)):
        raise UnknownName(message)
    return resolve(SHIPPED)


def _registered_source(registry: "Registry", version: "Version") -> ResolvedModel:
    return ResolvedModel(version.ref, partial(registry.model_bytes, version), version.digest)
