"""One pass over a suite under one condition, in Optuna's ask-and-tell manner."""

import logging
import math
import time
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from roadrank.arrays import Bools, Floats, Points
from roadrank.errors import UserError, require
from roadrank.execution.answers import RunnerAnswer, told_number, told_trajectory
from roadrank.execution.choosing import Chooser
from roadrank.execution.forecasting import Forecaster
from roadrank.execution.matching import suite_rows
from roadrank.execution.pace import Pace
from roadrank.execution.report import Before, Report, TestReport, report_tests, time_saved_s
from roadrank.execution.sharing import SuiteShare
from roadrank.execution.states import TestStates
from roadrank.execution.statuses import RUN_ELSEWHERE, Attempt
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import COST_EXPONENTS, Ranker, first_row_of_each_test
from roadrank.results import recorded
from roadrank.results.conditions import Condition, SetUp, Software
from roadrank.results.result import FAILED, NO_RESULT, PASSED
from roadrank.results.selection import choose_set_up, select
from roadrank.results.target import margins_of
from roadrank.results.testset import TestSet
from roadrank.text.times import format_duration

log = logging.getLogger(__name__)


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
        self._model_name = model_name
        self._software = software

        suite = suite.take(first_row_of_each_test(suite))
        drivable = suite.valid & suite.usable
        require(bool(drivable.any()), "the suite has no test that is valid and has a usable road")
        self._undrivable_ids = suite.ids[~drivable].tolist()
        self._suite = suite.take(drivable)
        self._tests = self._suite.records()

        record = recorded.read(model_name, errors=True, trajectories=False)
        self.condition = Condition(choose_set_up(set_up, suite, record, software.branch), software)
        selection = select(record, self.condition)
        self._states = TestStates.from_runs(
            test_count=len(self._suite),
            test=suite_rows(record, self._suite)[selection.rows],
            outcome=record.outcome[selection.rows],
            software_age=selection.age[selection.rows],
            versions_named=bool(software.version),
            margin=margins_of(record)[selection.rows],
        )
        self._outcome_before = self._states.last_outcome.copy()
        self._was_broken = self._states.errors_in_a_row > 0

        ranker = Ranker.of(model).under(self.condition.set_up)
        self._forecaster = Forecaster(ranker, self._suite, record, selection)
        self._chooser = Chooser(self._states, self._forecaster, _cost_exponent(budget_s, max_tests))
        if ranker.notice:
            log.warning("%s", ranker.notice)
        self._model_label = ranker.model.label
        self._model_sha256 = ranker.model.sha256
        self._gives_risks = not ranker.model.learned_margins

        self._share = SuiteShare(model_name, self.condition, self._tests)
        self._pace = Pace(self.deadline_s - self._started_s)
        self._random = np.random.default_rng(len(record))
        self._attempts: list[Attempt] = []
        self._running: set[int] = set()
        self._abandoned_after_s: dict[int, float] = {}

    def ask(self) -> Test | None:
        """None if no test that fits the limits is left. A later result may call for a rerun.

        It never waits for a test that another worker holds.
        """
        test = self.next_test()
        if test is None and not self._running:
            self._share.close()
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
        require(test.row in self._running, f"the result of {test.id!r} has been told already")
        answer = RunnerAnswer(
            outcome={True: FAILED, False: PASSED, None: NO_RESULT}[failed],
            duration_s=told_number(duration_s, "duration_s", lowest=0),
            error=str(error),
            min_oob_distance_m=told_number(min_oob_distance_m, "min_oob_distance_m"),
            max_oob_share=told_number(max_oob_share, "max_oob_share", lowest=0, highest=1),
            trajectory=told_trajectory(trajectory, self._tests[test.row].road),
            output=str(output),
        )
        self.record(test, answer)
        if self._runs_left < 1 and not self._running:
            self._share.close()

    def report(self) -> Report:
        """It also gives back any test that was asked for and not told, for other workers to run."""
        self._share.close()
        before = Before(self._outcome_before, self._was_broken)
        tests = report_tests(self._suite.ids.tolist(), before, self._attempts, self._states.flaky)
        for row in np.flatnonzero(self._share.taken_by_others & ~self._share.claimed).tolist():
            tests[row] = replace(tests[row], status=RUN_ELSEWHERE, detail="")
        for row, clock_s in self._abandoned_after_s.items():
            if not tests[row].outcomes:
                detail = f"it was still running at the end, after {format_duration(clock_s)}"
                tests[row] = replace(tests[row], detail=detail)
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

    # The methods from here on serve jobs.py, and are no part of the stable interface.

    def next_test(self) -> Test | None:
        """As `ask`, but it stays among the workers, so that it can take over a dead one's tests."""
        if self._runs_left < 1:
            return None
        test = self._claim_best_test()
        if test is None:
            self._share.refresh()
            test = self._claim_best_test()
        return test

    def next_sound_test(self, may_rerun: bool) -> Test | None:
        """A test that should finish, to tell broken tests from a broken simulator.

        The surest is one that has finished in this execution, then one that did when it last ran.
        Among equals it is drawn at random, since a broken test's neighbours may be broken too.
        """
        waiting = self._allowed() & ~self._share.claimed
        if self._runs_left < 1 or not (waiting & ~self._was_broken).any():
            return self.next_test()
        finished_now = np.zeros(len(self._suite), bool)
        if may_rerun:
            for attempt in self._attempts:
                finished_now[attempt.row] = attempt.outcome != NO_RESULT
            finished_now[list(self._running)] = False
        unbroken = waiting & ~self._was_broken
        finished_before = unbroken & (self._outcome_before != NO_RESULT)
        candidates = next(rows for rows in (finished_now, finished_before, unbroken) if rows.any())
        row = int(self._random.choice(np.flatnonzero(candidates)))
        return self._hand_out(row) if self._share.claim(row) else self.next_sound_test(may_rerun)

    def record(self, test: Test, answer: RunnerAnswer) -> None:
        now_s = time.monotonic()
        clock_s = now_s - test.asked_s
        is_timed = not math.isnan(answer.duration_s)
        attempt = Attempt(
            row=test.row,
            outcome=answer.outcome,
            duration_s=answer.duration_s if is_timed else clock_s,
            clock_s=clock_s,
            ended_s=now_s - self._started_s,
            error=answer.error,
            output=answer.kept_output,
        )
        run = self._tests[test.row].without_result().under(self.condition)
        run = run._replace(
            outcome=answer.outcome,
            duration_s=attempt.duration_s if is_timed or answer.shows_pace else math.nan,
            run_at=round(time.time(), 3),
            min_oob_distance_m=answer.min_oob_distance_m,
            max_oob_share=answer.max_oob_share,
            trajectory=answer.trajectory,
        )
        prediction = recorded.Prediction(test.risk, test.expected_s, self._model_sha256)
        self._share.record(test.row, run, prediction, attempt.output)

        self._running.remove(test.row)
        self._attempts.append(attempt)
        self._pace.add(attempt, answer)
        self._chooser.finish(test.row, run)

    def abandon(self, test: Test) -> None:
        """For a run that was stopped through no fault of its own. Nothing is recorded."""
        self._running.remove(test.row)
        self._abandoned_after_s[test.row] = time.monotonic() - test.asked_s

    def was_broken(self, test: Test) -> bool:
        """Whether its last run before this execution ended in an error."""
        return bool(self._was_broken[test.row])

    def limit_s(self, test: Test, includes_start: bool) -> float:
        return self._pace.limit_s(self._forecaster.forecast.cost, test.row, includes_start)

    @property
    def could_take_over(self) -> bool:
        """Whether another worker holds a test that there would still be room for here."""
        return self._runs_left >= 1 and bool((self._share.running_elsewhere & self._fits()).any())

    def _claim_best_test(self) -> Test | None:
        while True:
            allowed = self._allowed()
            row = None
            if not self._pace.is_known and self._runs_left > 1:  # a hang would be slow to detect
                row = self._chooser.choose(allowed & ~self._was_broken)
            if row is None:
                row = self._chooser.choose(allowed)
            if row is None:
                return None
            if self._share.claim(row):
                return self._hand_out(row)

    def _hand_out(self, row: int) -> Test:
        self._chooser.start(row)
        self._runs_left -= 1
        self._running.add(row)
        forecast = self._forecaster.forecast
        expected_s = forecast.cost[row] * self._pace.duration_s_per_cost(forecast.cost)
        return Test(
            id=self._tests[row].id,
            road_points=_distinct_points(self._tests[row].road),
            risk=float(forecast.risk[row]) if self._gives_risks else math.nan,
            expected_s=float(forecast.duration_s[row] if math.isnan(expected_s) else expected_s),
            row=row,
            asked_s=time.monotonic(),
        )

    def _allowed(self) -> Bools:
        return self._fits() & ~self._share.taken_by_others

    def _fits(self) -> Bools:
        """Every test does until a run has shown the simulator's pace."""
        left_s = self.deadline_s - time.monotonic()
        return np.logical_and(left_s > 0, ~(self._expected_clock_s() >= left_s))

    def _expected_clock_s(self) -> Floats:
        cost = self._forecaster.forecast.cost
        return cost * self._pace.clock_s_per_cost(cost)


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
