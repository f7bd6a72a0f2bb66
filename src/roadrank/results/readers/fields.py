"""Results from the facts that a file gives about its tests.

A fact is anything but the road: the id, the outcome, the duration, the set-up and so on. Most can
be understood alone, in `result_of`. A few depend on the rest of their file: see `whole_file`.
"""

import json
import math
from collections.abc import Mapping
from contextlib import suppress

from roadrank.arrays import Points
from roadrank.results.conditions import SET_UP_NUMBERS, params_of, params_text
from roadrank.results.readers import names, units, values
from roadrank.results.result import NO_RESULT, Result

Facts = dict[str, object]  # under our names for them, which are the keys of `names.FACT_ALIASES`

AMOUNTS = ("test_duration", *SET_UP_NUMBERS)


def facts_in(fields: Mapping[str, object]) -> Facts:
    """From fields under the names that their file gives them."""
    by_alias: dict[str, object] = {}
    for written_name, value in fields.items():
        alias, unit = names.name_and_unit(written_name)
        if by_alias.get(alias) in (None, ""):
            by_alias[alias] = names.with_unit(value, unit)

    facts: Facts = {}
    for name, aliases in names.FACT_ALIASES.items():
        for alias in aliases:
            if alias in by_alias and _is_given(name, by_alias[alias]):
                facts[name] = by_alias[alias]
                break
    return facts


def set_up_facts_in(fields: Mapping[str, object]) -> Facts:
    """As `facts_in`, from a place that describes a set-up, where `oob` can be no measurement."""
    facts = facts_in(fields)
    for short_name, name in names.SET_UP_OF_SHORT_NAME.items():
        if short_name in facts:
            facts.setdefault(name, facts.pop(short_name))
    return facts


def result_of(facts: Facts, road: Points, default_id: str, default_campaign: str = "") -> Result:
    outcome = _outcome_of(facts)
    valid = values.is_valid(facts.get("is_valid"), facts.get("outcome"))
    amounts = {name: amount(facts.get(name), name) for name in AMOUNTS}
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
        software=values.text(facts.get("software")),
        branch=values.text(facts.get("branch")),
        params=_params(facts.get("set_up_params")),
    )


def amount(value: object, name: str) -> float:
    """A finite number that is not negative, in our unit, or NaN for a blank."""
    if values.is_blank(value):
        return math.nan
    number = units.converted(value, name)
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} is {value!r}; it must be a number from 0, such as 61.5")
    return number


def _outcome_of(facts: Facts) -> int:
    """ERROR or NOT_EXECUTED overrules `has_failed`, which is false for a run that never ended."""
    word = facts.get("outcome")
    flagged = values.outcome_of_flag(facts.get("has_failed"))
    if values.is_blank(word):
        return flagged
    stated = values.outcome(word)
    if NO_RESULT not in (stated, flagged) and stated != flagged:
        raise ValueError(
            f"the outcome is {word!r}, but has_failed is {facts['has_failed']!r}; "
            "correct or remove one of them"
        )
    return stated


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
