"""The names that files give to the facts about a test, and a Result made from those facts.

A fact is anything but the road: the id, the outcome, the duration, the set-up and so on.
"""

import json
import math
from collections.abc import Mapping
from contextlib import suppress

from roadrank.arrays import Points
from roadrank.results.conditions import SET_UP_NUMBERS, params_of, params_text
from roadrank.results.readers import values
from roadrank.results.testset import NO_RESULT, Result
from roadrank.text.times import parse_time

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
    "branch": ("branch",),
    "set_up_params": ("setupparams",),
}
AMOUNTS = ("test_duration", *SET_UP_NUMBERS)


def facts_in(fields: Mapping[str, object]) -> dict[str, object]:
    """The facts under our names, from fields under their plain names."""
    facts: dict[str, object] = {}
    for name, aliases in ALIASES.items():
        for alias in aliases:
            if alias in fields and _is_given(name, fields[alias]):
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
        branch=values.text(facts.get("branch")),
        params=_params(facts.get("set_up_params")),
        min_oob_distance_m=values.margin(facts.get("min_oob_distance")),
        max_oob_share=values.margin(facts.get("max_oob_percentage")),
    )


def _is_given(name: str, value: object) -> bool:
    """A list or an object, such as a `road` with its points, only shares its name with a fact."""
    if isinstance(value, dict | list):
        return name == "set_up_params"
    return value is not None and bool(str(value).strip())


def _params(given: object) -> str:
    """From a JSON object, or from its text in a CSV cell or an XML attribute."""
    if values.is_blank(given):
        return ""
    params = given
    if isinstance(given, str):
        with suppress(json.JSONDecodeError):
            params = json.loads(given)
    if not isinstance(params, dict):
        raise ValueError(
            f"set_up_params is {given!r:.60}; "
            'it must be a JSON object, such as {"weather": "fog"}'
        )
    # JSON's spelling is the one that a user would type, so true matches `--param wet=true`.
    texts = {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in params.items()
        if value not in (None, "")
    }
    return params_text(params_of(texts))


def _run_at(facts: Mapping[str, object]) -> float:
    time = facts.get("run_at", facts.get("date"))
    if values.is_blank(time):
        return math.nan
    try:
        return parse_time(str(time), "the time of the run")
    except ValueError:
        if "run_at" in facts:
            raise
        return math.nan  # a field called `date` or `timestamp` may be about something else
