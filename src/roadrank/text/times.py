"""Times and spans of time, as users write and read them."""

import re
from datetime import UTC, datetime

from roadrank.errors import UserError

_UNIT_S = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d+(?:\.\d+)?) *(d|h|m|s)(?:in|ec|r)? *"


def moment(text: str, name: str) -> float:
    """Seconds since 1970 from an ISO 8601 time, which is UTC unless it says otherwise."""
    try:
        time = datetime.fromisoformat(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text.strip()))
    except ValueError:
        raise ValueError(
            f"{name} is {text!r}; write it year first, as 2027-01-31 or 2027-01-31T22:15:00Z"
        ) from None
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp(), 3)


def moment_text(seconds: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return "" if seconds != seconds else datetime.fromtimestamp(seconds, UTC).strftime(form)


def span_s(text: str, name: str) -> float:
    if not re.fullmatch(f"(?:{_AMOUNT})+", text.strip().lower()):
        raise UserError(f"{name} is a time with its unit, such as 90s, 30m or 1h30m, not {text!r}")
    return sum(float(amount) * _UNIT_S[unit] for amount, unit in re.findall(_AMOUNT, text.lower()))


def span_text(seconds: float) -> str:
    unit = "h" if seconds >= 5400 else "m" if seconds >= 90 else "s"
    return f"{seconds / _UNIT_S[unit]:.1f}".removesuffix(".0") + {"m": " min"}.get(unit, f" {unit}")
