"""Simulated contests between two tools, for the error rates of `compare`."""

from dataclasses import replace

import numpy as np

from roadrank.evaluation.scoring import SIGNIFICANCE, Scorer, compare_pairs
from roadrank.results.result import Result
from roadrank.results.testset import TestSet


def called_different(
    draws, roads=400, suites=20, seeds=3, seed_spread=0.0, runs=1, tools=2, lead=0.0, metric="apfd"
):
    """The share of contests in which any pair of tools differs significantly.

    A tool's score of a road is its skill if the road fails, plus an error that every seed repeats,
    plus the seed's error. `seed_spread` makes the skill vary by seed, and `lead` is added to the
    first tool's skill.
    """
    rng = np.random.default_rng(0)
    road = np.arange(roads).repeat(runs)
    blank = TestSet.of([Result(str(row), np.arange(3.0) + 0j, 0, 1.0) for row in range(len(road))])
    alarms = 0
    for _ in range(draws):
        failed = rng.random(roads) < 0.4
        duration_s = rng.uniform(20, 150, roads)
        pool = replace(blank, outcome=failed[road].astype(np.int8), duration_s=duration_s[road])
        scorer = Scorer(pool, road, metric)
        drawn = [rng.choice(len(road), min(100, roads // 2), replace=False) for _ in range(suites)]
        tool_scores = []
        for tool in range(tools):
            skill = 1.3 + (lead if tool == 0 else 0) + seed_spread * rng.normal(size=(seeds, 1))
            by_road = (
                skill * failed + rng.normal(size=roads) + 0.4 * rng.normal(size=(seeds, roads))
            )
            orders = [
                [scorer.score(suite[np.argsort(-scores[suite])]) for suite in drawn]
                for scores in by_road[:, road]
            ]
            tool_scores.append(scorer.summarize(str(tool), orders))
        alarms += any(pair.p_value <= SIGNIFICANCE for pair in compare_pairs(tool_scores, metric))
    return alarms / draws
