import itertools

import numpy as np
import pytest
from contests import called_different

from roadrank.evaluation.scoring import Scorer, compare_pairs
from roadrank.evaluation.significance import Gain, holm


@pytest.mark.slow
@pytest.mark.parametrize(
    "contest", [{}, {"seed_spread": 0.3}, {"runs": 4}, {"metric": "apfdc"}], ids=str
)
def test_equal_tools_are_seldom_called_different(contest):
    """At 5%, more than 15 of 160 has a chance of 1 in 150. Resampling suites gives over half."""
    assert called_different(160, roads=100, suites=10, **contest) <= 15 / 160


def test_a_better_tool_is_found():
    assert called_different(20, roads=300, suites=10, lead=0.8) >= 0.9


def test_holms_correction():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_a12_is_the_chance_of_scoring_higher(results):
    scorer = Scorer(results, np.arange(len(results)))
    rng = np.random.default_rng(0)
    tools = [
        scorer.summarize(name, [[scorer.score(rng.permutation(40)) for _ in range(9)]])
        for name in "ab"
    ]
    (pair,) = compare_pairs(tools, "apfd")
    scores = {tool.label: tool.figures["apfd"] for tool in tools}
    wins = [
        np.sign(a - b) / 2 + 0.5
        for a, b in itertools.product(scores[pair.first], scores[pair.second])
    ]
    assert pair.a12 == pytest.approx(np.mean(wins))


def test_a_gains_p_value_agrees_with_its_margin():
    influence = np.array([0.01, -0.02, 0.015])
    margin = Gain(0.5, 0.5, influence, degrees_of_freedom=7).margin(0.05)
    assert Gain(0.5 + margin, 0.5, influence, 7).p_value == pytest.approx(0.05)
    assert Gain(0.5 - margin, 0.5, influence, 7).p_value == pytest.approx(0.95)
    assert Gain(0.5, 0.5, influence * 0, 7).p_value == 1
