"""Fitting a model's risks and seconds to one driver's results, without touching the network."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.ranking import durations, logistic
from roadrank.ranking.model import Model, Scores
from roadrank.roads.identity import RoadIndex


class _Account(NamedTuple):
    """One idea of who drove a history: how likely it is beforehand, and a normal prior on the weights."""

    chance: float
    logit_weight: float
    trait_weight: float | Floats  # for all traits alike, or for each
    intercept_deviation: float
    logit_deviation: float
    trait_deviation: float | Floats


# The accounts are averaged by their evidence, so a short history moves little unless the model is plainly wrong on it.
_ACCOUNTS = [
    _Account(0.94, 1.0, 0.0, 0.3, 0.1, 0.01),  # the driver that the model was trained on
    _Account(0.02, 0.6, 0.0, 2.5, 0.3, 0.05),  # one like it, failing more or less often
    _Account(0.02, 0.05, 0.05, 2.5, 0.15, 0.25),  # another driver
    _Account(0.02, 0.05, 0.05, 2.5, 0.15, 0.8),  # another, whom the traits explain closely
]
# A longer history settles every weight by itself, so that fitting an account for each stand-in would only take time.
_SHORT_HISTORY_ROADS = 3000
# The model's opinion of a road counts as this many runs of it. Simulators mostly repeat themselves, so it is below 1.
_MODEL_RUNS = 0.3
# Where this share of the model's own roads in a history end as they did in training, they are the training results.
_SAME_RESULTS_FROM = 0.95


@dataclass(frozen=True)
class PastRuns:
    index: RoadIndex
    runs: Ints  # for each entry of the index
    failures: Ints


@dataclass(frozen=True)
class Adaptation:
    weights: Floats  # on `Scores.basis`
    seconds: Floats | None
    past: PastRuns | None = None
    size: int = 0  # usable results in the history
    own_seconds: bool = False  # whether the seconds come from the history, and not from the model's reference driver

    @property
    def knows_roads(self) -> bool:
        return self.past is not None

    def risk(self, scores: Scores) -> Floats:
        risk = logistic.sigmoid(scores.basis @ self.weights)
        if self.past is None or scores.signatures is None:
            return risk
        rows, entries = self.past.index.matches(scores.signatures)
        if not len(rows):
            return risk
        runs = np.bincount(rows, self.past.runs[entries], len(risk))
        failures = np.bincount(rows, self.past.failures[entries], len(risk))
        return (_MODEL_RUNS * risk + failures) / (_MODEL_RUNS + runs)


def unadapted(model: Model) -> Adaptation:
    weights = np.zeros(model.basis_size)
    weights[1] = 1
    return Adaptation(weights, None if model.card.seconds is None else np.array(model.card.seconds))


def adapt(model: Model, scores: Scores, failed: Bools, duration_s: Floats | None) -> Adaptation:
    """`failed` and `duration_s` cover the usable roads."""
    plain = unadapted(model)
    if not len(failed):
        return plain
    assert scores.signatures is not None
    prior = durations.BY_LENGTH if plain.seconds is None else plain.seconds
    own = None if duration_s is None else durations.fit(scores.effort, failed, duration_s, prior)
    seconds = plain.seconds if own is None else own
    new = ~_trained_on(model, scores.signatures, failed)
    if not new.any():
        return Adaptation(plain.weights, seconds, None, len(failed), own is not None)
    index = RoadIndex(scores.signatures[new])
    past = PastRuns(index, np.bincount(index.entry_of), np.bincount(index.entry_of[failed[new]], minlength=len(index)))
    # The runs of one road are close to one piece of evidence on the driver, however many they are.
    basis = np.empty((len(index), model.basis_size))
    basis[index.entry_of] = scores.basis[new]
    return Adaptation(_weights(basis, past.failures / past.runs), seconds, past, len(failed), own is not None)


def _trained_on(model: Model, signatures: Floats, failed: Bools) -> Bools:
    """The results that the model already holds. The same roads under another driver are news."""
    rows, entries = model.seen.matches(signatures)
    outcomes = np.zeros((len(model.seen), 2), bool)
    outcomes[model.seen.entry_of, model.card.seen_failed.astype(int)] = True
    repeated = np.bincount(rows, outcomes[entries, failed[rows].astype(int)], len(failed)) > 0
    same_driver = repeated.sum() >= _SAME_RESULTS_FROM * len(np.unique(rows))
    return repeated & same_driver


def _like_one_stand_in(traits: int) -> list[_Account]:
    """A few failures are enough to pick one of these, where they could not weigh all the traits.

    The last third of the traits say how far each stand-in strays on the whole.
    """
    return [
        _Account(0.003, 0.0, 2 * own, 2.5, 0.05, 0.05 + 0.7 * own) for own in np.eye(traits)[traits - traits // 3 :]
    ]


def _weights(basis: Floats, failed: Floats) -> Floats:
    traits, centre = basis.shape[1] - 2, np.append(0, basis[:, 1:].mean(0))
    centred, fits, evidence = basis - centre, [], []
    for account in _ACCOUNTS + (_like_one_stand_in(traits) if len(basis) <= _SHORT_HISTORY_ROADS else []):
        mean, deviations = np.empty((2, 2 + traits))
        mean[:2], mean[2:] = (account.logit_weight * centre[1], account.logit_weight), account.trait_weight
        deviations[:2], deviations[2:] = (account.intercept_deviation, account.logit_deviation), account.trait_deviation
        fitted, log_evidence = logistic.fit(centred, failed, mean, np.diag(np.power(deviations, -2)))
        fits.append(fitted)
        evidence.append(log_evidence + np.log(account.chance))
    belief = np.exp(np.array(evidence) - max(evidence))
    weights = belief @ np.array(fits) / belief.sum()
    weights[0] -= weights @ centre
    return weights
