"""Correcting the order with the margins of a history.

A margin says more than an outcome, since it also tells passing runs apart. A logistic regression
fits the model's outputs to each run's nearness to failing. That fit changes the order as far as
it explains the margins better than the present order does. It never changes the mean risk.

The constants were chosen on the train and validation splits of the four sets that have margins.
`benchmarks/histories.py --margins` shows what they gain.
"""

import numpy as np

from roadrank.arrays import Floats
from roadrank.ranking import logistic
from roadrank.ranking.hypotheses import Normal, Weights
from roadrank.ranking.scores import Scores

# A nearness scatters less than an outcome does, so it counts as several: as 3 if it is pure noise,
# since an even spread has a third of a coin's variance, and as more if the model predicts it.
_OUTCOMES_PER_NOISY_MARGIN = 3
_MAX_OUTCOMES_PER_MARGIN = 12
_NOISE_VARIANCE = 1 / 12
# The chance, before the history is seen, that its margins follow another order than the present.
_OTHER_ORDER_PROBABILITY = 0.2
# The most that the new order counts. A margin is not quite the outcome, so that keeps a say.
_MAX_SHARE = 0.7

# The priors.
_INTERCEPT = Normal(0.0, 2.0)
_SLOPE_IF_SAME_ORDER = Normal(0.5, 0.7)
_SLOPE_IF_OTHER_ORDER = Normal(0.3, 0.3)
_HEAD_LOGIT = Normal(0.025, 0.15)
_SUM_OF_AUXILIARY_OUTPUTS = Normal(2.7, 3.1)


def refit_to_margins(
    weights: Weights, scores: Scores, nearness: Floats, evidence: Floats
) -> Weights:
    """Each road of `scores` has a nearness from 0 to 1, and counts `evidence` times."""
    logit = weights.apply(scores)
    head_count = scores.head_logits.shape[1]
    has_other_outputs = head_count or scores.auxiliary_outputs.size
    if not has_other_outputs or np.ptp(nearness) == 0 or np.ptp(logit) == 0:
        return weights

    priors = [_SLOPE_IF_OTHER_ORDER, *[_HEAD_LOGIT] * head_count]
    auxiliary_count = scores.auxiliary_outputs.shape[1]
    priors += [_SUM_OF_AUXILIARY_OUTPUTS.shared_among(auxiliary_count)] * auxiliary_count
    outputs = [logit, scores.head_logits, scores.auxiliary_outputs]
    counts = evidence * _outcomes_per_margin(logit, nearness, evidence)
    other_order = _fit(outputs, nearness, counts, priors)
    same_order = _fit([logit], nearness, counts, [_SLOPE_IF_SAME_ORDER])

    prior_odds = _OTHER_ORDER_PROBABILITY / (1 - _OTHER_ORDER_PROBABILITY)
    log_odds = other_order.log_evidence - same_order.log_evidence + np.log(prior_odds)
    share = _MAX_SHARE * float(logistic.sigmoid(log_odds))

    # The new order gets the spread of the present logits, so that the two can be mixed.
    _, slopes = np.split(other_order.weights, [1])
    other_logit = np.column_stack(outputs) @ slopes
    slopes = slopes * share * _spread(logit, evidence) / _spread(other_logit, evidence)
    (on_logit,), on_head_logits, on_auxiliary = np.split(slopes, [1, 1 + head_count])
    kept = 1 - share + on_logit
    mixed = Weights(
        intercept=kept * weights.intercept,
        logit=kept * weights.logit,
        head_logits=kept * weights.head_logits + on_head_logits,
        auxiliary_outputs=kept * weights.auxiliary_outputs + on_auxiliary,
    )
    mean_risk = float(np.average(logistic.sigmoid(logit), weights=evidence))
    shift = logistic.shift_to_mean(mixed.apply(scores), mean_risk, evidence)
    return mixed._replace(intercept=mixed.intercept + shift)


def _outcomes_per_margin(logit: Floats, nearness: Floats, evidence: Floats) -> float:
    """The inverse of the dispersion around the present order, as in a quasi-binomial model."""
    counts = _OUTCOMES_PER_NOISY_MARGIN * evidence
    intercept, slope = _fit([logit], nearness, counts, [_SLOPE_IF_SAME_ORDER]).weights
    fitted = logistic.sigmoid(intercept + slope * (logit - np.average(logit, weights=evidence)))
    variance_of_outcomes = evidence @ (fitted * (1 - fitted))
    # One noisy margin is assumed, since a line can fit a few exactly.
    squared_error = evidence @ (nearness - fitted) ** 2 + _NOISE_VARIANCE
    return min(float(variance_of_outcomes / squared_error), _MAX_OUTCOMES_PER_MARGIN)


def _fit(
    outputs: list[Floats], nearness: Floats, counts: Floats, priors: list[Normal]
) -> logistic.Posterior:
    """The weights are an intercept, and one for each column of `outputs`."""
    inputs, _ = logistic.centred_inputs(outputs, counts)
    mean, deviation = np.array([_INTERCEPT, *priors]).T
    return logistic.fit(inputs, nearness, mean, np.diag(deviation**-2), counts)


def _spread(values: Floats, evidence: Floats) -> float:
    return float(np.sqrt(np.cov(values, aweights=evidence, ddof=0)))
