"""Names, outcomes and numbers, in the spellings that tools and people give them."""

import re
import unicodedata
from functools import lru_cache

from roadrank.results.result import FAILED, NO_RESULT, PASSED

_BLANK_WORDS = ("", "none", "null", "nan", "na")
_TRUE_WORDS = ("true", "yes", "y", "1", "1.0")
_FALSE_WORDS = ("false", "no", "n", "0", "0.0")
_OUTCOMES = {
    **dict.fromkeys(["pass", "passed", "safe"], PASSED),
    **dict.fromkeys(["fail", "failed", "unsafe"], FAILED),
    **dict.fromkeys(["notexecuted", "notrun", "invalid", "error", *_BLANK_WORDS], NO_RESULT),
}
_DASHES_TO_HYPHENS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")


class NotTests(ValueError):
    """The file is sound but holds no tests, like the statistics that a generator writes."""


@lru_cache(maxsize=1024)  # a file repeats the same few dozen names for every test
def plain(name: str) -> str:
    """`roadPoints`, `Road Points` and `road_points` are all `roadpoints`; `x (m)` is `x`."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", unicodedata.normalize("NFKC", name).lower())


def is_blank(value: object) -> bool:
    return str(value).strip().lower() in (*_BLANK_WORDS, "n/a", "#n/a", "-")


def text(value: object) -> str:
    """The value without the spaces around it, or "" for a blank."""
    return "" if is_blank(value) else str(value).strip()


def outcome(value: object) -> int:
    word = plain(str(value))
    if word not in _OUTCOMES:
        raise ValueError(
            f"the outcome is {value!r}; it must be PASS, FAIL, NOT_EXECUTED, INVALID or ERROR"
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


def is_flag(value: object) -> bool:
    return str(value).strip().lower() in (*_TRUE_WORDS, *_FALSE_WORDS)


def number(text: str, name: str) -> float:
    try:
        return float(with_plain_sign(text))
    except ValueError:
        raise ValueError(f"{name} is {text!r}; it must be a number, such as 61.5") from None


def with_plain_sign(text: str) -> str:
    """-0.8 for a negative number as a spreadsheet may write it, such as (0.8) or 0.8-."""
    digits = unicodedata.normalize("NFKC", text).strip().translate(_DASHES_TO_HYPHENS)
    if digits.startswith("(") and digits.endswith(")"):
        return f"-{digits[1:-1].strip()}"
    if digits.endswith("-"):
        return f"-{digits[:-1].strip()}"
    return digits


def is_valid(is_valid_flag: object, outcome_word: object) -> bool:
    """A test is valid unless its flag or its outcome says otherwise."""
    if flag(is_valid_flag, "is_valid") is False:
        return False
    return plain(str(outcome_word)) != "invalid"
