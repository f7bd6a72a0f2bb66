from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import backwards, stored

import roadrank
from roadrank.errors import UserError
from roadrank.ranking.model import Model
from roadrank.roads.splits import split
from roadrank.training.incumbent import compare_with_incumbent
from roadrank.training.recipe import recipe_for

pytestmark = pytest.mark.slow


def compared(model, incumbent, results):
    thresholds = recipe_for([]).config.gate
    return compare_with_incumbent(model, incumbent, results, thresholds)


@pytest.fixture(scope="module")
def shipped():
    return roadrank.load("shipped").model


def test_a_good_model_is_ahead_of_a_poor_incumbent_even_with_its_history(trained, results):
    poor = Model((Path(__file__).parents[1] / "formats/model-1.onnx").read_bytes(), "poor")
    comparison = compared(Model(trained, "new"), poor, results)
    assert comparison.is_worth_promoting and "ahead beyond noise" in comparison.sentences()[1]
    assert comparison.result_count == split(results).test.sum()


def test_the_incumbent_gets_the_history_and_the_new_model_does_not(shipped, results):
    comparison = compared(shipped, shipped, results)
    assert comparison.beats_random_order and not comparison.is_worth_promoting
    assert comparison.incumbent_score.value > comparison.score.value
    assert "--history" in comparison.sentences()[1]


def test_a_model_worse_than_random_order_is_not_worth_promoting(shipped, results):
    comparison = compared(Model(backwards(), "new"), shipped, results)
    assert comparison.score.value < 0.5 and "do not promote" in comparison.sentences()[1]


def test_results_of_one_outcome_compare_nothing(shipped, results):
    with pytest.raises(UserError, match="too few results"):
        compared(shipped, shipped, results.take(results.failed))


def test_training_on_outcomes_that_mean_nothing_suggests_no_promotion(cli, results):
    some = results.take(np.arange(300))
    shuffled = replace(some, outcome=np.random.default_rng(0).permutation(some.outcome))
    printed = cli(
        "train", f"data.path={stored(shuffled)}", "trainer.max_epochs=1", "trainer.folds=0"
    )
    assert "The incumbent (shipped), given the same results as a history, has 0." in printed.out
    assert "do not promote" in printed.out and "roadrank promote" not in printed.err
