"""A better judge of roads than the network, but too slow to serve: a stack of three opinions.

They are the network's own, a regression on the margins of a committee of stand-in drivers, and how
much the road bends. Their errors differ, so together they rank better than any one does.
"""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.evaluation.baselines import Shapes, rule_scores
from roadrank.ranking import logistic
from roadrank.roads.geometry import Roads
from roadrank.simulation.committee import committee_margins

# The baselines whose scores say how much a road bends.
_RULES = ("turning", "curvature")
# Keeps the logarithm of a straight road's score finite. By judgement: a bend that no car notices.
_LEAST_TURN_RAD = 0.05

# The prior deviations of a member's weight, of which the results' evidence picks one. They span
# the best values on the train and validation splits: 0.16 on SensoDat's, and 0.04 on rilast's.
_MEMBER_DEVIATIONS = (0.02, 0.04, 0.08, 0.16)
# By judgement: wide enough for any failure rate.
_INTERCEPT_DEVIATION = 3.0
# The prior mean of the stack's weights: the intercept, the network, the committee and each rule.
_NETWORK_ALONE = np.array([0.0, 1, 0, 0, 0])
# By judgement: some hundred results can overturn that prior.
_STACK_DEVIATION = 0.5


@dataclass(frozen=True)
class Opinions:
    """What is known of some roads without any result. Each column is standardised."""

    margins: Floats  # [roads, members]
    bends: Floats  # [roads, rules]

    @classmethod
    def of(cls, roads: Roads) -> "Opinions":
        shapes = Shapes.of(roads)
        turn_rad = np.column_stack([rule_scores(name, shapes) for name in _RULES])
        bends = np.log(turn_rad + _LEAST_TURN_RAD)
        return cls(_standardised(committee_margins(roads)), _standardised(bends))


@dataclass(frozen=True)
class Lessons:
    """The results of one set-up that a teacher learns from, in two halves that share no family."""

    road: Ints  # the row of each result's road among the opinions
    failed: Bools
    in_first_half: Bools
    held_out_logit: Floats  # from a network that learned only the other half


def teacher_logit(network_logit: Floats, opinions: Opinions, lessons: Lessons) -> Floats:
    """For every road of `opinions`. `network_logit` is from a network that learned all lessons."""
    held_out_committee = np.empty(len(lessons.road))
    for half in (lessons.in_first_half, ~lessons.in_first_half):
        logit = _committee_logit(opinions, lessons.road[~half], lessons.failed[~half])
        held_out_committee[half] = logit[lessons.road[half]]

    # The weights come from held-out logits, since each opinion flatters what it has learned.
    held_out = [lessons.held_out_logit, held_out_committee, opinions.bends[lessons.road]]
    inputs = _with_intercept(np.column_stack(held_out))
    weights = _regression(inputs, lessons.failed, _NETWORK_ALONE, _STACK_DEVIATION).weights

    committee = _committee_logit(opinions, lessons.road, lessons.failed)
    return _with_intercept(np.column_stack([network_logit, committee, opinions.bends])) @ weights


def _committee_logit(opinions: Opinions, road: Ints, failed: Bools) -> Floats:
    """For every road of `opinions`, from a regression on these results."""
    inputs = _with_intercept(opinions.margins)
    prior_mean = np.zeros(inputs.shape[1])
    fits = [
        _regression(inputs[road], failed, prior_mean, deviation) for deviation in _MEMBER_DEVIATIONS
    ]
    return inputs @ max(fits, key=lambda fit: fit.log_evidence).weights


def _regression(
    inputs: Floats, failed: Bools, prior_mean: Floats, deviation: float
) -> logistic.Posterior:
    deviations = np.append(_INTERCEPT_DEVIATION, np.full(len(prior_mean) - 1, deviation))
    return logistic.fit(inputs, failed.astype(float), prior_mean, np.diag(deviations**-2))


def _with_intercept(columns: Floats) -> Floats:
    return np.column_stack([np.ones(len(columns)), columns])


def _standardised(columns: Floats) -> Floats:
    return (columns - columns.mean(0)) / columns.std(0)
