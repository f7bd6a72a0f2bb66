"""One pass over a suite, in Optuna's ask-and-tell manner."""

import hashlib
import logging
import math
import time
from dataclasses import dataclass, field

import numpy as np

from roadrank.arrays import Floats, Ints
from roadrank.errors import UserError, require
from roadrank.execution.choosing import Chooser
from roadrank.execution.learning import MOST_RUNS, Learner
from roadrank.execution.likeness import Likeness
from roadrank.execution.outcomes import rows_of
from roadrank.execution.report import Attempt, Report, report_of
from roadrank.ranking.ageing import run_weights
from roadrank.ranking.ranker import COST_EXPONENTS, Ranker, first_rows
from roadrank.results import recorded
from roadrank.results.testset import NO_RESULT, Result, TestSet
from roadrank.results.versions import version_ages
from roadrank.roads.geometry import Roads, lengths_m

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Test:
    """A test to run, and what is expected of it."""

    __test__ = False  # not a class for pytest to collect

    id: str
    road_points: list[list[float]]  # (x, y) in metres
    risk: float
    expected_s: float
    row: int = field(repr=False)
    asked_s: float = field(repr=False)


class Execution:
    """`ask` gives the next test, and `tell` records its result at once. Use it from one thread."""

    def __init__(
        self,
        suite: TestSet,
        ranker: Ranker,
        name: str,
        software: str = "",
        budget_s: float | None = None,
        max_tests: int | None = None,
    ) -> None:
        self._started_s = time.monotonic()
        runs = recorded.attempts(name)[0]
        self._stated = ranker.set_up.stated
        ranker = ranker.for_tests(suite, TestSet.of(runs[-1:]))
        self._name, self._software, self._model = name, software, ranker.model
        self.deadline_s = self._started_s + (
            math.inf if budget_s is None else budget_s
        )  # on `time.monotonic`
        self._runs_left = math.inf if max_tests is None else max_tests
        # Where only the number of runs is limited, a short one saves nothing.
        self._cost_exponent = COST_EXPONENTS[
            "apfdc" if budget_s is not None else "apfd" if max_tests else "balanced"
        ]
        suite = suite.take(first_rows(suite.ids, suite.roads))
        drivable = suite.valid & np.isfinite(lengths_m(suite.roads))
        require(bool(drivable.any()), "the suite has no test that is valid and has a usable road")
        self._left_out, self._suite = suite.ids[~drivable].tolist(), suite.take(drivable)
        self._tests, self._scores = (
            self._suite.records(),
            self._model.score(self._suite.roads, identify=True),
        )
        self._cost, self._timed, self._chooser, self._learner = self._replay(ranker, runs)
        self._before = self._chooser.outcomes.last.copy()
        self._attempts: list[Attempt] = []
        self._asked, self._open = (
            np.zeros(len(self._suite), np.int64),
            np.ones(len(self._suite), bool),
        )
        self._running: set[int] = set()
        self._sha256 = hashlib.sha256(self._model.onnx_bytes).hexdigest()

    def ask(self) -> Test | None:
        """None once nothing is left that fits the limits. A later result can still call for a rerun."""
        now_s = time.monotonic()
        clock_pace, own_pace = self._paces()
        fits = self._open & (now_s + np.nan_to_num(self._cost * clock_pace) < self.deadline_s)
        if self._runs_left < 1 or not fits.any():
            return None
        chances = self._chooser.chances(self._learner.first_risk, self._learner.rerun_risk)
        row = int(
            np.where(
                fits, self._chooser.values(chances) / self._cost**self._cost_exponent, -1
            ).argmax()
        )
        self._open[row], self._runs_left = False, self._runs_left - 1
        self._asked[row] += 1
        self._running.add(row)
        road = self._tests[row].road
        road = road[
            np.append(True, road[1:] != road[:-1])
        ]  # the simulators' splines refuse a repeated point
        points = np.column_stack([road.real, road.imag]).tolist()
        return Test(
            self._tests[row].id,
            points,
            float(chances[row]),
            float(self._cost[row] * own_pace),
            row,
            now_s,
        )

    def tell(
        self, test: Test, failed: bool | None, duration_s: float | None = None, error: str = ""
    ) -> None:
        """`failed` is None if the run ended in an error. Without `duration_s`, it is the time since `ask`."""
        if not (failed is None or isinstance(failed, bool | np.bool_)):
            raise UserError(f"failed must be True, False or None, not {failed!r}")
        require(test.row in self._running, f"the result of {test.id!r} has been told already")
        clock_s, outcome = (
            time.monotonic() - test.asked_s,
            NO_RESULT if failed is None else int(failed),
        )
        run = (
            self._tests[test.row]
            .without_result()
            ._replace(
                outcome=outcome,
                duration_s=clock_s if duration_s is None else float(duration_s),
                run_at=round(time.time(), 3),
                software=self._software,
                **self._stated,  # type: ignore[arg-type]
            )
        )
        recorded.add(
            self._name, [run], recorded.Prediction(test.risk, test.expected_s, self._sha256)
        )
        self._running.remove(test.row)
        ended_s = time.monotonic() - self._started_s
        self._attempts.append(Attempt(test.row, outcome, run.duration_s, clock_s, ended_s, error))
        is_first = self._chooser.outcomes.last[test.row] == NO_RESULT
        self._chooser.record(test.row, outcome, tonight=True)
        if failed is not None:
            self._open[test.row] = self._asked[test.row] == 1 and self._chooser.wants_rerun(
                test.row
            )
            self._learner.add(test.row, bool(failed), is_first)

    def report(self) -> Report:
        flaky = {a.row for a in self._attempts if self._chooser.outcomes.is_flaky(a.row)}
        clock_s = self._cost * self._paces()[0]
        about = {
            "software": self._software,
            "model": self._model.label,
            "simulated": bool(self._suite.simulated.any()),
        }
        return report_of(
            self._suite.ids.tolist(),
            self._before,
            self._attempts,
            flaky,
            clock_s,
            self._left_out,
            about,
        )

    def _replay(self, ranker: Ranker, runs: list[Result]) -> tuple[Floats, bool, Chooser, Learner]:
        """From all that is on record: each test's cost, whether that is in seconds, the chooser and the learner."""
        likeness = Likeness(self._suite.roads)
        chooser = Chooser(likeness, len(self._suite), bool(self._software))
        number_of = {id(run.road): number for number, run in enumerate(runs)}
        distinct, road = np.unique([number_of[id(run.road)] for run in runs], return_inverse=True)
        scores = self._model.score(Roads.of([runs[n].road for n in distinct]), identify=True).take(
            road.astype(int)
        )
        history = TestSet.of([run._replace(road=run.road[:0]) for run in runs])
        # This execution's version is the newest, even if it is an old one that is being tested again.
        first_runs = np.where(history.software == self._software, np.inf, history.run_at)
        age = version_ages(
            np.append(history.software, self._software), np.append(first_runs, np.inf)
        )[:-1]
        assert scores.signatures is not None and self._scores.signatures is not None
        rows = rows_of(runs, scores.signatures, self._suite.ids.tolist(), self._scores.signatures)
        for row, outcome, own_age in zip(rows, history.outcome.tolist(), age.tolist(), strict=True):
            if row >= 0:
                chooser.start_version(-own_age + len(runs))
                chooser.record(row, outcome)
        chooser.start_version(len(runs))

        done = np.flatnonzero(history.has_result)
        fitted = ranker.fitted(
            scores.take(done), history.failed[done], history.duration_s[done], _from_0(age[done])
        )
        first = np.sort(done[np.unique(road[done], return_index=True)[1]])
        if len(first):
            figures = (
                scores.take(first),
                history.failed[first],
                history.duration_s[first],
                _from_0(age[first]),
                None,
            )
            first = first[run_weights(*figures)[0] > 0.5]
            first = first[:: len(first) // MOST_RUNS + 1]
        learner = Learner(
            self._scores,
            likeness,
            [rows[n] for n in first],
            scores.basis[first],
            history.failed[first],
        )
        return (
            fitted.adaptation.predict(self._scores)[1],
            fitted.adaptation.seconds is not None,
            chooser,
            learner,
        )

    def _paces(self) -> tuple[float, float]:
        """Seconds on the clock, and seconds as the runner reports them, for a unit of cost. NaN while unknown."""
        if not (runs := [a for a in self._attempts[-30:] if a.outcome != NO_RESULT]):
            return math.nan, 1.0 if self._timed else math.nan
        cost = self._cost[[a.row for a in runs]].sum()
        return sum(a.clock_s for a in runs) / cost, sum(a.duration_s for a in runs) / cost


def _from_0(age: Ints) -> Ints:
    return np.unique(age, return_inverse=True)[1]
