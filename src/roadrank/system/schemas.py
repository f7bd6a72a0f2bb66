"""Checking settings against a dataclass with pydantic, and reporting a mistake in one line."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from roadrank.errors import UserError

T = TypeVar("T")

# For a dataclass that refuses unknown keys.
STRICT = ConfigDict(extra="forbid")


def validated(schema: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """An instance of `schema`. In a message, `prefix` goes before the name of the setting."""
    try:
        return TypeAdapter(schema).validate_python(values)
    except ValidationError as error:
        raise UserError(_first_mistake(error, prefix)) from error


def _first_mistake(error: ValidationError, prefix: str) -> str:
    mistake = error.errors()[0]
    key = prefix + ".".join(str(part) for part in mistake["loc"])
    if mistake["type"] == "unexpected_keyword_argument":
        return f"there is no setting {key!r}"
    if mistake["type"] == "value_error":  # one of our validators raised it, with its own message
        return str(mistake["ctx"]["error"])
    requirement = mistake["msg"].replace("Input", "it")  # "it should be greater than 0"
    return f"{key} is {mistake['input']!r}: {requirement}"
