"""Training and the gate on results with margins and no failure."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SHARED, needs_shared, stored

from roadrank.evaluation.significance import Comparison, gain


def contest(rng, lead, roads=120, runs=1):
    """Two noisy orders of the same roads. The runs of a road are exact copies."""
    nearness = rng.random(roads)
    first = nearness + (0.3 - lead) * rng.normal(size=roads)
    second = nearness + 0.3 * rng.normal(size=roads)
    road = np.arange(roads).repeat(runs)
    nothing = np.zeros(len(road), np.int64)
    return gain(Comparison(nothing > 0, road, nothing, first[road], second[road], nearness[road]))


@pytest.mark.slow
def test_equally_good_orders_are_rarely_called_different_and_a_better_one_mostly_is():
    rng = np.random.default_rng(0)
    assert np.mean([contest(rng, 0, runs=2).p_value < 0.05 for _ in range(150)]) < 0.09
    assert np.mean([contest(rng, 0.15).p_value < 0.05 for _ in range(20)]) > 0.8


def test_reruns_of_a_road_do_not_shrink_the_standard_error():
    once = contest(np.random.default_rng(1), 0.1)
    five_times = contest(np.random.default_rng(1), 0.1, runs=5)
    assert five_times.standard_error == pytest.approx(once.standard_error)


@pytest.mark.slow
def test_a_model_of_margins_is_promoted_and_one_of_wrong_margins_is_not(cli, results):
    pytest.importorskip("torch")
    tests = results.take(np.arange(300))
    margin = tests.length_m.copy()  # no model knows that short roads are the dangerous ones
    margin[:20] = np.nan
    mature = replace(tests, outcome=np.zeros(300, np.int8), min_oob_distance_m=margin)
    settings = ["trainer.folds=0", "trainer.max_epochs=20"]

    cli("train", f"data.path={stored(mature)}", *settings)
    verdict = cli("promote", 1)
    assert "Rank correlation" in verdict.out
    assert "APFD" not in verdict.out
    assert cli("prioritize", "set.parquet", "--json").json["target"] == "margin"

    cli("train", f"data.path={stored(replace(mature, min_oob_distance_m=-margin))}", *settings)
    assert "lower" in cli("promote", 2, "--data", stored(mature), code=1).out


@pytest.mark.slow
@needs_shared
def test_real_margins_are_learned_to_a_rank_correlation_of_095():
    pytest.importorskip("torch")
    import roadrank
    from roadrank.training.data import Dataset
    from roadrank.training.fitting import Tracking
    from roadrank.training.pipeline import train
    from roadrank.training.recipe import recipe_for

    results = roadrank.read(SHARED / "data" / "deepatash-logs.json.gz").results()
    dataset = Dataset.for_training(results, "geometry")
    model = train(recipe_for(["trainer.folds=0"]), dataset, Tracking("test"))
    assert model.learned_margins
    assert model.card.metrics["test_rank_correlation"] >= 0.95
