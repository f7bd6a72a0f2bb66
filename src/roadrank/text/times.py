"""Times and durations, as users write and read them."""

import math
import re
from datetime import UTC, datetime

from roadrank.errors import UserError

_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}
# A number and its unit, such as 90s, 1.5 h, 30min, 10sec or 2hr.
_AMOUNT = r"(\d+(?:\.\d+)?) *(d|h|m|s)(?:in|ec|r)? *"


def parse_time(text: str, name: str) -> float:
    """Seconds since 1970, from an ISO 8601 time that is in UTC unless it says otherwise.

    The date may have slashes. `name` is what to call the value in an error.
    """
    with_dashes = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text.strip())
    try:
        time = datetime.fromisoformat(with_dashes)
    except ValueError:
        raise ValueError(
            f"{name} is {text!r}; write it year first, as 2027-01-31 or 2027-01-31T22:15:00Z"
        ) from None
    if time.tzinfo is None:
        time = time.replace(tzinfo=UTC)
    return round(time.timestamp(), 3)


def format_time(seconds: float, form: str = "%Y-%m-%d %H:%M") -> str:
    """Seconds since 1970 as a time in UTC. An unknown time, NaN, is empty."""
    if math.isnan(seconds):
        return ""
    return datetime.fromtimestamp(seconds, UTC).strftime(form)


def parse_duration_s(text: str, name: str) -> float:
    """The seconds in a duration such as 1h30m. `name` is what to call the value in an error."""
    duration = text.strip().lower()
    if not re.fullmatch(f"(?:{_AMOUNT})+", duration):
        raise UserError(f"{name} is a time with its unit, such as 90s, 30m or 1h30m, not {text!r}")
    amounts = re.findall(_AMOUNT, duration)
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in amounts)


def format_duration(seconds: float) -> str:
    """Such as "45 s" or "2.5 h", in the largest unit of which there are at least one and a half."""
    for unit, unit_s in (("h", 3600), ("min", 60)):
        if seconds >= 1.5 * unit_s:
            return f"{_short_number(seconds / unit_s)} {unit}"
    return f"{_short_number(seconds)} s"


def _short_number(number: float) -> str:
    return f"{number:.1f}".removesuffix(".0")
