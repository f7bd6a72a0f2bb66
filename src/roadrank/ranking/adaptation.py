"""Fitting a model's risks and durations to a history, without touching the network.

A history teaches three things: which kinds of road the driver fails on (hypotheses.py, margins.py),
how the very roads in it ended, and how long runs take (durations.py). `Ranker.adapted_to` is
the way in.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.ranking import durations, logistic
from roadrank.ranking.hypotheses import Weights, fit_weights
from roadrank.ranking.margins import refit_to_margins
from roadrank.ranking.model import Model
from roadrank.ranking.scores import Forecast, Scores
from roadrank.ranking.twins import shared_among_twins
from roadrank.results.target import nearness, percentiles
from roadrank.roads.identity import RoadIndex
from roadrank.system.threads import one_blas_thread

# The model's risk for a road counts as this many runs of it. Set by judgement: simulators mostly
# repeat themselves, so one run must outweigh the model.
_MODEL_RUNS = 0.3

# A history is of the driver that the model was trained on if this share of the training roads in
# it ended as they did in training. Set by judgement: it is below the 90% of the flakiest history
# in benchmarks/histories.py, and above the 50% of an unrelated driver that fails half its tests.
_SAME_DRIVER_AGREEMENT = 0.8
# This many agreeing roads are assumed, so that one flaky rerun does not look like a new driver.
_ASSUMED_AGREEING_ROADS = 5

# The chance that a history of passes alone had its failures left out. Chosen for the budgets of
# benchmarks/histories.py.
_FAILURES_LEFT_OUT = 0.8

# Under a model of margins, a failure counts as this many runs with a nearness of 1. By judgement:
# failures are rare there, so a road that has failed should come before all that have not.
_RUNS_PER_RARE_FAILURE = 1000


@dataclass(frozen=True)
class HistoryRuns:
    """The finished runs of a history, with one value for each run."""

    road_row: Ints  # the row of its road in the scores that come with the runs
    failed: Bools
    duration_s: Floats  # NaN if it is unknown or does not count
    weight: Floats  # from 0 to 1: how much the outcome counts
    margin: Floats  # see results/target.py; NaN if it was not measured

    def take(self, rows: Bools) -> "HistoryRuns":
        return HistoryRuns(
            road_row=self.road_row[rows],
            failed=self.failed[rows],
            duration_s=self.duration_s[rows],
            weight=self.weight[rows],
            margin=self.margin[rows],
        )


@dataclass(frozen=True)
class PastRoads:
    """The roads of a history, with the weighted number of runs and of failures on each.

    Under a model of margins, a run's nearness stands in for its failure.
    """

    index: RoadIndex
    runs_and_failures: Floats  # two rows, with a column for each entry of the index

    def blend(self, risk: Floats, signatures: Floats) -> Floats:
        """Moves the risk of each road that was run before towards its share of failures."""
        runs, failures = self.index.totals(signatures, self.runs_and_failures)
        if not runs.any():
            return risk
        return np.where(runs > 0, (_MODEL_RUNS * risk + failures) / (_MODEL_RUNS + runs), risk)


class _SummedRoads(NamedTuple):
    """A history's roads that have runs which count, with one road for each entry of their index."""

    rows: Ints  # in the history's scores
    signatures: Floats
    past: PastRoads


@dataclass(frozen=True)
class Adaptation:
    seconds: Floats | None  # see durations.py; None if neither model nor history has durations
    own_seconds: bool = False  # whether `seconds` was fitted to the history
    weights: Weights | None = None  # None leaves the model's logit as it is
    past_roads: PastRoads | None = None
    only_passes: bool = False  # whether the history has results that count, and no failure
    is_nearness: bool = False  # whether the model learned from margins alone
    size: int = 0  # the number of results in the history

    @property
    def knows_roads(self) -> bool:
        """Whether scores need their signatures."""
        return self.past_roads is not None

    def forecast(self, scores: Scores) -> Forecast:
        """For the usable roads only."""
        logit = scores.logit if self.weights is None else self.weights.apply(scores)
        risk = self._with_past_runs(logistic.sigmoid(logit), scores)

        # A failing run stops early. A history of passes alone lowers every risk, but if its
        # failures were only left out, the durations that follow from that would be too long.
        stop_chance = risk
        if self.is_nearness:
            stop_chance = np.zeros(len(risk))  # its driver hardly ever fails
        elif self.only_passes:
            model_risk = logistic.sigmoid(scores.logit)
            stop_chance = self._with_past_runs(_FAILURES_LEFT_OUT * model_risk, scores)

        seconds = durations.BY_LENGTH if self.seconds is None else self.seconds
        cost = durations.expected_s(seconds, scores.duration_terms, stop_chance)
        duration_s = np.full(len(cost), np.nan) if self.seconds is None else cost
        return Forecast(risk, duration_s, cost)

    def _with_past_runs(self, risk: Floats, scores: Scores) -> Floats:
        if self.past_roads is None or scores.signatures is None:
            return risk
        return self.past_roads.blend(risk, scores.signatures)


def unadapted(model: Model) -> Adaptation:
    """A head that learned no durations borrows the nearest head's, so that budgets still work."""
    timed = [head for head in (model.head, *model.card.heads) if head.seconds is not None]
    seconds = None
    if timed:
        nearest = model.head.set_up.nearest([head.set_up for head in timed])
        seconds = np.array(timed[nearest].seconds)
    return Adaptation(seconds, is_nearness=model.learned_margins)


@one_blas_thread()
def adapt(model: Model, scores: Scores, runs: HistoryRuns) -> Adaptation:
    reference_seconds = unadapted(model).seconds
    terms = scores.duration_terms.take(runs.road_row)
    fitted_seconds = durations.fit(terms, runs.failed, runs.duration_s, reference_seconds)

    weights = None
    past_roads = None
    if runs.weight.any() and not model.learned_margins:
        weights, past_roads = _fit_outcomes(model, scores, runs)

    measured = runs.take((runs.weight > 0) & (np.isfinite(runs.margin) | runs.failed))
    if np.isfinite(measured.margin).any():
        weights = _fit_margins(weights or Weights.unchanged(scores), scores, measured)
    if len(measured.failed) and model.learned_margins:
        past_roads = _past_nearness(weights or Weights.unchanged(scores), scores, measured)
    return Adaptation(
        seconds=reference_seconds if fitted_seconds is None else fitted_seconds,
        own_seconds=fitted_seconds is not None,
        weights=weights,
        past_roads=past_roads,
        only_passes=_has_only_passes(runs),
        is_nearness=model.learned_margins,
        size=len(runs.failed),
    )


def _has_only_passes(runs: HistoryRuns) -> bool:
    failed = runs.failed[runs.weight > 0]
    return len(failed) > 0 and not failed.any()


def _fit_outcomes(
    model: Model, scores: Scores, runs: HistoryRuns
) -> tuple[Weights | None, PastRoads]:
    rows, signatures, past = _sum_by_road(scores, runs, runs.failed.astype(float))
    run_count, failure_count = past.runs_and_failures
    failing_share, evidence = _means_and_evidence(signatures, past)

    trained_share = model.trained_outcome(signatures)
    disagreement = np.abs(failing_share - trained_share)  # NaN unless it is a training road
    same_driver = _agrees_with_training(disagreement, evidence)
    if same_driver:
        # Where a training road ended otherwise this time, its training run counts as well.
        training_runs = np.where(disagreement > 0.5, evidence, 0)
        run_count = run_count + training_runs
        failure_count = failure_count + training_runs * np.nan_to_num(trained_share)
        past = PastRoads(past.index, np.array([run_count, failure_count]))

    evidence = shared_among_twins(evidence, signatures)
    if same_driver:
        # The network has learned its training roads, so they say nothing new about the driver.
        evidence = np.where(np.isnan(trained_share), evidence, 0)

    informative = evidence > 0
    if not informative.any():
        return None, past
    weights = fit_weights(
        scores.take(rows[informative]), failing_share[informative], evidence[informative]
    )
    return weights, past


def _fit_margins(weights: Weights, scores: Scores, runs: HistoryRuns) -> Weights:
    rows, signatures, past = _sum_by_road(scores, runs, nearness(runs.margin, runs.failed))
    mean_nearness, evidence = _means_and_evidence(signatures, past)
    evidence = shared_among_twins(evidence, signatures)
    return refit_to_margins(weights, scores.take(rows), mean_nearness, evidence)


def _past_nearness(weights: Weights, scores: Scores, runs: HistoryRuns) -> PastRoads:
    """How near each road came to failing, on the scale of a model of margins.

    A history may hold only hard roads or only easy ones. So its runs keep the scores that the model
    gives them as a group, and swap those among themselves into the order of their margins.
    """
    predicted = logistic.sigmoid(weights.apply(scores))[runs.road_row]
    shares = nearness(runs.margin, runs.failed)
    ascending = np.sort(predicted)
    measured = np.interp(shares, percentiles(np.arange(len(shares), dtype=float)), ascending)
    measured[runs.failed] = 1.0
    weight = np.where(runs.failed, _RUNS_PER_RARE_FAILURE, 1) * runs.weight
    return _sum_by_road(scores, replace(runs, weight=weight), measured).past


def _means_and_evidence(signatures: Floats, past: PastRoads) -> tuple[Floats, Floats]:
    """For each entry of the index: the mean over its road's runs, and how much the entry counts.

    Noisy copies of one road can fill several entries, which the totals bring together. All runs of
    a road count as one piece of evidence about the driver, however many they are.
    """
    run_count, _ = past.runs_and_failures
    total_runs, total_failures = past.index.totals(signatures, past.runs_and_failures)
    return total_failures / total_runs, run_count / np.maximum(total_runs, 1)


def _sum_by_road(scores: Scores, runs: HistoryRuns, failure: Floats) -> _SummedRoads:
    run_count = np.bincount(runs.road_row, runs.weight)
    failure_count = np.bincount(runs.road_row, runs.weight * failure)
    rows = np.flatnonzero(run_count)

    assert scores.signatures is not None, "a history must be scored with identify=True"
    index = RoadIndex(scores.signatures[rows])
    sums = [np.bincount(index.entry_of, count[rows]) for count in (run_count, failure_count)]
    _, first_of_entry = np.unique(index.entry_of, return_index=True)
    rows = rows[first_of_entry]
    return _SummedRoads(rows, scores.signatures[rows], PastRoads(index, np.array(sums)))


def _agrees_with_training(disagreement: Floats, evidence: Floats) -> bool:
    trained_on = np.isfinite(disagreement)
    roads = evidence[trained_on].sum() + _ASSUMED_AGREEING_ROADS
    disagreeing_roads = evidence[trained_on] @ disagreement[trained_on]
    return bool(roads - disagreeing_roads >= _SAME_DRIVER_AGREEMENT * roads)
