"""These files were written by the release that introduced their format. Add new ones, and never rewrite these."""

from pathlib import Path

import numpy as np
import pytest

import roadrank
from roadrank.training.recipe import recipe_for

HERE = Path(__file__).parent


def test_data_format_1():
    tests = roadrank.read(HERE / "data-1.parquet")
    assert tests.ids.tolist() == [f"simulated-0-{number}" for number in range(4)]
    assert tests.outcome.tolist() == [1, 0, 0, -1] and tests.origin == "simulated"
    assert tests.roads.counts.tolist() == [197] * 4 and tests.roads[0][0] == pytest.approx(95.343567 + 83.453315j)
    np.testing.assert_equal(tests.duration_s, [14.25, 14.45, 7.9, np.nan])
    np.testing.assert_equal(tests.risk_factor, [1.5, 0.7, np.nan, np.nan])
    assert tests.fingerprint == "3c3f6a0f5da35014"  # by which a registered version finds its data


def test_model_format_1_scores_as_it_did_and_knows_its_training_roads():
    tests, ranker = roadrank.read(HERE / "data-1.parquet"), roadrank.load(str(HERE / "model-1.onnx"))
    ranking = ranker.rank(tests)
    assert ranking.rows.tolist() == [0, 1, 3, 2]
    assert ranking.risk == pytest.approx([0.55629, 0.42346, 0.19186, 0.06621], abs=1e-4)
    assert ranking.duration_s == pytest.approx([12.816, 12.236, 12.655, 7.886], abs=0.01)
    assert ranker.model.seen.contains(tests.signatures).tolist() == [True, False, True, True]


def test_training_can_start_from_model_format_1():
    network = recipe_for([f"init={HERE / 'model-1.onnx'}", "model.width=4", "model.dilations=[1,2]"]).network
    assert (network().stem.weight == network().stem.weight).all()  # random weights would differ
