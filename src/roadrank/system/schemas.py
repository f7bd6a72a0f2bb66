"""Settings checked against a dataclass, with a mistake as one line."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from roadrank.errors import UserError

T = TypeVar("T")

STRICT = ConfigDict(extra="forbid")


def validated(schema: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    try:
        return TypeAdapter(schema).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = prefix + ".".join(map(str, first["loc"]))
        if first["type"] == "unexpected_keyword_argument":
            raise UserError(f"there is no setting {key!r}") from error
        if first["type"] == "value_error":
            raise UserError(str(first["ctx"]["error"])) from error
        raise UserError(
            f"{key} is {first['input']!r}: {first['msg'].replace('Input', 'it')}"
        ) from error
