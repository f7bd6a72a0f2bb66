"""Which tests a `--where` or `data.where` keeps."""

import operator
import re
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.errors import UserError
from roadrank.text.times import moment

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "": operator.eq,
}
_DAY_S = 86400


def matching(name: str, column: Any, conditions: list[str]) -> Bools:
    """Any of the plain values, none of those after `!`, and every comparison such as `>=2027-01-31`."""
    kept, plain = np.ones(len(column), bool), []
    for condition in conditions:
        sign, value = re.findall(r"(?s)(!|[<>]=?|)(.*)", condition)[0]
        found = _found(name, column, sign.strip("!"), value)
        if sign:
            kept &= ~found if sign == "!" else found
        else:
            plain.append(found)
    return kept & np.any(plain, 0) if plain else kept


def _found(name: str, column: Any, sign: str, value: str) -> Bools:
    if column.dtype == object and sign:
        raise UserError(f"{name} is text, so it takes = or != with * and ?, and not {sign}")
    if name == "run_at" or sign:
        try:
            limit = moment(value, name) if name == "run_at" else float(value)
        except ValueError as error:
            raise UserError(str(error)) from error
        is_a_day = name == "run_at" and len(value.strip()) <= len("2027-01-31")
        numbers: Floats = np.floor(column / _DAY_S) * _DAY_S if is_a_day else column
        return _COMPARISONS[sign](numbers, limit)
    texts = column.tolist() if column.dtype == object else [f"{number:g}" for number in column]
    patterns = [value] if column.dtype == object else [value, value.removesuffix(".0")]
    wanted = {
        text for text in set(texts) if any(text == p or fnmatchcase(text, p) for p in patterns)
    }
    return np.array([text in wanted for text in texts], bool)
