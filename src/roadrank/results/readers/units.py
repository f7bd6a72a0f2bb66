"""The units in which files give measurements, and their conversion to ours."""

import re
from collections.abc import Callable

from roadrank.results.readers import values

# Each table gives the size of a unit in our own, which comes first. `plain_unit` spells the names.
_METRES = dict.fromkeys(["metres", "meters", "m"], 1.0) | {"cm": 0.01, "mm": 0.001, "ft": 0.3048}
_SECONDS = {
    **dict.fromkeys(["seconds", "s", "sec", "secs"], 1.0),
    **dict.fromkeys(["ms", "msec", "milliseconds"], 0.001),
    **dict.fromkeys(["min", "mins", "minutes"], 60.0),
    **dict.fromkeys(["h", "hours"], 3600.0),
}
_KM_PER_HOUR = {"kmh": 1.0, "kph": 1.0, "kmph": 1.0, "mph": 1.609344, "ms": 3.6, "mps": 3.6}
_SHARE = {"share": 1.0, "percent": 0.01, "pct": 0.01}

# For each field that is a measurement, by our name for it.
UNITS: dict[str, dict[str, float]] = {
    "x": _METRES,
    "y": _METRES,
    "test_duration": _SECONDS,
    "max_speed_kmh": _KM_PER_HOUR,
    "max_speed": _KM_PER_HOUR,
    "oob_tolerance": _SHARE,
    "oob": _SHARE,
    "min_oob_distance": _METRES,
    "max_oob_percentage": _SHARE,
}
ALL_UNITS = {unit for table in UNITS.values() for unit in table}

_NUMBER_AND_UNIT = re.compile(r"(?P<number>.*\d[.)-]?)\s*(?P<unit>(?:%|[^\W\d])\D*)")


def plain_unit(text: str) -> str:
    """`km/h` and `[km/h]` are `kmh`, `%` is `percent`, and `(-)` or `(0-1)` is no unit."""
    return re.sub(r"[\W\d_]", "", text.lower().replace("%", "percent"))


def converted(
    value: object, name: str, parse: Callable[[str, str], float] = values.number
) -> float:
    """The value of a field in our unit, from a number such as 61.5 or a text such as "900 ms"."""
    text = str(value).strip()
    with_unit = _NUMBER_AND_UNIT.fullmatch(text)
    if not with_unit or name not in UNITS:
        return parse(text, name)
    unit = plain_unit(with_unit["unit"])
    if unit not in UNITS[name]:
        raise ValueError(f"{name} is {text!r}; its unit must be one of {', '.join(UNITS[name])}")
    return parse(with_unit["number"], name) * UNITS[name][unit]
