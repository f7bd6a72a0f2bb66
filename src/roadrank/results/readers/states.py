"""The car's states during a run, as SDC-Scissor and the CPS competition log them."""

from contextlib import suppress
from typing import Any

import numpy as np

from roadrank.results import trajectories
from roadrank.results.readers import values
from roadrank.results.testset import Result

_CPS_COLUMNS = {"pos": 1, "velkmh": 11, "oobdistance": 15}  # of a state that is a list


def with_driving(run: Result, test: dict[str, Any]) -> Result:
    """With its trajectory and margin. They only add to a result, so states of another form are passed over."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        if states := test.get(
            "simulationdata"
        ):  # its first column is the wall clock, which gives no speed
            rows = [
                (*state[1:3], np.nan, np.nan) if isinstance(state, list) else _cps(state)
                for state in states
            ]
        else:
            rows = [_cps(state) for state in test["executiondata"]]
        x_m, y_m, speed_kmh, margin_m = np.array(rows, float).T
        if np.isnan(run.min_oob_distance_m):
            run = run._replace(min_oob_distance_m=values.margin(np.fmin.reduce(margin_m)))
        return run._replace(
            trajectory=trajectories.packed(run.road, x_m + 1j * y_m, speed_kmh / 3.6)
        )
    return run


def _cps(state: Any) -> tuple[Any, ...]:
    if isinstance(state, list):
        named = {
            name: state[column] for name, column in _CPS_COLUMNS.items() if column < len(state)
        }
    else:
        named = {values.plain(name): value for name, value in state.items()}
    position = named.get("pos") or named["position"]
    return *position[:2], named.get("velkmh"), named.get("oobdistance")
