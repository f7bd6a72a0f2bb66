"""The car's states during a run, as SDC-Scissor and the CPS competition log them."""

from contextlib import suppress
from typing import Any

import numpy as np

from roadrank.arrays import Points
from roadrank.results import trajectories
from roadrank.results.readers import values
from roadrank.results.result import Result

# Where the CPS competition keeps each value, in a state that it has written as a list.
_CPS_COLUMNS = {"pos": 1, "velkmh": 11, "oobdistance": 15}
_KMH_PER_M_S = 3.6
# The 2,379 passing runs in Frenetic's and DeepAtash's logs stop 4.5 to 9.4 m from the road's end.
_NEAR_THE_END_M = 15.0

State = tuple[Any, ...]  # x and y in m, the speed in km/h, and the m left to the lane's edge


def with_driving(run: Result, test: dict[str, Any]) -> Result:
    """The run with its trajectory and margin.

    Both are optional, so states in a form that we do not know are skipped without an error.
    """
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        x_m, y_m, speed_kmh, margin_m = np.array(_states_of(test), float).T
        least_margin_m = float(np.fmin.reduce(margin_m))
        if np.isfinite(least_margin_m):
            run = run._replace(min_oob_distance_m=least_margin_m)
        trajectory = trajectories.packed(run.road, x_m + 1j * y_m, speed_kmh / _KMH_PER_M_S)
        run = run._replace(trajectory=trajectory)
    return run


def stops_short(road: Points, states: list[Any]) -> bool:
    """Whether the car was last seen far from the road's end. False where that is not known."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        last_states = [_cps_state(state) for state in states[-2:]]
        positions = [complex(x_m, y_m) for x_m, y_m, *_ in last_states]
        # A fast car in a sparse log gets further after its last state, by up to one more step.
        last_step_m = abs(positions[-1] - positions[0])
        return bool(abs(road[-1] - positions[-1]) > _NEAR_THE_END_M + last_step_m)
    return False


def _states_of(test: dict[str, Any]) -> list[State]:
    if test.get("simulationdata"):
        return [_scissor_state(state) for state in test["simulationdata"]]
    return [_cps_state(state) for state in test["executiondata"]]


def _scissor_state(state: Any) -> State:
    if not isinstance(state, list):
        return _cps_state(state)
    # The time is the wall clock's and not the simulation's, so no speed follows from it.
    _time, x_m, y_m, *_ = state
    return x_m, y_m, np.nan, np.nan


def _cps_state(state: Any) -> State:
    if isinstance(state, list):
        named = {
            name: state[column] for name, column in _CPS_COLUMNS.items() if column < len(state)
        }
    else:
        named = {values.plain(name): value for name, value in state.items()}
    x_m, y_m, *_ = named.get("pos") or named["position"]
    return x_m, y_m, named.get("velkmh"), named.get("oobdistance")
