"""What a stored model already knows of the results on which it is evaluated."""

from collections.abc import Sequence

import numpy as np

from roadrank.arrays import Bools
from roadrank.ranking.model import Model
from roadrank.results.testset import TestSet

# Results are of another driver if they correlate less than this with the training results on the
# same roads. By judgement: reruns of which a tenth flip correlate at 0.8, and highway-env's results
# on SensoDat's roads at 0.2.
_SAME_DRIVER_CORRELATION = 0.7
# By judgement: with fewer roads, a few flaky reruns could look like another driver.
_MIN_ROADS_TO_TELL_DRIVERS_APART = 20


def near_training(model: Model, results: TestSet) -> Bools:
    """Which results are on one of the model's training roads, or on a near-twin of one."""
    return results.families.near_signatures(model.card.seen_signatures)


def leaky_out_of_fold(model: Model, results: TestSet) -> Bools:
    """The training roads whose out-of-fold score may come from a network that learned a near-twin.

    Only model files from before families have such scores.
    """
    leaky = np.zeros(len(results), bool)
    if not model.card.lineage.get("folds_keep_families"):
        trained_on = model.seen.contains(results.signatures)
        leaky[trained_on] = results.take(trained_on).families.has_relative
    return leaky


def learned_these_outcomes(model: Model, results: TestSet) -> bool:
    """Whether the results on its training roads may be of a driver that it was trained on.

    If so, it must rank those roads by its out-of-fold scores, and without a history. Adaptation
    draws on the network's auxiliary outputs, which have no out-of-fold form and could give the
    outcomes away. If not, it has nothing to give away, and ranks them as it would when served.
    """
    correlations = []
    for number in range(len(model.card.heads)):
        trained = model.for_head(number).trained_outcome(results.signatures)
        rows = np.isfinite(trained)
        if len(np.unique(results.road_number[rows])) < _MIN_ROADS_TO_TELL_DRIVERS_APART:
            continue
        if not (trained[rows].std() and results.failed[rows].std()):
            return True
        correlations.append(abs(np.corrcoef(trained[rows], results.failed[rows])[0, 1]))
    return not correlations or bool(max(correlations) >= _SAME_DRIVER_CORRELATION)


def unknown_training_notes(models: Sequence[Model]) -> list[str]:
    """A warning for each model that cannot say what it was trained on."""
    return [
        f"The roads that {model.label} was trained on are unknown. If these tests are among them, "
        "its scores are too optimistic."
        for model in models
        if model.training_roads_unknown
    ]
