"""The names that files give to their fields, which may end in a unit."""

import re
from functools import lru_cache

from roadrank.results.readers.units import UNITS, plain_unit
from roadrank.results.readers.values import plain

# Our name for each fact about a test, then its aliases as `values.plain` spells them. Where a file
# has several aliases of one fact, the first in this list wins.
FACT_ALIASES = {
    "id": ("testid", "test", "roadid", "roadname", "road", "testname", "name", "id"),
    "outcome": ("testoutcome", "outcome", "result", "safety", "verdict"),
    "has_failed": ("hasfailed", "failed"),
    "is_valid": ("isvalid",),
    "test_duration": ("testduration", "duration", "simulationtime"),
    "campaign": ("campaign",),
    "simulated": ("simulated",),
    "risk_factor": ("riskfactor", "rf"),
    "max_speed_kmh": ("maxspeedkmh", "speedlimit"),
    "oob_tolerance": ("oobtolerance",),
    "max_speed": ("maxspeed",),  # see SET_UP_OF_SHORT_NAME
    "oob": ("oob",),
    "min_oob_distance": ("minoobdistance", "distancetoboundary"),
    "max_oob_percentage": ("maxoobpercentage", "maxoobshare"),
    "run_at": ("runat", "executedat", "date", "timestamp"),
    "software": ("software", "softwareversion", "version"),
    "branch": ("branch",),
    "set_up_params": ("setupparams",),
}
POINT_ALIASES = {
    "x": ("x",),
    "y": ("y",),
    "z": ("z", "zm"),
    "sequence": ("sequencenumber", "sequence", "seq", "pointindex", "point"),
    "run": ("run", "runid", "runnumber", "repetition", "repeat", "attempt", "trial"),
}
# SensoDat gives these names to parts of its set-up, and other tools to what a run measured.
SET_UP_OF_SHORT_NAME = {"max_speed": "max_speed_kmh", "oob": "oob_tolerance"}

_UNITS_OF_ALIAS = {
    alias: UNITS[name]
    for name, aliases in (FACT_ALIASES | POINT_ALIASES).items()
    if name in UNITS
    for alias in aliases
}
# Such as `durationms` and `durationinms`. An alias that is complete as it stands is not split.
_ALIAS_AND_UNIT = {
    alias + joint + unit: (alias, unit)
    for alias, units in _UNITS_OF_ALIAS.items()
    for unit in units
    for joint in ("", "in")
    if alias + joint + unit not in _UNITS_OF_ALIAS
}
_BRACKETS = re.compile(r"[(\[](?:in )?(.+)[)\]]")


def is_measurement(plain_name: str) -> bool:
    return plain_name in _UNITS_OF_ALIAS


@lru_cache(maxsize=1024)  # a file repeats the same few dozen names for every test
def name_and_unit(written: str) -> tuple[str, str]:
    """`Duration (ms)` and `duration_ms` are both ("duration", "ms").

    Only a measurement has a unit, so `Outcome (pass/fail)` is ("outcome", "").
    """
    name, unit = _ALIAS_AND_UNIT.get(plain(written), (plain(written), ""))
    brackets = _BRACKETS.search(written)
    if brackets and is_measurement(name):
        unit = plain_unit(brackets[1])
    return name, unit


def with_unit(value: object, unit: str) -> object:
    """A number followed by its field's unit. A blank, or a value with its own unit, stays."""
    if unit and re.search(r"\d[.)-]?\s*$", str(value)):
        return f"{value} {unit}"
    return value
