"""Executing a suite from Python, in Optuna's ask-and-tell manner."""

import math

import numpy as np
from numpy.typing import ArrayLike

from roadrank.errors import UserError, require
from roadrank.execution.answers import RunnerAnswer
from roadrank.execution.report import Report
from roadrank.execution.scheduler import Scheduler, Test
from roadrank.results import trajectories
from roadrank.results.result import FAILED, NO_RESULT, PASSED
from roadrank.roads.geometry import Roads


class Execution:
    """`ask` gives the next test, and `tell` records its result at once. Use it from one thread."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def ask(self) -> Test | None:
        """None if no test that fits the limits is left. A later result may call for a rerun.

        It never waits for a test that another worker holds.
        """
        test = self._scheduler.next_test()
        if test is None:
            self._scheduler.leave_pool_if_idle()
        return test

    def tell(
        self,
        test: Test,
        failed: bool | None,
        duration_s: float | None = None,
        error: str = "",
        *,
        min_oob_distance_m: float | None = None,
        max_oob_share: float | None = None,
        trajectory: ArrayLike | None = None,
        output: str = "",
    ) -> None:
        """`failed` is None for an error. By default, `duration_s` is the time since `ask`.

        `trajectory` has a row for each of the car's states: x and y, and perhaps its speed in m/s.
        The end of `output` is kept for a failure or an error.
        """
        if not (failed is None or isinstance(failed, bool | np.bool_)):
            raise UserError(f"failed must be True, False or None, not {failed!r}")
        require(
            self._scheduler.is_running(test), f"the result of {test.id!r} has been told already"
        )
        answer = RunnerAnswer(
            outcome={True: FAILED, False: PASSED, None: NO_RESULT}[failed],
            duration_s=_checked_number(duration_s, "duration_s", lowest=0),
            error=str(error),
            min_oob_distance_m=_checked_number(min_oob_distance_m, "min_oob_distance_m"),
            max_oob_share=_checked_number(max_oob_share, "max_oob_share", lowest=0, highest=1),
            trajectory=_packed_trajectory(trajectory, test),
            output=str(output),
        )
        self._scheduler.record(test, answer)
        if not self._scheduler.has_runs_left:
            self._scheduler.leave_pool_if_idle()

    def report(self) -> Report:
        """It also gives back any test that was asked for and not told, for other workers to run."""
        return self._scheduler.report()


def _checked_number(
    value: float | None, name: str, lowest: float = -math.inf, highest: float = math.inf
) -> float:
    """NaN for None."""
    try:
        number = math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise UserError(f"{name} must be a number, not {value!r}") from None
    if number < lowest or number > highest or math.isinf(number):
        raise UserError(f"{name} must be finite and from {lowest:g} to {highest:g}, not {value!r}")
    return number


def _packed_trajectory(trajectory: ArrayLike | None, test: Test) -> bytes:
    problem = "trajectory must have a row for each state: x and y, and perhaps the speed in m/s"
    try:
        states = np.asarray([] if trajectory is None else trajectory, float)
    except (TypeError, ValueError):
        raise UserError(problem) from None
    if not states.size:
        return b""
    require(states.ndim == 2 and states.shape[1] in (2, 3), problem)
    x_m, y_m, *speeds = states.T
    speed_m_s = speeds[0] if speeds else np.full(len(states), np.nan)
    road = Roads.from_xy([test.road_points])[0]
    return trajectories.packed(road, x_m + 1j * y_m, speed_m_s)
