"""One pass over a suite under one condition: handing out its tests, and recording their runs."""

import logging
import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.errors import UserError
from roadrank.execution.answers import RunnerAnswer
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
from roadrank.results.result import NO_RESULT
from roadrank.results.selection import choose_set_up, select
from roadrank.results.target import margins_of
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import UNUSABLE
from roadrank.roads.spline import without_repeats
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


class Scheduler:
    """`Jobs` drives it for the command, and `Execution` for Python. Use it from one thread."""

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

        suite = suite.take(first_row_of_each_test(suite))
        drivable = suite.valid & suite.usable
        if not drivable.any():
            raise UserError(f"the suite has no valid test with a usable road; {UNUSABLE}")
        self._undrivable_ids = suite.ids[~drivable].tolist()
        self._suite = suite.take(drivable)
        self._tests = self._suite.records()

        record = recorded.read(model_name, errors=True, trajectories=False)
        self.condition = Condition(choose_set_up(set_up, suite, record, software.branch), software)
        if self.condition.set_up.stated and not (set_up.stated or suite.usual_set_up.stated):
            log.info("The set-up is that of the latest recorded run: %s", self.condition.set_up)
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
        self._simulated = bool(self._suite.simulated.any())

    def next_test(self) -> Test | None:
        """None if no test that fits the limits is left. A later result may call for a rerun."""
        if not self.has_runs_left:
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
        if not self.has_runs_left or not (waiting & ~self._was_broken).any():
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
            simulated=run.simulated or answer.simulated,
        )
        prediction = recorded.Prediction(test.risk, test.expected_s, self._model_sha256)
        self._share.record(test.row, run, prediction, attempt.output)

        self._running.remove(test.row)
        self._attempts.append(attempt)
        self._simulated |= answer.simulated
        self._pace.add(attempt, answer)
        self._chooser.finish(test.row, run)

    def abandon(self, test: Test) -> None:
        """For a run that was stopped through no fault of its own. Nothing is recorded."""
        self._running.remove(test.row)
        self._abandoned_after_s[test.row] = time.monotonic() - test.asked_s

    def is_running(self, test: Test) -> bool:
        return test.row in self._running

    def was_broken(self, test: Test) -> bool:
        """Whether its last run before this execution ended in an error."""
        return bool(self._was_broken[test.row])

    def limit_s(self, test: Test, includes_start: bool) -> float:
        return self._pace.limit_s(self._forecaster.forecast.cost, test.row, includes_start)

    @property
    def could_take_over(self) -> bool:
        """Whether another worker holds a test that there would still be room for here."""
        return self.has_runs_left and bool((self._share.running_elsewhere & self._fits()).any())

    @property
    def has_runs_left(self) -> bool:
        return self._runs_left >= 1

    def leave_pool_if_idle(self) -> None:
        """Lets a later execution begin a new pass. Handing out a test joins the pool again."""
        if not self._running:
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
            TestReport(
                test_id, "not_run", [], 0, "it is marked as invalid, or its road is unusable"
            )
            for test_id in self._undrivable_ids
        ]
        software = self.condition.software or Software()
        return Report(
            tests=[*tests.values(), *undrivable],
            software=software.version,
            branch=software.branch,
            set_up=self.condition.set_up.stated,
            model=self._model_label,
            simulated=self._simulated,
            took_s=self._attempts[-1].ended_s if self._attempts else 0,
            estimated_time_saved_s=time_saved_s(
                new_failures, self._attempts, self._expected_clock_s()
            ),
        )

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
        road = without_repeats(self._tests[row].road)  # the simulators' splines refuse them
        return Test(
            id=self._tests[row].id,
            road_points=np.column_stack([road.real, road.imag]).tolist(),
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
