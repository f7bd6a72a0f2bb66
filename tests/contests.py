"""Simulated contests between two tools, for the error rates of `compare`."""

from dataclasses import replace

import numpy as np

from roadrank.evaluation.standings import SIGNIFICANCE, Judge
from roadrank.results.testset import Result, TestSet


def called_different(
    draws, roads=400, suites=20, seeds=3, seed_spread=0.0, runs=1, tools=2, lead=0.0, metric="apfd"
):
    """The share of contests in which any pair differs beyond chance.

    A tool's score of a road is its skill if the road fails, plus errors of its own that every seed repeats, plus the
    seed's. `seed_spread` makes the skill vary by seed, and `lead` is added to the first tool's.
    """
    rng, road, alarms = np.random.default_rng(0), np.arange(roads).repeat(runs), 0
    blank = TestSet.of([Result(str(row), np.arange(3.0) + 0j, 0, 1.0) for row in range(len(road))])
    for _ in range(draws):
        failed = rng.random(roads) < 0.4
        pool = replace(
            blank,
            outcome=failed[road].astype(np.int8),
            duration_s=rng.uniform(20, 150, roads)[road],
        )
        judge, standings = Judge(pool, road, metric), []
        drawn = [rng.choice(len(road), min(100, roads // 2), replace=False) for _ in range(suites)]
        for tool in range(tools):
            skill = 1.3 + lead * (tool == 0) + seed_spread * rng.normal(size=(seeds, 1))
            scores = (
                skill * failed + rng.normal(size=roads) + 0.4 * rng.normal(size=(seeds, roads))
            )[:, road]
            orders = [[suite[np.argsort(-own[suite])] for suite in drawn] for own in scores]
            standings.append(judge.standing(str(tool), orders))
        alarms += any(pair.p_value <= SIGNIFICANCE for pair in judge.pairs(standings))
    return alarms / draws
