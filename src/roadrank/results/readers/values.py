"""Names, outcomes and numbers, in the spellings that tools and people give them."""

import math
import re
import unicodedata
from functools import lru_cache

from roadrank.results.testset import FAILED, NO_RESULT, PASSED

_BLANK = ("", "none", "null", "nan", "na")
_OUTCOMES = {
    "pass": PASSED,
    "passed": PASSED,
    "fail": FAILED,
    "failed": FAILED,
    "safe": PASSED,
    "unsafe": FAILED,
}
_OUTCOMES |= dict.fromkeys([*_BLANK, "notexecuted", "notrun", "invalid", "error"], NO_RESULT)


class NotTests(ValueError):
    """The file is sound, but of something else, such as the statistics that generators write beside their tests."""


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """`roadPoints`, `Road Points` and `road_points` are all `roadpoints`; `x (m)` is `x`."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", name.lower())


def is_blank(value: object) -> bool:
    return str(value).strip().lower() in (*_BLANK, "n/a", "-")


def outcome(value: object) -> int:
    if (word := plain(str(value))) not in _OUTCOMES:
        raise ValueError(
            f"the outcome is {value!r}; it must be PASS, FAIL, or NOT_EXECUTED, INVALID or ERROR"
        )
    return _OUTCOMES[word]


def flag(value: object, name: str) -> bool | None:
    word = str(value).strip().lower()
    if word in ("true", "yes", "y", "1", "1.0", "false", "no", "n", "0", "0.0"):
        return word[0] in "ty1"
    if plain(word) in _BLANK:
        return None
    raise ValueError(f"{name} is {value!r}; it must be true or false")


def outcome_of_flag(has_failed: object) -> int:
    return {True: FAILED, False: PASSED, None: NO_RESULT}[flag(has_failed, "has_failed")]


def amount(value: object, name: str) -> float:
    """A number from 0, or NaN where none is given."""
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
    """NaN for what is no finite number. A margin only adds to a result, so it never makes a file unreadable."""
    try:
        number = float(
            unicodedata.normalize("NFKC", str(value))
            .replace(",", ".")
            .replace("\N{MINUS SIGN}", "-")
        )
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def is_valid(is_valid_flag: object, outcome_word: object) -> bool:
    return flag(is_valid_flag, "is_valid") is not False and plain(str(outcome_word)) != "invalid"
