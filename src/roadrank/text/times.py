"""Times and durations, as users write and read them."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from roadrank.errors import UserError

_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"\d+(?:\.\d+)?"
# A number and its unit, such as 90s, 1.5 h, 30min, 10sec or 2hr.
_AMOUNT = rf"({_NUMBER}) *(d|h|m|s)(?:(?<=m)in|(?<=s)ec|(?<=h)r)? *"

# From 2001 to 2286, Unix time has ten digits in seconds, and three more in milliseconds.
_UNIX_TIME = re.compile(r"(?P<seconds>\d{10})(?P<fraction>\d{3}|\.\d+|)")
# The day and the month, in either order, before the year.
_DAY_AND_MONTH = re.compile(r"(?<![\d.:/-])(\d\d?)([./-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")
_MONTHS = 12
_ISO_ADVICE = "write it as 2027-01-31 or 2027-01-31T22:15:00Z"

# Runs that are further apart belong to two nights. By judgement: it is longer than any one run, and
# shorter than a working day.
PAUSE_BETWEEN_NIGHTS_S = 4 * 3600


def parse_time(text: str, name: str, day_first: bool | None = None) -> float:
    """Seconds since 1970, from a date or time that is in UTC unless it says otherwise.

    `name` is what to call the value in an error. 03.04.2027 is refused unless `day_first` is known.
    """
    text = text.strip()
    unix_time = _UNIX_TIME.fullmatch(text)
    if unix_time:
        fraction = unix_time["fraction"].removeprefix(".")
        return round(float(f"{unix_time['seconds']}.{fraction}"), 3)
    try:
        time = _parse_datetime(text, day_first)
    except ValueError as error:
        raise ValueError(f"{name} is {text!r}, {error}; {_ISO_ADVICE}") from None
    if time.tzinfo is None:
        time = time.replace(tzinfo=UTC)
    return round(time.timestamp(), 3)


def is_whole_day(text: str) -> bool:
    """Whether a date has no time of day."""
    return not re.search(r":|\dT\d|\d{10}|\d *[ap]m", text, re.IGNORECASE)


def day_comes_first(dates: Iterable[str]) -> bool | None:
    """Whether these dates put the day before the month, judged by numbers too large for a month.

    None if no date has such a number, or if they disagree.
    """
    orders = set()
    for day_and_month in filter(None, map(_DAY_AND_MONTH.search, dates)):
        first, _, second = day_and_month.groups()
        if max(int(first), int(second)) > _MONTHS:
            orders.add(int(first) > _MONTHS)
    return orders.pop() if len(orders) == 1 else None


def _parse_datetime(text: str, day_first: bool | None) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if re.fullmatch(_NUMBER, text):
        raise ValueError("which is a number, such as a spreadsheet's cell not formatted as a date")
    if re.match(r"\d\d-\d\d-\d\d(?!\d)", text):
        raise ValueError("whose year could come first or last")
    if re.match(r"\d{4}", text):  # the month always follows a leading year
        return _parse_with_dateutil(text, day_first=False)
    orders = (True, False) if day_first is None else (day_first,)
    readings = {_parse_with_dateutil(text, order) for order in orders}
    if len(readings) > 1:
        raise ValueError("whose day and month could be either way round")
    return readings.pop()


def _parse_with_dateutil(text: str, day_first: bool) -> datetime:
    from dateutil import parser  # slow to import, and an ISO date does not need it

    # dateutil reads GMT+2 as POSIX does, as two hours behind, where people mean two hours ahead.
    text = re.sub(r"(GMT|UTC)(?=[+-]\d)", "", text)
    # It takes what a date lacks from the default, so a whole date is the same with any default.
    try:
        time, with_other_default = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_offset_s)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except (parser.ParserError, OverflowError):
        raise ValueError("which is not a date") from None
    if time != with_other_default:
        raise ValueError("which lacks a day, a month or a year")
    return time


def _offset_s(zone_name: str | None, offset_s: int | None) -> int | None:
    """A name such as CST or IST stands for several time zones, so only an offset will do."""
    if zone_name and offset_s is None:
        raise ValueError(f"whose time zone {zone_name} must be an offset such as +02:00")
    return offset_s


def format_time(seconds: float, form: str = "%Y-%m-%d %H:%M") -> str:
    """Seconds since 1970 as a time in UTC. An unknown time, NaN, is empty."""
    if math.isnan(seconds):
        return ""
    return datetime.fromtimestamp(seconds, UTC).strftime(form)


def parse_duration_s(text: str, name: str) -> float:
    """The seconds in a duration such as 1h30m. `name` is what to call the value in an error."""
    duration = text.strip().lower()
    if re.fullmatch(f"(?:{_AMOUNT})+{_NUMBER}", duration):
        raise UserError(f"{name} is {text!r}, whose last number needs a unit too, as in 1h30m")
    if not re.fullmatch(f"(?:{_AMOUNT})+", duration):
        raise UserError(f"{name} takes a time with its unit, as 90s, 30m or 1h30m, not {text!r}")
    amounts = re.findall(_AMOUNT, duration)
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in amounts)


def parse_seconds_or_duration_s(text: str, name: str) -> float:
    """As `parse_duration_s`, but a number alone is that many seconds."""
    if re.fullmatch(_NUMBER, text.strip()):
        return float(text)
    return parse_duration_s(text, name)


def format_duration(seconds: float) -> str:
    """Such as "45 s" or "2.5 h", in the largest unit of which there are at least one and a half."""
    for unit, unit_s in (("h", 3600), ("min", 60)):
        if seconds >= 1.5 * unit_s:
            return f"{_short_number(seconds / unit_s)} {unit}"
    return f"{_short_number(seconds)} s"


def _short_number(number: float) -> str:
    return f"{number:.1f}".removesuffix(".0")
