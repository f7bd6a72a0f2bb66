"""Names, outcomes and numbers, in the spellings that tools and people give them."""

import math
import re
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import lru_cache

from roadrank.roads.testset import FAILED, NO_RESULT, PASSED
from roadrank.times import moment

TIMES = ("runat", "executedat", "timestamp", "date")
VERSIONS = ("software", "softwareversion", "version")

_BLANK = ("", "none", "null", "nan", "na")
_OUTCOMES = {"pass": PASSED, "passed": PASSED, "fail": FAILED, "failed": FAILED}
_OUTCOMES |= dict.fromkeys([*_BLANK, "notexecuted", "notrun", "invalid", "error"], NO_RESULT)


class NotTests(ValueError):
    """The file is sound, but of something else, such as the statistics that generators write beside their tests."""


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """`roadPoints`, `Road Points` and `road_points` are all `roadpoints`; `x (m)` is `x`."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", name.lower())


def outcome(value: object) -> int:
    if (word := plain(str(value))) not in _OUTCOMES:
        raise ValueError(f"the outcome is {value!r}; it must be PASS, FAIL, or NOT_EXECUTED, INVALID or ERROR")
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
    if str(value).strip().lower() in (*_BLANK, "n/a", "-"):
        return math.nan
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} is {value!r}; it must be a plain number from 0, such as 61.5")
    return number


def is_valid(is_valid_flag: object, outcome_word: object) -> bool:
    return flag(is_valid_flag, "is_valid") is not False and plain(str(outcome_word)) != "invalid"


def time_and_version(facts: Mapping[str, object]) -> tuple[float, str]:
    """From fields by their plain names. Those of a loose name may be about something else, so are never an error."""
    given = {
        name: facts[name]
        for name in (*TIMES, *VERSIONS)
        if str(facts.get(name)).strip().lower() not in (*_BLANK, "n/a", "-")
    }
    run_at = math.nan
    if name := next((name for name in TIMES if name in given), None):
        with suppress(ValueError) if name in ("timestamp", "date") else nullcontext():
            run_at = moment(str(given[name]), "the time of the run")
    return run_at, next((str(given[name]).strip() for name in VERSIONS if name in given), "")
