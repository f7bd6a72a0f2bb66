"""How long this simulator takes, from the runs of this execution, and when a run counts as hung."""

import math
from collections import deque

import numpy as np

from roadrank.arrays import Floats
from roadrank.execution.answers import RunnerAnswer
from roadrank.execution.statuses import Attempt
from roadrank.results.result import NO_RESULT

# All set by judgement, and not measured.
# Enough runs to average out a slow one, and few enough to follow a load that changes in the night.
_LATEST_RUNS = 30
_RUNS_TO_KNOW_THE_PACE = 3
# Far beyond the error of a test's expected time, or the pause of a busy machine.
_HUNG_FACTOR = 10
_SHORTEST_LIMIT_S = 30.0
# Until the pace is known, a run may take this share of the budget, and this long at most.
_FIRST_RUNS_BUDGET_SHARE = 0.5
_FIRST_RUNS_LIMIT_S = 3600.0


class Pace:
    """Turns the forecast's `cost`, which has a row for each test of the suite, into seconds."""

    def __init__(self, budget_s: float) -> None:
        self._first_runs_limit_s = min(_FIRST_RUNS_BUDGET_SHARE * budget_s, _FIRST_RUNS_LIMIT_S)
        self._runs: deque[Attempt] = deque(maxlen=_LATEST_RUNS)
        self._longest_start_s = math.nan  # of a kept-alive runner, with its first test

    def add(self, run: Attempt, answer: RunnerAnswer) -> None:
        if run.outcome == NO_RESULT or answer.was_stopped:
            return
        if answer.included_start:
            self._longest_start_s = float(np.fmax(run.clock_s, self._longest_start_s))
        else:
            self._runs.append(run)

    @property
    def is_known(self) -> bool:
        return len(self._runs) >= _RUNS_TO_KNOW_THE_PACE

    def clock_s_per_cost(self, cost: Floats) -> float:
        """From `ask` to `tell`. NaN before the first run."""
        return self._per_cost(sum(run.clock_s for run in self._runs), cost)

    def duration_s_per_cost(self, cost: Floats) -> float:
        """As the runner reports it, which may be simulated time. NaN before the first run."""
        return self._per_cost(sum(run.duration_s for run in self._runs), cost)

    def limit_s(self, cost: Floats, row: int, includes_start: bool) -> float:
        """After this long, a run of that test counts as hung."""
        expected_s = float(cost[row]) * self.clock_s_per_cost(cost)
        if includes_start:
            expected_s += self._longest_start_s
        if not self.is_known or math.isnan(expected_s):
            return max(self._first_runs_limit_s, _SHORTEST_LIMIT_S)
        return max(_HUNG_FACTOR * expected_s, _SHORTEST_LIMIT_S)

    def _per_cost(self, total_s: float, cost: Floats) -> float:
        if not self._runs:
            return math.nan
        return total_s / float(cost[[run.row for run in self._runs]].sum())
