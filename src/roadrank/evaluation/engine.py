"""The loop that `evaluate` and `compare` share: initialize a tool, send it suites, score them.

The words are the competition's. A sample is a history and the suites to order after it, and a
treatment is one tool's work on one suite. Tests are known by their rows in one pool of results.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Ints
from roadrank.evaluation.client import Answer, InvalidAnswer
from roadrank.evaluation.scoring import ScoredOrder, Scorer
from roadrank.ranking.model import Model
from roadrank.system import progress

# What a tool does with a sample's history, if it learns at all.
HISTORY = "history"  # it adapts to it
TRAINING = "training"  # it is trained on it

# Set by judgement. One time-out can be bad luck, but a tool that hangs would cost the full time-out
# for each of hundreds of suites.
MAX_TIMEOUTS_IN_A_ROW = 2

_REASONS_REPORTED = 5  # a tool's error message may differ each time, and would fill the report


@dataclass(frozen=True, eq=False)
class Sample:
    history: Ints
    suites: list[Ints]  # each in random order
    seed: int  # for the tool's own random choices


class Tool(ABC):
    """Whatever orders suites. Every call can raise InvalidAnswer."""

    label: str
    model: Model | None = None  # if the tool is one of roadrank's models
    learns_from: str | None = None  # HISTORY, TRAINING or nothing

    def initialize(self, sample: Sample) -> float:
        """Learns from the history. Returns the seconds that this took, or NaN if it is untimed."""
        return math.nan

    @abstractmethod
    def prioritize(self, suite: Ints) -> Answer: ...

    def select(self, suite: Ints) -> Answer | None:
        """None if the tool is not of a kind that selects."""
        return None


@dataclass(frozen=True)
class Plan:
    steps: Sequence[tuple[Tool, Sample]]  # which tool gets which sample, in the order to run
    retry_after_timeouts: bool  # whether a tool that hung is asked again in its next sample
    call_select: bool = False
    skip_suites_without_failure: bool = True


@dataclass
class Treatment:
    suite_number: int  # within its sample
    order: ScoredOrder  # after an invalid answer, the suite as it was drawn
    initialize_s: float
    prioritize_s: float = math.nan
    invalid: str = ""  # why the answer does not count
    selected: Ints | None = None  # rows, in the suite's order
    invalid_selection: str = ""


Treatments = dict[tuple[Tool, Sample], list[Treatment]]


def run(plan: Plan, scorer: Scorer, description: str) -> Treatments:
    """Gives the treatments of each step. `description` is the title of the progress bar."""
    callers = {tool: _ToolCaller(tool, plan, scorer) for tool, _ in plan.steps}
    treatments: Treatments = {}
    with progress.task(description, len(plan.steps)) as advance:
        for tool, sample in plan.steps:
            treatments[tool, sample] = callers[tool].run_sample(sample)
            advance()
    return treatments


def commonest_invalid(treatments: Iterable[Treatment]) -> dict[str, int]:
    """The commonest reasons for invalid answers, each with its count."""
    reasons: Counter[str] = Counter()
    for treatment in treatments:
        reasons.update(filter(None, (treatment.invalid, treatment.invalid_selection)))
    return dict(reasons.most_common(_REASONS_REPORTED))


class _ToolCaller:
    """Makes the calls to one tool, and counts its time-outs."""

    def __init__(self, tool: Tool, plan: Plan, scorer: Scorer) -> None:
        self._tool = tool
        self._plan = plan
        self._scorer = scorer
        self._timeouts_in_a_row = 0

    def run_sample(self, sample: Sample) -> list[Treatment]:
        if self._plan.retry_after_timeouts:
            self._timeouts_in_a_row = 0
        suites = {
            number: suite
            for number, suite in enumerate(sample.suites)
            if self._scorer.failed[suite].any() or not self._plan.skip_suites_without_failure
        }
        try:
            self._raise_if_hanging()
            initialize_s = self._tool.initialize(sample)
        except InvalidAnswer as error:
            self._count_timeout(error)
            return [
                Treatment(number, self._scorer.score(suite), math.nan, invalid=str(error))
                for number, suite in suites.items()
            ]

        treatments = []
        for number, suite in suites.items():
            treatment = self._prioritize(number, suite, initialize_s)
            if self._plan.call_select and not self._hanging:
                self._add_selection(treatment, suite)
            treatments.append(treatment)
        return treatments

    def _prioritize(self, number: int, suite: Ints, initialize_s: float) -> Treatment:
        try:
            self._raise_if_hanging()
            answer = self._tool.prioritize(suite)
        except InvalidAnswer as error:
            self._count_timeout(error)
            return Treatment(number, self._scorer.score(suite), initialize_s, invalid=str(error))
        self._timeouts_in_a_row = 0
        order = self._scorer.score(suite[answer.places])
        return Treatment(number, order, initialize_s, answer.took_s)

    def _add_selection(self, treatment: Treatment, suite: Ints) -> None:
        try:
            answer = self._tool.select(suite)
        except InvalidAnswer as error:
            treatment.invalid_selection = str(error)
            return
        if answer is not None:
            treatment.selected = suite[np.sort(answer.places)]

    @property
    def _hanging(self) -> bool:
        return self._timeouts_in_a_row >= MAX_TIMEOUTS_IN_A_ROW

    def _raise_if_hanging(self) -> None:
        if self._hanging:
            raise InvalidAnswer(
                f"it was not asked, after {MAX_TIMEOUTS_IN_A_ROW} time-outs in a row"
            )

    def _count_timeout(self, error: InvalidAnswer) -> None:
        if not self._hanging:
            self._timeouts_in_a_row = self._timeouts_in_a_row + 1 if error.timed_out else 0
