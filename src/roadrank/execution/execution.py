"""One pass over a suite under one condition, in Optuna's ask-and-tell manner."""

import hashlib
import logging
import math
import time
from dataclasses import dataclass, field

import numpy as np

from roadrank.arrays import Floats, Points
from roadrank.errors import UserError, require
from roadrank.execution import choosing
from roadrank.execution.forecasting import Forecaster
from roadrank.execution.matching import suite_rows
from roadrank.execution.report import Report, TestReport, report_tests, time_saved_s
from roadrank.execution.states import TestStates
from roadrank.execution.statuses import Attempt
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import COST_EXPONENTS, Ranker, first_row_of_each_test
from roadrank.results import recorded
from roadrank.results.conditions import Condition, SetUp, Software
from roadrank.results.selection import choose_set_up, select
from roadrank.results.testset import FAILED, NO_RESULT, PASSED, TestSet

log = logging.getLogger(__name__)

# The latest runs from which the simulator's pace is measured. Set by judgement: enough to average
# out one slow run, and few enough to follow a machine whose load changes during the night.
_PACE_RUNS = 30


@dataclass(frozen=True)
class Test:
    """A test to run, and what is expected of it."""

    __test__ = False  # not a class for pytest to collect

    id: str
    road_points: list[list[float]]  # (x, y) in metres
    risk: float  # the chance of failing; NaN if the model learned from margins alone
    expected_s: float
    row: int = field(repr=False)  # in the suite
    asked_s: float = field(repr=False)  # on `time.monotonic`


class Execution:
    """`ask` gives the next test, and `tell` records its result at once. Use it from one thread."""

    def __init__(
        self,
        suite: TestSet,
        set_up: SetUp,
        software: Software,
        model: Model,
        model_name: str,
        budget_s: float | None = None,
        max_tests: int | None = None,
    ) -> None:
        """`set_up` is as the user stated it, and may be UNKNOWN."""
        self._started_s = time.monotonic()
        self.deadline_s = math.inf if budget_s is None else self._started_s + budget_s
        self._runs_left = math.inf if max_tests is None else max_tests
        self._cost_exponent = _cost_exponent(budget_s, max_tests)
        self._model_name = model_name
        self._software = software

        suite = suite.take(first_row_of_each_test(suite))
        drivable = suite.valid & suite.usable
        require(bool(drivable.any()), "the suite has no test that is valid and has a usable road")
        self._undrivable_ids = suite.ids[~drivable].tolist()
        self._suite = suite.take(drivable)
        self._tests = self._suite.records()

        record = recorded.read(model_name, errors=True, trajectories=False)
        self.condition = Condition(choose_set_up(set_up, suite, record), software)
        selection = select(record, self.condition)
        self._states = TestStates.from_runs(
            test_count=len(self._suite),
            test=suite_rows(record, self._suite)[selection.rows],
            outcome=record.outcome[selection.rows],
            software_age=selection.age[selection.rows],
            versions_named=bool(software.version),
        )
        self._outcome_before = self._states.last_outcome.copy()

        ranker = Ranker.of(model).under(self.condition.set_up)
        self._forecaster = Forecaster(ranker, self._suite, record, selection)
        if ranker.notice:
            log.warning("%s", ranker.notice)
        self._model_label = ranker.model.label
        self._model_sha256 = hashlib.sha256(ranker.model.onnx_bytes).hexdigest()
        self._gives_risks = not ranker.model.learned_margins

        self._attempts: list[Attempt] = []
        self._running: set[int] = set()
        self._times_asked = np.zeros(len(self._suite), np.int64)
        self._unconfirmed = np.zeros(len(self._suite), bool)  # regressions that await a rerun

    def ask(self) -> Test | None:
        """None if no test that fits the limits is left. A later result may call for a rerun."""
        now_s = time.monotonic()
        available = (self._times_asked == 0) | self._unconfirmed
        available &= now_s + np.nan_to_num(self._expected_clock_s()) < self.deadline_s
        if self._runs_left < 1 or not available.any():
            return None

        forecast = self._forecaster.forecast
        values = choosing.run_values(self._states, forecast.risk, self._unconfirmed)
        priority = values / forecast.cost**self._cost_exponent
        row = int(np.where(available, priority, -np.inf).argmax())

        self._runs_left -= 1
        self._times_asked[row] += 1
        self._unconfirmed[row] = False
        self._running.add(row)
        return Test(
            id=self._tests[row].id,
            road_points=_distinct_points(self._tests[row].road),
            risk=float(forecast.risk[row]) if self._gives_risks else math.nan,
            expected_s=self._expected_duration_s(row),
            row=row,
            asked_s=now_s,
        )

    def tell(
        self, test: Test, failed: bool | None, duration_s: float | None = None, error: str = ""
    ) -> None:
        """`failed` is None for an error. By default, `duration_s` is the time since `ask`."""
        if not (failed is None or isinstance(failed, bool | np.bool_)):
            raise UserError(f"failed must be True, False or None, not {failed!r}")
        require(test.row in self._running, f"the result of {test.id!r} has been told already")
        now_s = time.monotonic()
        clock_s = now_s - test.asked_s
        attempt = Attempt(
            row=test.row,
            outcome={True: FAILED, False: PASSED, None: NO_RESULT}[failed],
            duration_s=clock_s if duration_s is None else float(duration_s),
            clock_s=clock_s,
            ended_s=now_s - self._started_s,
            error=error,
        )
        self._store(test, attempt)
        self._running.remove(test.row)
        self._attempts.append(attempt)

        # Which tests are rerun depends on how they ended, so only first results are a fair sample.
        if failed is not None and self._states.never_run[test.row]:
            self._forecaster.add_result(test.row, bool(failed), attempt.duration_s)
        if failed and self._states.last_passed[test.row] and self._times_asked[test.row] == 1:
            self._unconfirmed[test.row] = True
        self._states.add_run(test.row, attempt.outcome)

    def report(self) -> Report:
        ids = self._suite.ids.tolist()
        tests = report_tests(ids, self._outcome_before, self._attempts, self._states.flaky)
        new_failures = [row for row, test in tests.items() if test.status == "new_failures"]
        undrivable = [
            TestReport(test_id, "not_run", [], 0, "it is invalid or unusable")
            for test_id in self._undrivable_ids
        ]
        return Report(
            tests=[*tests.values(), *undrivable],
            software=self._software.version,
            branch=self._software.branch,
            set_up=self.condition.set_up.stated,
            model=self._model_label,
            simulated=bool(self._suite.simulated.any()),
            took_s=self._attempts[-1].ended_s if self._attempts else 0,
            estimated_time_saved_s=time_saved_s(
                new_failures, self._attempts, self._expected_clock_s()
            ),
        )

    def _store(self, test: Test, attempt: Attempt) -> None:
        run = self._tests[test.row].without_result().under(self.condition)
        run = run._replace(
            outcome=attempt.outcome, duration_s=attempt.duration_s, run_at=round(time.time(), 3)
        )
        prediction = recorded.Prediction(test.risk, test.expected_s, self._model_sha256)
        recorded.add(self._model_name, [run], prediction)

    def _expected_clock_s(self) -> Floats:
        """For each test, from `ask` to `tell`. NaN until a run has shown this simulator's pace."""
        cost = self._forecaster.forecast.cost
        runs = self._latest_finished_runs()
        if not runs:
            return np.full(len(cost), np.nan)
        seconds_per_cost = sum(run.clock_s for run in runs) / sum(cost[run.row] for run in runs)
        return cost * float(seconds_per_cost)

    def _expected_duration_s(self, row: int) -> float:
        """As the runner will report it, which may leave out the simulator's start."""
        forecast = self._forecaster.forecast
        runs = self._latest_finished_runs()
        if not runs:
            return float(forecast.duration_s[row])
        total_cost = sum(forecast.cost[run.row] for run in runs)
        return float(forecast.cost[row] * sum(run.duration_s for run in runs) / total_cost)

    def _latest_finished_runs(self) -> list[Attempt]:
        return [run for run in self._attempts[-_PACE_RUNS:] if run.outcome != NO_RESULT]


def _cost_exponent(budget_s: float | None, max_tests: int | None) -> float:
    if budget_s is not None:
        return COST_EXPONENTS["apfdc"]
    if max_tests is not None:  # only the number of runs is limited, so a short run saves nothing
        return COST_EXPONENTS["apfd"]
    return COST_EXPONENTS["balanced"]


def _distinct_points(road: Points) -> list[list[float]]:
    """Without repeated points, which the simulators' splines refuse."""
    road = road[np.append(True, road[1:] != road[:-1])]
    points: list[list[float]] = np.column_stack([road.real, road.imag]).tolist()
    return points
