"""Fitting a logistic regression on a model's outputs to the outcomes of a history.

One prior cannot suit both a history that confirms the model and one that contradicts it. So the
regression is fitted under several hypotheses about the driver, each of which is a prior on its
weights, and the fits are averaged by how well they explain the history. A short history then
changes little unless the model is plainly wrong about it.

All priors here were chosen on the train and validation splits: by benchmarks/histories.py, and for
new drivers also on simulated lane keepers of kinds that the network was not pre-trained on.
docs/ordering.md lists what each hypothesis gains.
"""

from typing import NamedTuple

import numpy as np

from roadrank.arrays import Floats
from roadrank.ranking import logistic
from roadrank.ranking.scores import Scores


class Weights(NamedTuple):
    """A linear function from a road's scores to its log odds of failing."""

    intercept: float
    logit: float
    head_logits: Floats
    auxiliary_outputs: Floats

    @classmethod
    def unchanged(cls, scores: Scores) -> "Weights":
        """Those that give the model's own logit."""
        on_head_logits = np.zeros(scores.head_logits.shape[1])
        on_auxiliary = np.zeros(scores.auxiliary_outputs.shape[1])
        return cls(0.0, 1.0, on_head_logits, on_auxiliary)

    def apply(self, scores: Scores) -> Floats:
        return (
            self.intercept
            + self.logit * scores.logit
            + scores.head_logits @ self.head_logits
            + scores.auxiliary_outputs @ self.auxiliary_outputs
        )


class Normal(NamedTuple):
    """A prior on a group of weights. A single number holds for each weight of the group."""

    mean: float | Floats
    deviation: float | Floats

    def shared_among(self, count: int) -> "Normal":
        """The prior on each of `count` independent weights whose sum has this one."""
        count = max(count, 1)
        return Normal(self.mean / count, self.deviation / np.sqrt(count))


class _Hypothesis(NamedTuple):
    probability: float  # before the history is seen
    intercept_deviation: float
    logit: Normal
    head_logits: Normal
    auxiliary_outputs: Normal  # on the sum of their weights, as models have different numbers


_EXPECTED_DRIVER = _Hypothesis(
    probability=0.68,
    intercept_deviation=0.2,
    logit=Normal(1.0, 0.1),
    head_logits=Normal(0, 0.01),
    auxiliary_outputs=Normal(0, 0.05),
)
_LESS_PREDICTABLE_DRIVER = _Hypothesis(
    probability=0.06,
    intercept_deviation=0.25,
    logit=Normal(0.35, 0.2),
    head_logits=Normal(0, 0.01),
    auxiliary_outputs=Normal(0, 0.05),
)
# A history of one outcome alone fits this as well as it fits a new driver. So this must be much the
# likelier, or such a history would change the order for no reason.
_OTHER_FAILURE_RATE = _Hypothesis(
    probability=0.18,
    intercept_deviation=2.5,
    logit=Normal(0.6, 0.3),
    head_logits=Normal(0, 0.05),
    auxiliary_outputs=Normal(0, 0.25),
)
# A new driver, which fails about where the stand-in drivers stray. A few results can show this.
_NEW_DRIVER = _Hypothesis(
    probability=0.035,
    intercept_deviation=2.5,
    logit=Normal(0, 0.2),
    head_logits=Normal(0.1, 0.1),
    auxiliary_outputs=Normal(7, 3),
)
# The same with wide priors, under which a long history can settle each weight.
_UNUSUAL_NEW_DRIVER = _Hypothesis(
    probability=0.035,
    intercept_deviation=2.5,
    logit=Normal(0, 0.2),
    head_logits=Normal(0.05, 0.3),
    auxiliary_outputs=Normal(7, 12),
)

# A history in which more than the first share of the roads fail may have been selected, and one
# with more than the second surely was. No public set has more than 58% of failures.
_SELECTED_SHARES = (0.72, 0.87)
# Many passes show that the failures were not picked out. This many leave 1/e of the suspicion.
# Set by judgement, since no public driver fails often enough to measure it on.
_PASSES_OF_AN_UNSELECTED_HISTORY = 40


def fit_weights(scores: Scores, failing_share: Floats, evidence: Floats) -> Weights:
    """Each road of `scores` has its share of failing runs, and counts `evidence` times."""
    outputs = [scores.logit, scores.head_logits, scores.auxiliary_outputs]
    inputs, centre = logistic.centred_inputs(outputs, evidence)
    mean_logit = float(np.average(scores.logit, weights=evidence))
    head_count = scores.head_logits.shape[1]

    fits = []
    log_beliefs = []
    for hypothesis in _hypotheses(head_count):
        mean, precision = _prior(hypothesis, scores, mean_logit)
        posterior = logistic.fit(inputs, failing_share, mean, precision, evidence)
        fits.append(posterior.weights)
        log_beliefs.append(posterior.log_evidence + np.log(hypothesis.probability))
    beliefs = np.exp(np.array(log_beliefs) - max(log_beliefs))
    averaged = np.average(fits, axis=0, weights=beliefs)

    (intercept,), slopes = np.split(averaged, [1])
    (on_logit,), on_head_logits, on_auxiliary = np.split(slopes, [1, 1 + head_count])
    weights = Weights(intercept - slopes @ centre, on_logit, on_head_logits, on_auxiliary)
    return _correct_for_selection(weights, scores, failing_share, evidence)


def _hypotheses(head_count: int) -> list[_Hypothesis]:
    # The driver may be like that of any one head, though it may fail more or less often.
    like_one_head = [
        _Hypothesis(
            probability=0.002,
            intercept_deviation=2.5,
            logit=Normal(0, 0.05),
            head_logits=Normal(is_this_head, 0.03 + 0.3 * is_this_head),
            auxiliary_outputs=Normal(0, 0.15),
        )
        for is_this_head in np.eye(head_count)
    ]
    return [
        _EXPECTED_DRIVER,
        _LESS_PREDICTABLE_DRIVER,
        _OTHER_FAILURE_RATE,
        _NEW_DRIVER,
        _UNUSUAL_NEW_DRIVER,
        *like_one_head,
    ]


def _prior(hypothesis: _Hypothesis, scores: Scores, mean_logit: float) -> tuple[Floats, Floats]:
    """The mean and the precision matrix of the weights, in the order of the fields of `Weights`."""
    intercept = Normal(hypothesis.logit.mean * mean_logit, hypothesis.intercept_deviation)
    auxiliary_count = scores.auxiliary_outputs.shape[1]
    groups = [
        (intercept, 1),
        (hypothesis.logit, 1),
        (hypothesis.head_logits, scores.head_logits.shape[1]),
        (hypothesis.auxiliary_outputs.shared_among(auxiliary_count), auxiliary_count),
    ]
    mean = np.concatenate([np.full(size, group.mean, float) for group, size in groups])
    deviation = np.concatenate([np.full(size, group.deviation, float) for group, size in groups])
    return mean, np.diag(deviation**-2)


def _correct_for_selection(
    weights: Weights, scores: Scores, failing_share: Floats, evidence: Floats
) -> Weights:
    """Takes back the rise in the failure rate, as far as the history looks selected.

    A budget leaves mostly failures, and some teams keep nothing else. Such a history still shows
    how failing roads differ from passing ones, but not how many roads fail.
    """
    share = np.average(failing_share, weights=evidence)
    passes = evidence @ (1 - failing_share)
    suspicion = float(np.interp(share, _SELECTED_SHARES, (0, 1)))
    suspicion *= float(np.exp(-((passes / _PASSES_OF_AN_UNSELECTED_HISTORY) ** 2)))
    if not suspicion:
        return weights

    fitted_logit = weights.apply(scores)
    fitted_rate = np.average(logistic.sigmoid(fitted_logit), weights=evidence)
    model_rate = np.average(logistic.sigmoid(scores.logit), weights=evidence)
    excess_rate = suspicion * (fitted_rate - model_rate)
    if excess_rate <= 0:
        return weights
    shift = logistic.shift_to_mean(fitted_logit, float(fitted_rate - excess_rate), evidence)
    return weights._replace(intercept=weights.intercept + shift)
