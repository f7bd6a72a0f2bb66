"""The one parser of model references, and the model file that a reference stands for."""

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
from roadrank.system.places import SHIPPED_MODEL, recorded_file

if TYPE_CHECKING:
    from roadrank.registry.versions import Registry, Version

log = logging.getLogger(__name__)

SHIPPED = "shipped"
PRETRAINED = "pretrained"
FORMS = (
    "an ONNX path, shipped, a version number, an alias, models:/NAME@ALIAS or models:/NAME/VERSION"
)
_BUNDLED = {SHIPPED: SHIPPED_MODEL, PRETRAINED: SHIPPED_MODEL.with_name("pretrained.onnx")}


class UnknownName(UserError):
    """A model name under which nothing is registered or recorded."""


@dataclass(frozen=True)
class Registered:
    name: str
    which: int | str  # a version number or an alias


@dataclass(frozen=True)
class Source:
    """A model that a reference stood for at one moment. A label can come to mean another file, but a digest cannot."""

    label: str
    read: Callable[[], bytes] = field(compare=False)
    digest: str = ""  # of a registered version


def parse(ref: str | Path, model_name: str = DEFAULT_NAME) -> Path | Registered:
    if isinstance(ref, str):
        if ref in _BUNDLED:
            return _BUNDLED[ref]
        if match := re.fullmatch(r"models:/([^/@]+)(?:@([\w-]+)|/([0-9]{1,9}))", ref):
            return Registered(match[1], match[2] or int(match[3]))
        if ref.startswith("models:"):
            raise UserError(f"{ref!r} is neither models:/NAME@ALIAS nor models:/NAME/VERSION")
        if re.fullmatch(r"[0-9]{1,9}", ref):
            return Registered(model_name, int(ref))
        if re.fullmatch(r"@?[\w-]+", ref) and not Path(ref).is_file():
            return Registered(model_name, ref.removeprefix("@"))
    if not (path := Path(ref).expanduser()).is_file():
        raise UserError(f"there is no model file {ref}; give {FORMS}")
    return path


def resolve(ref: str | Path | None = None, model_name: str = DEFAULT_NAME) -> Source:
    """With no reference, the incumbent: the registry's champion, else the shipped model."""
    if ref is None:
        return _incumbent(model_name)
    if isinstance(parsed := parse(ref, model_name), Path):
        return Source(str(ref), parsed.read_bytes)
    return _source(*version_of(ref, model_name, read_only=True))


def resolve_or_start(ref: str | Path | None, model_name: str) -> Source:
    """For the commands that can be the first to use a model name."""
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
    from roadrank.registry.versions import (
        Registry,  # MLflow is slow to import, and a file does not need it
    )

    if isinstance(parsed := parse(ref, model_name), Path):
        raise UserError(f"{ref} is a file and not a registered version; see `roadrank models list`")
    registry = Registry(parsed.name, read_only=read_only)
    return registry, registry.get(parsed.which)


def _incumbent(name: str) -> Source:
    others: list[str] = []
    known = name == DEFAULT_NAME or recorded_file(name).exists()
    if location.exists():
        from roadrank.registry.versions import Registry

        registry = Registry(name, read_only=True)
        if number := registry.aliases().get(CHAMPION):
            return _source(registry, registry.get(number))
        if known or registry.has_versions():
            return resolve(SHIPPED)
        others = registry.other_names()
    if known:
        return resolve(SHIPPED)
    raise UnknownName(
        f"no model is named {name!r}" + (f"; there are {', '.join(others)}" if others else "")
    )


def _source(registry: "Registry", version: "Version") -> Source:
    return Source(version.ref, partial(registry.model_bytes, version), version.digest)
