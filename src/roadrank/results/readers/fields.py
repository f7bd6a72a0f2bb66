"""The names that files give to the facts about a test, and a Result made from those facts.

A fact is anything but the road: the id, the outcome, the duration, the set-up and so on.
"""

import math
from collections.abc import Mapping

from roadrank.arrays import Points
from roadrank.results.readers import values
from roadrank.results.testset import NO_RESULT, Result
from roadrank.text.times import moment

# Our name for each fact, then its aliases as `values.plain` spells them. Where a file has several
# aliases of one fact, the first in this list wins.
ALIASES = {
    "id": ("testid", "test", "roadid", "roadname", "road", "testname", "name", "id"),
    "outcome": ("testoutcome", "outcome", "result", "safety", "verdict"),
    "has_failed": ("hasfailed", "failed"),
    "is_valid": ("isvalid",),
    "test_duration": ("testduration", "durations", "durationseconds", "duration", "simulationtime"),
    "campaign": ("campaign",),
    "simulated": ("simulated",),
    "risk_factor": ("riskfactor", "rf"),
    "max_speed_kmh": ("maxspeedkmh", "maxspeed", "speedlimit"),
    "oob_tolerance": ("oobtolerance", "oob"),
    "min_oob_distance": ("minoobdistance", "minoobdistancem", "distancetoboundary"),
    "max_oob_percentage": ("maxoobpercentage", "maxoobshare"),
    "run_at": ("runat", "executedat"),
    "date": ("date", "timestamp"),
    "software": ("software", "softwareversion", "version"),
}
SET_UP_AMOUNTS = ("risk_factor", "max_speed_kmh", "oob_tolerance")
AMOUNTS = ("test_duration", *SET_UP_AMOUNTS)


def facts_in(fields: Mapping[str, object]) -> dict[str, object]:
    """The facts under our names, from fields under their plain names."""
    facts: dict[str, object] = {}
    for name, aliases in ALIASES.items():
        for alias in aliases:
            if alias in fields and _is_single_value(fields[alias]):
                facts[name] = fields[alias]
                break
    return facts


def result_of(
    facts: Mapping[str, object], road: Points, default_id: str, default_campaign: str = ""
) -> Result:
    if "has_failed" in facts:
        outcome = values.outcome_of_flag(facts["has_failed"])
    else:
        outcome = values.outcome(facts.get("outcome"))
    valid = values.is_valid(facts.get("is_valid"), facts.get("outcome"))
    amounts = {name: values.amount(facts.get(name), name) for name in AMOUNTS}
    return Result(
        id=str(facts.get("id", default_id)),
        road=road,
        outcome=outcome if valid else NO_RESULT,
        duration_s=amounts["test_duration"],
        campaign=str(facts.get("campaign", default_campaign)),
        simulated=bool(values.flag(facts.get("simulated"), "simulated")),
        risk_factor=amounts["risk_factor"],
        max_speed_kmh=amounts["max_speed_kmh"],
        oob_tolerance=amounts["oob_tolerance"],
        valid=valid,
        run_at=_run_at(facts),
        software=values.text(facts.get("software")),
        min_oob_distance_m=values.margin(facts.get("min_oob_distance")),
        max_oob_share=values.margin(facts.get("max_oob_percentage")),
    )


def _is_single_value(value: object) -> bool:
    if value is None or isinstance(value, dict | list):
        return False
    return bool(str(value).strip())


def _run_at(facts: Mapping[str, object]) -> float:
    time = facts.get("run_at", facts.get("date"))
    if values.is_blank(time):
        return math.nan
    try:
        return moment(str(time), "the time of the run")
    except ValueError:
        if "run_at" in facts:
            raise
        return math.nan  # a field called `date` or `timestamp` may be about something else
