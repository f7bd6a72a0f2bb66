"""From a model reference to a model file: a path, `shipped`, `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from roadrank.errors import UserError
from roadrank.places import SHIPPED_MODEL
from roadrank.registry import location
from roadrank.registry.location import CHAMPION, DEFAULT_NAME

SHIPPED = "shipped"
PRETRAINED = "pretrained"
_BUNDLED = {SHIPPED: SHIPPED_MODEL, PRETRAINED: SHIPPED_MODEL.with_name("pretrained.onnx")}


@dataclass(frozen=True)
class Source:
    """A model that a reference stood for at one moment. Its label is a reference that always means this model."""

    label: str
    read: Callable[[], bytes] = field(compare=False)


def resolve(ref: str | Path | None = None, model_name: str = DEFAULT_NAME) -> Source:
    """With no reference, the incumbent: the registry's champion, else the shipped model."""
    if ref is None:
        if not location.exists():
            return resolve(SHIPPED)
        return _registered(model_name, CHAMPION, or_shipped=True)
    if isinstance(ref, str) and ref.startswith("models:"):
        if not (match := re.fullmatch(r"models:/([^/@]+)(?:@([\w-]+)|/([0-9]+))", ref)):
            raise UserError(f"{ref!r} is neither models:/NAME@ALIAS nor models:/NAME/VERSION")
        return _registered(match[1], match[2] or match[3])
    path = _BUNDLED.get(ref, Path(ref).expanduser()) if isinstance(ref, str) else ref
    if not path.is_file():
        raise UserError(f"no model file {ref}; give an ONNX path, shipped, models:/NAME@ALIAS or models:/NAME/VERSION")
    return Source(str(ref), path.read_bytes)


def can_move(ref: str | None) -> bool:
    """Whether the reference may come to stand for another model."""
    return ref is None or (ref.startswith("models:/") and "@" in ref)


def _registered(name: str, which: str, or_shipped: bool = False) -> Source:
    from roadrank.registry.versions import Registry

    registry = Registry(name)
    number = registry.aliases().get(which) if or_shipped else None
    if or_shipped and number is None:
        return resolve(SHIPPED)
    version = registry.get(number or which)
    return Source(version.ref, partial(registry.model_bytes, version))
