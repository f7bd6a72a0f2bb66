"""Names, outcomes and numbers, in the spellings that tools and people give them."""

import math
import re
import unicodedata
from functools import lru_cache

from roadrank.results.testset import FAILED, NO_RESULT, PASSED

_BLANK_WORDS = ("", "none", "null", "nan", "na")
_TRUE_WORDS = ("true", "yes", "y", "1", "1.0")
_FALSE_WORDS = ("false", "no", "n", "0", "0.0")
_OUTCOMES = {
    **dict.fromkeys(["pass", "passed", "safe"], PASSED),
    **dict.fromkeys(["fail", "failed", "unsafe"], FAILED),
    **dict.fromkeys(["notexecuted", "notrun", "invalid", "error", *_BLANK_WORDS], NO_RESULT),
}


class NotTests(ValueError):
    """The file is sound but holds no tests, like the statistics that a generator writes."""


@lru_cache(maxsize=1024)  # a file repeats the same few dozen names for every test
def plain(name: str) -> str:
    """`roadPoints`, `Road Points` and `road_points` are all `roadpoints`; `x (m)` is `x`."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", name.lower())


def is_blank(value: object) -> bool:
    return str(value).strip().lower() in (*_BLANK_WORDS, "n/a", "-")


def text(value: object) -> str:
    """The value without the spaces around it, or "" for a blank."""
    return "" if is_blank(value) else str(value).strip()


def outcome(value: object) -> int:
    word = plain(str(value))
    if word not in _OUTCOMES:
        raise ValueError(
            f"the outcome is {value!r}; it must be PASS, FAIL, or NOT_EXECUTED, INVALID or ERROR"
        )
    return _OUTCOMES[word]


def flag(value: object, name: str) -> bool | None:
    """True or false, or None for a blank."""
    word = str(value).strip().lower()
    if word in _TRUE_WORDS:
        return True
    if word in _FALSE_WORDS:
        return False
    if plain(word) in _BLANK_WORDS:
        return None
    raise ValueError(f"{name} is {value!r}; it must be true or false")


def outcome_of_flag(has_failed: object) -> int:
    failed = flag(has_failed, "has_failed")
    if failed is None:
        return NO_RESULT
    return FAILED if failed else PASSED


def amount(value: object, name: str) -> float:
    """A finite number that is not negative, or NaN for a blank."""
    if is_blank(value):
        return math.nan
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} is {value!r}; it must be a plain number from 0, such as 61.5")
    return number


def margin(value: object) -> float:
    """A finite number, or else NaN. A margin is optional, so a bad one never fails a file."""
    digits = unicodedata.normalize("NFKC", str(value))
    digits = digits.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    try:
        number = float(digits)
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def is_valid(is_valid_flag: object, outcome_word: object) -> bool:
    """A test is valid unless its flag or its outcome says otherwise."""
    if flag(is_valid_flag, "is_valid") is False:
        return False
    return plain(str(outcome_word)) != "invalid"
