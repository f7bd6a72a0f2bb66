"""Reading and writing overrides in Hydra's grammar."""

import itertools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, Override, RangeSweep
from hydra.errors import HydraException

from roadrank.errors import UserError, require


def parse(override: str) -> Override:
    """A path is taken as it is typed, where Hydra's grammar would refuse or change it."""
    key, equals, value = override.partition("=")
    if equals and key.lstrip("+") in ("data.path", "init"):
        if Path(value).exists() or not re.match(r"null$|['\"\[]|.*(\$\{|,)", value):
            override = f"{key}={literal(value)}"
        elif not re.search(r"['\"]|\$\{|^null$", value):  # a list, or values for --multirun
            listed = value[0] + value[-1] == "[]"
            paths = literal(
                [path.strip() for path in (value[1:-1] if listed else value).split(",")]
            )
            override = f"{key}={paths if listed else paths[1:-1]}"
    elif key.lstrip("+").startswith("data.where.") and value.startswith(("!", "<", ">")):
        override = f"{key}={literal(value)}"
    try:
        return OverridesParser.create().parse_overrides([override])[0]
    except HydraException as error:
        cause = " ".join(str(error).split("See https")[0].split())
        raise UserError(f"overrides are KEY=VALUE, unlike {override!r}: {cause}") from error


def multirun(overrides: Sequence[str]) -> list[list[str]]:
    """The overrides of each job: every combination of the values given as `a,b`, `choice` or `range`."""
    choices = []
    for override in map(parse, overrides):
        require(
            not override.is_interval_sweep(),
            f"{override.input_line} is for `sweep`; --multirun takes a,b or range",
        )
        values = override.sweep_string_iterator() if override.is_sweep_override() else None
        choices.append(
            [f"{override.get_key_element()}={v}" for v in values]
            if values
            else [str(override.input_line)]
        )
    return [list(job) for job in itertools.product(*choices)]


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def literal(value: Any) -> str:
    """A value as an override writes it, whatever it holds."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{literal(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    return (
        "'"
        + re.sub(r"(\\*)('|\$\{|\Z)", lambda m: m[1] * 2 + ("\\" if m[2] else "") + m[2], value)
        + "'"
    )


def with_ranges_as_space(overrides: Sequence[str]) -> list[str]:
    """`KEY=a,b`, `choice`, `range` and `interval` are searched, as under Hydra's Optuna sweeper."""
    rewritten = []
    for override in map(parse, overrides):
        entry: dict[str, Any]
        if not override.is_sweep_override():
            rewritten.append(str(override.input_line))
            continue
        if isinstance(sweep := override.value(), IntervalSweep):
            entry = {"low": sweep.start, "high": sweep.end, "log": "log" in sweep.tags}
        else:
            require(
                isinstance(sweep, ChoiceSweep | RangeSweep),
                f"{override.input_line}: list the values as a,b",
            )
            entry = {
                "choices": [getattr(value, "text", value) for value in override.sweep_iterator()]
            }
        rewritten.append(f"sweep.space.{override.key_or_group}={literal(entry)}")
    return rewritten
