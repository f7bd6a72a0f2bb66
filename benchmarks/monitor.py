"""The monitor's false alarms and detections, on SensoDat's results and then scissor-towns'.

    python benchmarks/monitor.py DATA_FOLDER [DRAWS] [SEED]

Four models are each trained on a random half of SensoDat, and monitored on the other half. A night
runs 40 tests: random ones, or the riskiest of 200, as under a budget. Roads come again, and one run
in a hundred ends the wrong way. After 30 nights, 100 results of the other driver follow, chosen in
the same way.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
from held_out import trained_on

import roadrank
from roadrank.cli.output import print_table
from roadrank.monitoring.drift import diagnose
from roadrank.monitoring.observations import observe
from roadrank.ranking.scores import Scores

MODELS = 4
NIGHTS = 30
RUNS_A_NIGHT = 40
RUNS_AFTER_THE_CHANGE = 100
FLAKY_SHARE = 0.01

FOLDER = Path(sys.argv[1])
DRAWS = int(sys.argv[2]) if len(sys.argv) > 2 else 200
SENSODAT = roadrank.read(FOLDER / "sensodat-*.json").results()
TOWNS = roadrank.read(FOLDER / "scissor-towns.json").results()
RNG = np.random.default_rng(int(sys.argv[3]) if len(sys.argv) > 3 else 1)


def chosen(scores, count, by_budget):
    suite = RNG.choice(len(scores.logit), min(5 * count, len(scores.logit)), replace=False)
    if by_budget:
        suite = suite[np.argsort(-scores.logit[suite])]
    return suite[:count]


def play(model, tests, scores, towns_scores, by_budget, timed):
    """Whether any of the nights raised an alarm, and whether the change did."""
    rows = np.concatenate([chosen(scores, RUNS_A_NIGHT, by_budget) for _ in range(NIGHTS)])
    towns_rows = chosen(towns_scores, RUNS_AFTER_THE_CHANGE, by_budget)
    failed = np.append(tests.failed[rows], TOWNS.failed[towns_rows])
    failed ^= RNG.random(len(failed)) < FLAKY_SHARE
    duration_s = np.append(tests.duration_s[rows], TOWNS.duration_s[towns_rows])
    if not timed:
        duration_s[:] = np.nan
    run_scores = Scores.join([scores.take(rows), towns_scores.take(towns_rows)])
    observed = observe(model, run_scores, failed, duration_s)
    ends_of_nights = range(RUNS_A_NIGHT, len(rows) + 1, RUNS_A_NIGHT)
    false_alarm = any(diagnose(observed.take(slice(end))).drift for end in ends_of_nights)
    return false_alarm, bool(diagnose(observed).drift)


def main():
    alarms_by_case = {case: [] for case in itertools.product((False, True), (True, False))}
    for _ in range(MODELS):
        half = RNG.permutation(len(SENSODAT))[SENSODAT.road_number] % 2 == 0
        model = roadrank.load(trained_on(SENSODAT.take(half))).model
        monitored = SENSODAT.take(~half)
        scores = model.score(monitored.roads, identify=True)
        towns_scores = model.score(TOWNS.roads, identify=True)
        for (by_budget, timed), alarms in alarms_by_case.items():
            for _ in range(DRAWS // MODELS):
                alarms.append(play(model, monitored, scores, towns_scores, by_budget, timed))
    rows = [
        [*map(str, case), *(f"{share:.1%}" for share in np.mean(alarms, 0))]
        for case, alarms in alarms_by_case.items()
    ]
    print_table(["cut by a budget", "durations", "false alarms", "change caught"], rows)


if __name__ == "__main__":
    main()
