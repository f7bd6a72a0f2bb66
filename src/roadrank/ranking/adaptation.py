"""Fitting a model's risks and seconds to one driver's results, without touching the network."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.ranking import ageing, drivers, durations, logistic
from roadrank.ranking.model import Model, Scores
from roadrank.roads.identity import RoadIndex

# The model's opinion of a road counts as this many runs of it. Simulators mostly repeat themselves, so it is below 1.
_MODEL_RUNS = 0.3
# Where the model's training roads end as they did in training this often, a history is of the same driver.
_SAME_DRIVER_FROM = 0.8
_AGREEING_ROADS = 5  # assumed beforehand, so that a few flaky reruns do not pass for another driver
_LEFT_OUT = 0.8  # the chance that a history of passes alone had its failures left out


@dataclass(frozen=True)
class PastRuns:
    index: RoadIndex
    counts: Floats  # [2, entries of the index]: runs and failures


@dataclass(frozen=True)
class Adaptation:
    weights: Floats  # on `Scores.basis`
    seconds: Floats | None
    past: PastRuns | None = None
    size: int = 0  # usable results in the history
    own_seconds: bool = False  # whether the seconds come from the history, and not from the model's reference driver
    only_passes: bool = False

    @property
    def knows_roads(self) -> bool:
        return self.past is not None

    def predict(self, scores: Scores) -> tuple[Floats, Floats]:
        """Each usable road's risk and cost. The cost is in seconds if `seconds` is known."""
        risk = stopping = logistic.sigmoid(scores.basis @ self.weights)
        if self.only_passes:  # the failures may just have been left out, and they stop early
            stopping = _LEFT_OUT * logistic.sigmoid(scores.basis[:, 1])
        if self.past is not None and scores.signatures is not None:
            runs, failures = self.past.index.totals(scores.signatures, self.past.counts)
            if runs.any():
                risk, stopping = (_MODEL_RUNS * np.array([risk, stopping]) + failures) / (
                    _MODEL_RUNS + runs
                )
        seconds = durations.BY_LENGTH if self.seconds is None else self.seconds
        return risk, durations.expected_s(seconds, scores.duration_terms, stopping)


def unadapted(model: Model) -> Adaptation:
    weights = np.zeros(model.basis_size)
    weights[1] = 1
    # A driver whose results had no durations borrows those of the nearest, or a budget could not be kept.
    timed = [driver for driver in (model.head, *model.card.heads) if driver.seconds is not None]
    nearest = (
        timed[model.head.set_up.nearest([driver.set_up for driver in timed])] if timed else None
    )
    return Adaptation(weights, np.array(nearest.seconds) if nearest else None)


def adapt(
    model: Model,
    scores: Scores,
    failed: Bools,
    duration_s: Floats | None,
    age: Ints | None = None,
    weight: Floats | None = None,
) -> Adaptation:
    """The arrays cover the usable roads. `age` is that of each run's software version, and 0 for the newest."""
    plain = unadapted(model)
    if not len(failed):
        return plain
    assert scores.signatures is not None
    duration_s = np.full(len(failed), np.nan) if duration_s is None else duration_s
    weights: Floats = np.ones((2, len(failed)))
    if weight is not None:
        weights[0] = weight
    if age is not None and age.any():
        weights = ageing.run_weights(scores, failed, duration_s, age, plain.seconds)
    own = durations.fit(
        scores.duration_terms, failed, np.where(weights[1], duration_s, np.nan), plain.seconds
    )

    index = RoadIndex(scores.signatures)
    counts = np.array(
        [np.bincount(index.entry_of, each) for each in (weights[0], weights[0] * failed)], float
    )
    entries = scores.take(np.unique(index.entry_of, return_index=True)[1])
    assert entries.signatures is not None
    runs, failures = index.totals(entries.signatures, counts)
    # The runs of one road are close to one piece of evidence on the driver, however many they are.
    evidence, failing = counts[0] / np.maximum(runs, 1), failures / np.maximum(runs, 1e-12)

    trained_failing = model.trained_outcome(entries.signatures)
    seen, trained_failing = np.isfinite(trained_failing), np.nan_to_num(trained_failing)
    agreeing = evidence[seen] @ (1 - np.abs(failing - trained_failing)[seen])
    if agreeing + _AGREEING_ROADS >= _SAME_DRIVER_FROM * (evidence[seen].sum() + _AGREEING_ROADS):
        # The network has learned these roads, so they say nothing new of the driver, whichever way they ended this
        # time. Where they ended otherwise, the training run counts beside the new ones.
        differs = seen & (np.abs(failing - trained_failing) > 0.5)
        counts += differs * evidence * [np.ones(len(index)), trained_failing]
        evidence = evidence * ~seen
    rows = evidence > 1e-3
    fitted = plain.weights
    if rows.any():
        fitted = drivers.fit(
            entries.basis[rows], scores.drivers, failing[rows], evidence[rows]
        ).weights
    seconds = plain.seconds if own is None else own
    return Adaptation(
        fitted,
        seconds,
        PastRuns(index, counts),
        len(failed),
        own is not None,
        not failed[weights[0] > 0.5].any(),
    )
