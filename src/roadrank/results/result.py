"""One test and its run."""

from typing import Any, NamedTuple

import numpy as np

from roadrank.arrays import Points
from roadrank.results.conditions import SET_UP_NUMBERS, Condition, params_text

PASSED = 0
FAILED = 1
NO_RESULT = -1  # the test was never run, or its run ended in an error
COPY = -2  # the test is still to be ordered, but its run is counted under another id

MARGINS = ("min_oob_distance_m", "max_oob_share")
DRIVING = (*MARGINS, "trajectory")  # how the car drove


class Result(NamedTuple):
    """One test and its run, as a reader or a runner gives it. What is unknown is NaN or empty."""

    id: str
    road: Points
    outcome: int = NO_RESULT
    duration_s: float = np.nan
    campaign: str = ""
    simulated: bool = False
    risk_factor: float = np.nan
    max_speed_kmh: float = np.nan
    oob_tolerance: float = np.nan
    valid: bool = True  # the simulator never drives an invalid test
    source: str = ""  # the file that it was first read from
    run_at: float = np.nan  # seconds since 1970, UTC
    software: str = ""  # the version under test
    min_oob_distance_m: float = np.nan  # the least left to the lane's edge; negative beyond it
    max_oob_share: float = np.nan  # the most of the car that was outside the lane
    trajectory: bytes = b""  # see results/trajectories.py
    params: str = ""  # the user's own part of the set-up; see `conditions.params_text`
    branch: str = ""  # of the software
    sorted_at: float = np.nan  # `run_at` as far as the record's order allows it; see recorded.py

    def without_result(self) -> "Result":
        measured = ("outcome", "duration_s", "run_at", "sorted_at", *DRIVING)
        return self._replace(**{name: self._field_defaults[name] for name in measured})

    def under(self, condition: Condition) -> "Result":
        """With the condition's set-up and software, in place of any that it had."""
        numbers = condition.set_up.numbers
        facts: dict[str, Any] = {name: numbers.get(name, np.nan) for name in SET_UP_NUMBERS}
        facts["params"] = params_text(condition.set_up.params)
        if condition.software is not None:
            facts["software"] = condition.software.version
            facts["branch"] = condition.software.branch
        return self._replace(**facts)


_DTYPES: dict[type, type] = {int: np.int8, float: float, bool: bool, str: object, bytes: object}
# The NumPy type of each field of a result, apart from its id and its road.
COLUMNS = {name: _DTYPES[Result.__annotations__[name]] for name in Result._field_defaults}


def is_unstated(value: Any) -> Any:
    """Whether a fact is empty or NaN, for one value or for each in a column."""
    return (value == "") | (value != value)
