"""The names under which every format gives a test's facts, and a test from them."""

import math
from collections.abc import Mapping
from contextlib import nullcontext, suppress

from roadrank.arrays import Points
from roadrank.results.readers import values
from roadrank.results.testset import NO_RESULT, SET_UP, Result
from roadrank.text.times import moment

# Our name for a fact, then the plain names that it goes by, the likeliest first.
NAMES = {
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
    "date": (
        "date",
        "timestamp",
    ),  # these may be about something else, so one that is no time is no error
    "software": ("software", "softwareversion", "version"),
}
AMOUNTS = ("test_duration", *SET_UP)


def facts_in(fields: Mapping[str, object]) -> dict[str, object]:
    """From fields under their plain names to facts under ours. A blank, a list or an object is no fact."""
    given = {name: value for name, value in fields.items() if not isinstance(value, dict | list)}
    given = {
        name: value for name, value in given.items() if value is not None and str(value).strip()
    }
    return {
        ours: given[name] for ours, names in NAMES.items() for name in names[::-1] if name in given
    }


def record(
    facts: Mapping[str, object], road: Points, default_id: str, default_campaign: str = ""
) -> Result:
    outcome = (
        values.outcome_of_flag(facts["has_failed"])
        if "has_failed" in facts
        else values.outcome(facts.get("outcome"))
    )
    valid, run_at = values.is_valid(facts.get("is_valid"), facts.get("outcome")), math.nan
    if not values.is_blank(time := facts.get("run_at", facts.get("date"))):
        with nullcontext() if "run_at" in facts else suppress(ValueError):
            run_at = moment(str(time), "the time of the run")
    duration_s, risk_factor, max_speed_kmh, oob_tolerance = (
        values.amount(facts.get(name), name) for name in AMOUNTS
    )
    return Result(
        id=str(facts.get("id", default_id)),
        road=road,
        outcome=outcome if valid else NO_RESULT,
        duration_s=duration_s,
        campaign=str(facts.get("campaign", default_campaign)),
        simulated=bool(values.flag(facts.get("simulated"), "simulated")),
        risk_factor=risk_factor,
        max_speed_kmh=max_speed_kmh,
        oob_tolerance=oob_tolerance,
        valid=valid,
        run_at=run_at,
        software=""
        if values.is_blank(software := facts.get("software"))
        else str(software).strip(),
        min_oob_distance_m=values.margin(facts.get("min_oob_distance")),
        max_oob_share=values.margin(facts.get("max_oob_percentage")),
    )
