"""Which tests a `--where` or `data.where` keeps."""

import operator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadrank.arrays import Bools
from roadrank.errors import UserError
from roadrank.results.conditions import DEFAULT_BRANCHES
from roadrank.text.times import is_whole_day, parse_time

_NOT = "!"
# A longer sign comes before its prefix, since a filter has the first sign that it starts with.
_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_DAY_S = 24 * 60 * 60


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
        return parse_time(value, name) if name == "run_at" else float(value)
    except ValueError as error:
        raise UserError(str(error)) from error


def _at_precision_of(time: str, run_at: NDArray[Any]) -> NDArray[Any]:
    """A date without a time of day stands for the whole day, so runs are compared by their day."""
    return np.floor(run_at / _DAY_S) * _DAY_S if is_whole_day(time) else run_at
