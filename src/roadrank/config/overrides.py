"""Reading and writing overrides in Hydra's grammar."""

import itertools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import (
    ChoiceSweep,
    IntervalSweep,
    Override,
    QuotedString,
    RangeSweep,
)
from hydra.errors import HydraException

from roadrank.errors import UserError
from roadrank.text.escaping import one_line

# The settings whose values are paths.
PATH_KEYS = ("data.path", "init")


def parse(override: str) -> Override:
    """Parses with Hydra, but takes paths and filters as typed, where Hydra would need quotes."""
    quoted = _with_quotes(override)
    try:
        return OverridesParser.create().parse_overrides([quoted])[0]
    except HydraException as error:
        cause = one_line(str(error).partition("See https")[0])
        raise UserError(f"overrides are KEY=VALUE, unlike {quoted!r}: {cause}") from error


def key_of(override: str) -> str:
    """The setting or group that an override names, without its prefix of + or ~."""
    return override.partition("=")[0].lstrip("+~")


def unquoted(value: Any) -> Any:
    """A parsed value, with a plain string in place of Hydra's QuotedString."""
    return value.text if isinstance(value, QuotedString) else value


def literal(value: Any) -> str:
    """The text that Hydra reads as exactly this value, whatever characters it holds."""
    if isinstance(value, dict):
        entries = [f"{key}:{literal(item)}" for key, item in value.items()]
        return "{" + ",".join(entries) + "}"
    if isinstance(value, list):
        return "[" + ",".join(literal(item) for item in value) + "]"
    if isinstance(value, str):
        return _quote(value)
    return json.dumps(value)


def multirun(overrides: Sequence[str]) -> list[list[str]]:
    """The overrides of each job: every combination of values given as a,b, `choice` or `range`."""
    alternatives = [_alternatives(parse(override)) for override in overrides]
    return [list(job) for job in itertools.product(*alternatives)]


def with_ranges_as_space(overrides: Sequence[str]) -> list[str]:
    """Turns each KEY=a,b, `choice`, `range` or `interval` into an entry of the search space.

    Hydra's own Optuna sweeper reads them in the same way.
    """
    rewritten = []
    for override in map(parse, overrides):
        if override.is_sweep_override():
            entry = literal(_space_entry(override))
            rewritten.append(f"sweep.space.{override.key_or_group}={entry}")
        else:
            rewritten.append(str(override.input_line))
    return rewritten


def _with_quotes(override: str) -> str:
    key, equals, value = override.partition("=")
    setting = key.lstrip("+")
    if equals and setting in PATH_KEYS:
        return f"{key}={_quote_as_typed(value)}"
    if equals and setting.startswith("data.where."):  # or else the version 2.10 would be 2.1
        is_condition = value.startswith(("!", "<", ">"))
        return f"{key}={literal(value) if is_condition else _quote_as_typed(value)}"
    return override


def _quote_as_typed(value: str) -> str:
    """Quotes a value, or each one of [a,b] or a,b, unless the user has written Hydra's syntax."""
    if Path(value).exists():
        return literal(value)
    if value == "null" or value.startswith(("'", '"')) or "${" in value:
        return value
    if not value.startswith("[") and "," not in value:
        return literal(value)  # a glob, a model reference, or a path that will not be found
    if "'" in value or '"' in value:
        return value
    is_list = value.startswith("[") and value.endswith("]")
    items = value[1:-1] if is_list else value
    quoted = ",".join(literal(item.strip()) for item in items.split(","))
    return f"[{quoted}]" if is_list else quoted


def _quote(text: str) -> str:
    """In Hydra's quoted strings, a backslash is special only before ', ${ or the closing quote."""

    def escape(match: re.Match[str]) -> str:
        backslashes, special = match.groups()
        doubled = 2 * backslashes
        return f"{doubled}\\{special}" if special else doubled

    return "'" + re.sub(r"(\\*)('|\$\{|\Z)", escape, text) + "'"


def _alternatives(override: Override) -> list[str]:
    """One override for each of its values."""
    if override.is_interval_sweep():
        raise UserError(f"{override.input_line} is for `sweep`; --multirun takes a,b or range")
    if not override.is_sweep_override():
        return [str(override.input_line)]
    key = override.get_key_element()
    return [f"{key}={value}" for value in override.sweep_string_iterator()]


def _space_entry(override: Override) -> dict[str, Any]:
    values = override.value()
    if isinstance(values, IntervalSweep):
        return {"low": values.start, "high": values.end, "log": "log" in values.tags}
    if isinstance(values, ChoiceSweep | RangeSweep):
        return {"choices": [unquoted(value) for value in override.sweep_iterator()]}
    raise UserError(f"{override.input_line}: list the values as a,b")
