"""From a history's outcomes to weights on a model's logit and traits, by averaging over hypotheses about its driver.

A history is rarely a fair sample. A budget leaves mostly failures, and some teams keep nothing else. The contrast
between failing and passing roads survives such a choice and the share of failures does not, so the two are trusted
separately.
"""

from typing import NamedTuple

import numpy as np

from roadrank.arrays import Floats
from roadrank.ranking import logistic


class _Hypothesis(NamedTuple):
    """Its prior probability, and the mean and deviation of a normal prior on each kind of weight."""

    chance: float
    intercept_deviation: float
    logit: tuple[float, float]
    known: tuple[
        float | Floats, float | Floats
    ]  # on the logits of the model's drivers: for all alike, or for each
    traits: tuple[float | Floats, float | Floats]


# They are averaged by their evidence, so a short history moves little unless the model is plainly wrong on it.
_HYPOTHESES = [
    _Hypothesis(
        0.83, 0.2, (1.0, 0.1), (0, 0.01), (0, 0.01)
    ),  # the driver that the model was trained on
    _Hypothesis(0.07, 0.25, (0.35, 0.2), (0, 0.01), (0, 0.01)),  # one like it, but less predictable
    _Hypothesis(
        0.05, 2.5, (0.6, 0.3), (0, 0.05), (0, 0.05)
    ),  # one like it, failing more or less often
    _Hypothesis(0.02, 2.5, (0, 0.2), (0.1, 0.1), (0.25, 0.3)),  # another driver
    _Hypothesis(
        0.015, 2.5, (0, 0.2), (0.05, 0.3), (0.2, 1.3)
    ),  # another, whom the traits explain closely
]
# A longer history settles every weight by itself, so that a hypothesis for each stand-in would only take time.
_SHORT_HISTORY_ROADS = 3000
# Few drivers fail more often than the first of these, so a history that does was probably selected.
_SELECTED_SHARE = (0.72, 0.87)
_TELLING_PASSES = 40  # many passes show that it was not
# A logit beyond this mostly comes from a corner, where the traits mean nothing. It would sway a short history.
_CORNER_LOGIT, _OUTWEIGHING_ROADS = 15.0, 40


class Fit(NamedTuple):
    weights: Floats
    log_evidence: float


def fit(
    basis: Floats, known: int, failed: Floats, counts: Floats, maybe_selected: bool = True
) -> Fit:
    """`failed` is each road's share of failing runs, and `counts` its weight as evidence.

    `known` is how many known drivers' logits the basis holds.
    """
    if len(basis) < _OUTWEIGHING_ROADS:
        counts = np.where(basis[:, 1] < _CORNER_LOGIT, counts, 1e-6)
    share, passes = np.average(failed, weights=counts), counts @ (1 - failed)
    selected = float(
        np.interp(share, _SELECTED_SHARE, (0, 1)) * np.exp(-((passes / _TELLING_PASSES) ** 2))
    )
    selected *= maybe_selected
    traits, centre = basis.shape[1] - 2 - known, np.append(0, np.average(basis[:, 1:], 0, counts))
    centred, fits, evidence = basis - centre, [], []
    priors = _HYPOTHESES + _like_one_known(known)
    for prior in priors + (
        _like_one_stand_in(traits) if len(basis) <= _SHORT_HISTORY_ROADS else []
    ):
        mean, deviations = np.empty((2, len(centre)))
        mean[0], deviations[0] = (
            prior.logit[0] * centre[1],
            prior.intercept_deviation + 6 * selected,
        )
        mean[1], deviations[1] = prior.logit
        mean[2 : 2 + known], deviations[2 : 2 + known] = prior.known
        mean[2 + known :], deviations[2 + known :] = prior.traits
        fitted, log_evidence = logistic.fit(centred, failed, mean, np.diag(deviations**-2), counts)
        fits.append(fitted)
        evidence.append(log_evidence + np.log(prior.chance))
    belief = np.exp(np.array(evidence) - max(evidence))
    weights = belief @ np.array(fits) / belief.sum()
    weights[0] -= weights @ centre
    if selected:
        own, plain = np.average(
            logistic.sigmoid(np.array([basis @ weights, basis[:, 1]])), 1, counts
        ).tolist()
        weights[0] += logistic.shift_to_mean(
            basis @ weights, own - selected * max(own - plain, 0), counts
        )
    return Fit(weights, max(evidence) + float(np.log(belief.sum())))


def _like_one_known(known: int) -> list[_Hypothesis]:
    """The driver is near one that the model has a head for, though it may fail more or less often."""
    return [
        _Hypothesis(0.002, 2.5, (0, 0.05), (own, 0.03 + 0.3 * own), (0, 0.03))
        for own in np.eye(known)
    ]


def _like_one_stand_in(traits: int) -> list[_Hypothesis]:
    """A few failures are enough to pick one of these, where they could not weigh all the traits.

    The last third of the traits say how far each stand-in strays on the whole.
    """
    strays = np.eye(traits)[traits - traits // 3 :]
    return [
        _Hypothesis(0.001, 2.5, (0, 0.05), (0, 0.05), (1.2 * own, 0.05 + 0.7 * own))
        for own in strays
    ]
