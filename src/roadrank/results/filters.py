"""Which tests a `--where` or `data.where` keeps."""

import operator
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from roadrank.arrays import Bools
from roadrank.errors import UserError
from roadrank.results.conditions import DEFAULT_BRANCHES, SET_UP_NUMBERS
from roadrank.results.readers.values import number
from roadrank.text.times import format_time, is_whole_day, parse_time

if TYPE_CHECKING:
    from roadrank.results.testset import TestSet

GROUPINGS = ("campaign", "software", "branch", *SET_UP_NUMBERS)  # columns to filter and split by

_ALIASES = {"version": "software", "time": "run_at"}
_VALUES_IN_A_MESSAGE = 20
_NOT = "!"
# A longer sign comes before its prefix, since a filter has the first sign that it starts with.
_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_DAY_S = 24 * 60 * 60


def matching_rows(tests: "TestSet", wanted: Mapping[str, Any]) -> Bools:
    """`wanted` has a filter, or a list of them, for each column. Keeping no test is an error."""
    kept = np.ones(len(tests), bool)
    for key, choices in wanted.items():
        name = _ALIASES.get(key, key)
        column = _column(tests, name)
        filters = [str(one) for one in (choices if isinstance(choices, list) else [choices])]
        kept &= matching(name, column, filters)
        if len(tests) and not kept.any():
            raise UserError(
                f"no test is left with {name} {', '.join(filters)}; "
                f"the values of {name} are: {_describe_values(name, column)}"
            )
    return kept


def _column(tests: "TestSet", name: str) -> Any:
    """A column, or the values of one of the user's own params."""
    if name in (*GROUPINGS, "run_at"):
        return getattr(tests, name)
    values = [dict(set_up.params).get(name) for set_up in tests.set_ups]
    if all(value is None for value in values):
        raise UserError(
            f"tests can be filtered by {', '.join(GROUPINGS)}, run_at "
            f"and the keys of --param, not by {name!r}"
        )
    return np.array([value or "" for value in values], object)[tests.set_up_index]


def _describe_values(name: str, column: Any) -> str:
    values = set(column.tolist())
    if name == "run_at":
        values = {format_time(value, "%Y-%m-%d") for value in values}
    elif name in SET_UP_NUMBERS:
        values = {f"{value:g}" for value in values}
    return ", ".join(sorted(values - {""})[:_VALUES_IN_A_MESSAGE]) or "none"


def matching(name: str, column: NDArray[Any], filters: list[str]) -> Bools:
    """The rows of a column that pass these filters.

    A row must equal one of the plain values, if there are any, equal none of the values that
    follow a `!`, and meet every comparison, such as `>=2027-01-31`.
    """
    kept = np.ones(len(column), bool)
    alternatives = []
    for text in filters:
        sign = next((sign for sign in (_NOT, *_COMPARISONS) if text.startswith(sign)), "")
        value = text.removeprefix(sign)
        if sign == _NOT:
            kept &= ~_equal(name, column, value)
        elif sign:
            kept &= _compared(name, column, sign, value)
        else:
            alternatives.append(_equal(name, column, value))
    if alternatives:
        kept &= np.any(alternatives, axis=0)
    return kept


def _equal(name: str, column: NDArray[Any], value: str) -> Bools:
    """The value may be a pattern with * and ?, except for a time."""
    if name == "run_at":
        return _at_precision_of(value, column) == _parse(name, value)
    if name == "branch" and value in DEFAULT_BRANCHES:
        return np.isin(column, DEFAULT_BRANCHES)
    pattern = value
    if column.dtype == object:
        texts = column.tolist()
    else:
        texts = [f"{number:g}" for number in column]
        with suppress(ValueError):  # it has a * or a ?
            pattern = f"{float(value):g}"  # so that 0.50 is 0.5
    matches = {text for text in set(texts) if text == pattern or fnmatchcase(text, pattern)}
    return np.array([text in matches for text in texts], bool)


def _compared(name: str, column: NDArray[Any], sign: str, value: str) -> Bools:
    if column.dtype == object:
        raise UserError(f"{name} is text, so it takes = or != with * and ?, and not {sign}")
    if name == "run_at":
        column = _at_precision_of(value, column)
    return _COMPARISONS[sign](column, _parse(name, value))


def _parse(name: str, value: str) -> float:
    try:
        return parse_time(value, name) if name == "run_at" else number(value, name)
    except ValueError as error:
        raise UserError(str(error)) from error


def _at_precision_of(time: str, run_at: NDArray[Any]) -> NDArray[Any]:
    """A date without a time of day stands for the whole day, so runs are compared by their day."""
    return np.floor(run_at / _DAY_S) * _DAY_S if is_whole_day(time) else run_at
