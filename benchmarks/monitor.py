"""The monitor's false alarms and detections, on SensoDat's results and then scissor-towns'.

    python benchmarks/monitor.py DATA_FOLDER [DRAWS]

Four models are each trained on a random half of SensoDat, and monitored on the other half. A night runs 40 tests:
random ones, or the riskiest of 200, as under a budget. Roads come again, and one run in a hundred ends the wrong way.
After 30 nights, 100 results of the other driver follow, chosen in the same way.
"""

import sys
from pathlib import Path

import numpy as np
from held_out import trained_on

import roadrank
from roadrank.cli.output import print_table
from roadrank.monitoring import drift
from roadrank.ranking.model import Scores
from roadrank.roads.identity import road_numbers

FOLDER, DRAWS = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 200
SENSODAT, TOWNS = (
    roadrank.read(FOLDER / name).results() for name in ("sensodat-*.json", "scissor-towns.json")
)
RNG = np.random.default_rng(1)


def chosen(scores, count, by_budget):
    suite = RNG.choice(len(scores.basis), min(5 * count, len(scores.basis)), replace=False)
    return suite[np.argsort(-scores.basis[suite, 1]) if by_budget else slice(None)][:count]


def play(model, tests, scores, other_scores, by_budget, timed):
    """Whether any of the 30 nights raised an alarm, and whether the change did."""
    rows = np.concatenate([chosen(scores, 40, by_budget) for _ in range(30)])
    others = chosen(other_scores, 100, by_budget)
    failed = np.append(tests.failed[rows], TOWNS.failed[others]) ^ (RNG.random(1300) < 0.01)
    duration_s = np.append(tests.duration_s[rows], TOWNS.duration_s[others]) * (
        1 if timed else np.nan
    )
    observed = drift.observe(
        model, Scores.join([scores.take(rows), other_scores.take(others)]), failed, duration_s
    )
    so_far = (
        drift.Observed(*(column[:end] for column in vars(observed).values()))
        for end in range(40, 1201, 40)
    )
    return any(map(drift.signs_of_drift, so_far)), bool(drift.signs_of_drift(observed))


cases = {(by_budget, timed): [] for by_budget in (False, True) for timed in (True, False)}
for _ in range(4):
    half = RNG.permutation(len(SENSODAT))[road_numbers(SENSODAT.signatures)] % 2 == 0
    model, monitored = roadrank.load(trained_on(SENSODAT.take(half))).model, SENSODAT.take(~half)
    both_scores = [model.score(tests.roads, identify=True) for tests in (monitored, TOWNS)]
    for case, outcomes in cases.items():
        outcomes += [play(model, monitored, *both_scores, *case) for _ in range(DRAWS // 4)]
rows = [
    [*map(str, case), *(f"{share:.1%}" for share in np.mean(outcomes, 0))]
    for case, outcomes in cases.items()
]
print_table(["cut by a budget", "durations", "false alarms", "change caught"], rows)
