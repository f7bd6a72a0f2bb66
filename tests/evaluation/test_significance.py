import itertools

import numpy as np
import pytest
from contests import called_different

from roadrank.evaluation.significance import holm
from roadrank.evaluation.standings import Judge


@pytest.mark.parametrize(
    "contest", [{}, {"seed_spread": 0.3}, {"runs": 4}, {"metric": "apfdc"}], ids=str
)
def test_equal_tools_are_seldom_called_different(contest):
    """At 5%, more than 15 of 160 has a chance of 1 in 150. Resampling suites would give over half."""
    assert called_different(160, roads=100, suites=10, **contest) <= 15 / 160


def test_a_better_tool_is_found():
    assert called_different(20, roads=300, suites=10, lead=0.8) >= 0.9


def test_holms_correction():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_a12_is_the_chance_of_scoring_higher(results):
    judge, rng = Judge(results, np.arange(len(results))), np.random.default_rng(0)
    tools = [judge.standing(name, [[rng.permutation(40) for _ in range(9)]]) for name in "ab"]
    (pair,) = judge.pairs(tools)
    scores = {tool.label: tool.figures["apfd"] for tool in tools}
    wins = [
        np.sign(a - b) / 2 + 0.5
        for a, b in itertools.product(scores[pair.first], scores[pair.second])
    ]
    assert pair.a12 == pytest.approx(np.mean(wins))
