"""The condition of a result: the set-up under which its test was run, and the software tested."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from roadrank.errors import UserError, require

Params = tuple[tuple[str, str], ...]  # sorted by key

SET_UP_NUMBERS = ("risk_factor", "max_speed_kmh", "oob_tolerance")
DEFAULT_BRANCHES = ("", "main", "master")

# Far above what any simulator takes, so that only a mistake is refused.
_LARGEST = {"risk_factor": 10, "max_speed_kmh": 1000, "oob_tolerance": 1}
# Differences that count alike in `SetUp.nearest`. By judgement, each is about half of the gap
# between SensoDat's set-up and the CPS competition's.
_DISTANCE_UNIT = {"risk_factor": 0.4, "max_speed_kmh": 25.0, "oob_tolerance": 0.25}
_WORDS = {
    "risk_factor": "risk factor {:g}",
    "max_speed_kmh": "{:g} km/h",
    "oob_tolerance": "out-of-bounds tolerance {:g}",
}


class SetUp(NamedTuple):
    """How tests are run. A number that is not stated is None."""

    risk_factor: float | None = None
    max_speed_kmh: float | None = None
    oob_tolerance: float | None = None
    params: Params = ()  # the user's own part, such as the weather

    @classmethod
    def from_stated(cls, stated: Mapping[str, Any]) -> "SetUp":
        numbers = {name: stated.get(name) for name in SET_UP_NUMBERS}
        return cls(**numbers, params=params_of(stated.get("params", {})))

    def __str__(self) -> str:
        parts = [_WORDS[name].format(value) for name, value in self.numbers.items()]
        parts += [f"{key}={value}" for key, value in self.params]
        return ", ".join(parts) or "an unstated set-up"

    @property
    def numbers(self) -> dict[str, float]:
        """Those that are stated."""
        values = {name: getattr(self, name) for name in SET_UP_NUMBERS}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def stated(self) -> dict[str, Any]:
        """All that is stated, fit for JSON. It is empty if nothing is."""
        params = {"params": dict(self.params)} if self.params else {}
        return self.numbers | params

    def completed(self) -> "SetUp":
        """With SensoDat's numbers where it lacks some. An unstated set-up stays unstated."""
        if not self.stated:
            return self
        return SetUp.from_stated(SENSODAT.stated | self.stated)

    def nearest(self, known: Sequence["SetUp"]) -> int:
        """The place of the known set-up that is nearest in what this one states; else the first."""
        distances = [self._distance_to(other) for other in known]
        return distances.index(min(distances))

    def _distance_to(self, other: "SetUp") -> float:
        """A number that the other does not state is one unit away, and so is a differing param."""
        distance = float(len(set(self.params) ^ set(other.params)))
        for name, value in self.numbers.items():
            if name in other.numbers:
                distance += ((value - other.numbers[name]) / _DISTANCE_UNIT[name]) ** 2
            else:
                distance += 1
        return distance


UNKNOWN = SetUp()
SENSODAT = SetUp(1.5, 120, 0.5)
SCISSOR = SetUp(1.5, 50, 0.3)  # SDC-Scissor's defaults
CPS = SetUp(0.7, 70, 0.95)  # the defaults of the CPS competition's pipeline
NAMED_SET_UPS = {"sensodat": SENSODAT, "scissor": SCISSOR, "cps": CPS}


class Software(NamedTuple):
    """The version under test, with its branch. Either can be without a name."""

    version: str = ""
    branch: str = ""

    def __str__(self) -> str:
        version = self.version or "an unnamed version"
        return version if self.on_default_branch else f"{version} on {self.branch}"

    @property
    def on_default_branch(self) -> bool:
        return self.branch in DEFAULT_BRANCHES


class Condition(NamedTuple):
    set_up: SetUp = UNKNOWN
    software: Software | None = None  # None stands for the software of the latest run

    @property
    def branch(self) -> str:
        return self.software.branch if self.software else ""


def requested_set_up(
    risk_factor: float | None = None,
    max_speed_kmh: float | None = None,
    oob_tolerance: float | None = None,
    name: str | None = None,
    params: Mapping[str, object] | None = None,
) -> SetUp:
    """The set-up that a user's options state. A single number overrides the named set-up's."""
    if name is not None and name.lower() not in NAMED_SET_UPS:
        raise UserError(f"the set-up is one of {', '.join(NAMED_SET_UPS)}, not {name!r}")
    named = NAMED_SET_UPS[name.lower()] if name else UNKNOWN
    given = SetUp(risk_factor, max_speed_kmh, oob_tolerance, params_of(params or {}))
    for number, value in given.numbers.items():
        largest = _LARGEST[number]
        require(0 <= value <= largest, f"{number} is {value}; it must be from 0 to {largest}")
    return SetUp.from_stated(named.stated | given.stated)


def params_of(values: Mapping[str, object]) -> Params:
    return tuple(sorted((str(key), str(value)) for key, value in values.items()))


def params_text(params: Params) -> str:
    """The form in which a result holds them: a JSON object, or nothing."""
    return json.dumps(dict(params)) if params else ""


def params_in(text: str) -> Params:
    return params_of(json.loads(text)) if text else ()
