"""Is a sweep worth running? Its winner against the untuned recipe, on results that neither saw.

    python benchmarks/sweep_gain.py DATA_FOLDER [--design] [--seeds 5] [--sets NAME...]

For each set and seed, a third of the results is kept aside, and the real sweep gets at most 500 of
the others. The winner and the untuned recipe are then trained as `train` would, and scored on what
was kept aside. `--design` takes other seeds, and compares the leads that could be asked of a trial
before it replaces the untuned recipe. All runs in this process, and a stopped run resumes.
"""

import argparse
import json
import os
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import stats

import roadrank
from roadrank.cli.output import print_table
from roadrank.evaluation.jackknife import SIGNIFICANCE, estimate
from roadrank.execution.highway_car import Car, result_of
from roadrank.results.testset import TestSet
from roadrank.roads.splits import folds, groups
from roadrank.training import hardware
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking, predict
from roadrank.training.pipeline import fit_fold
from roadrank.training.recipe import recipe_for
from roadrank.tuning.ranked_trials import MIN_LEAD, best_first
from roadrank.tuning.sweep import sweep

# Each set's file, and how it is split.
SETS = {
    "sensodat-ambiegen": ("sensodat-ambiegen.json", "geometry"),
    "sensodat-frenetic": ("sensodat-frenetic.json", "geometry"),
    "scissor-sample": ("scissor-sample", "geometry"),
    "scissor-towns": ("scissor-towns.json", "geometry"),
    "rilast": ("rilast.json.gz", "campaign"),
    "frenetic": ("frenetic.json.gz", "geometry"),
    "frenetic-logs": ("frenetic-logs.json.gz", "geometry"),
    "deepatash-logs": ("deepatash-logs.json.gz", "geometry"),
    "highway-env": ("sensodat-*.json", "geometry"),  # only its roads, which are driven again
}
FIRST_DESIGN_SEED = 100
DESIGN_LEADS = (0.0, 0.5, 1.0, 2.0)  # in standard errors
# These keep the whole within 20 minutes of one core.
TRIALS = 8
MAX_GIVEN_RESULTS = 500

FOLDER = Path("outputs", "sweep-gain")


class ThisProcess:
    """In place of a sweep's workers, each of which would import torch again."""

    def __init__(self, recipe, results, *_):
        self.results = results

    def size(self):
        return 1

    def submit(self, work):
        future = Future()
        future.set_result(work(self.results))
        return future

    def close(self):
        pass


@cache
def results_of(name, data_folder):
    file_name, _ = SETS[name]
    results = roadrank.read(data_folder / file_name).results()
    if name != "highway-env":
        return results
    runs = [result_of(run.id, run.road, Car()) for run in results.records()]
    return TestSet.of(runs)


def given_and_kept_aside(results, split_by, seed):
    is_aside = folds(results, 3, seed, split_by) == 0
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(~is_aside))
    has_twin_given = results.families.near(~is_aside)
    return np.sort(shuffled[:MAX_GIVEN_RESULTS]), np.flatnonzero(is_aside & ~has_twin_given)


def measure(results, split_by, seed, leads):
    """The untuned recipe's score, and the gain of the sweep's winner under each least lead."""
    given_rows, aside_rows = given_and_kept_aside(results, split_by, seed)
    given = Dataset(results.take(given_rows), split_by)
    aside = Dataset(results.take(aside_rows), split_by)
    overrides = [f"seed={seed}", f"data.split_by={split_by}", f"sweep.trials={TRIALS}"]
    with patch("roadrank.tuning.scheduling.start_workers", ThisProcess):
        swept = sweep(overrides, given)

    whole_target = Dataset(results, split_by).target
    aside_heads = np.array([set_up.nearest(given.set_ups) for set_up in aside.set_ups])[aside.head]

    @cache
    def score_aside(*trial_overrides):
        recipe = recipe_for([*overrides, *trial_overrides])
        network = fit_fold(recipe, given, given.splits.development, Tracking("benchmark"))
        examples = aside.examples(recipe.config.features, hardware.device(recipe.trainer))
        examples = examples.with_targets({"head": aside_heads})
        logit = predict(network, examples, np.arange(len(aside_rows)))
        return estimate(
            lambda kept: whole_target.score(aside_rows[kept], logit[kept], aside_heads[kept]),
            groups(aside.results, split_by),
        )

    untuned = score_aside()
    by_lead = {}
    for lead in leads:
        winner, *_ = best_first(swept.summary.ranked, swept.recipe.config.sweep, lead)
        gain = score_aside(*winner.overrides).minus(untuned)
        by_lead[str(lead)] = {
            "kept": winner.is_untuned,
            "promised": winner.lead.value if winner.lead else 0.0,
            "gain": gain.value,
            "worse": gain.value < 0 and gain.p_value() > 1 - SIGNIFICANCE,
        }
    return {"metric": whole_target.kind.metric_title, "untuned": untuned.value, "by_lead": by_lead}


def measured(name, data_folder, seed, leads):
    path = FOLDER / f"{name}-{seed}-{recipe_for([]).digest}.json"
    if not path.exists():
        _, split_by = SETS[name]
        figures = measure(results_of(name, data_folder), split_by, seed, leads)
        path.write_text(json.dumps(figures))
    return json.loads(path.read_text())


def row_of(name, sweeps, lead):
    winners = [each["by_lead"][str(lead)] for each in sweeps]
    gains = [winner["gain"] for winner in winners]
    margin = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
    return [
        name,
        "/".join(sorted({each["metric"] for each in sweeps})),
        f"{np.mean([each['untuned'] for each in sweeps]):.3f}",
        f"{np.mean(gains):+.4f} ± {margin:.4f}",
        f"{np.mean([winner['promised'] for winner in winners]):+.4f}",
        f"{sum(winner['kept'] for winner in winners)} of {len(winners)}",
        str(sum(winner["worse"] for winner in winners)),
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--design", action="store_true")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    arguments = parser.parse_args()
    first_seed = FIRST_DESIGN_SEED if arguments.design else 0
    leads = DESIGN_LEADS if arguments.design else [MIN_LEAD]

    FOLDER.mkdir(parents=True, exist_ok=True)
    os.environ["ROADRANK_HOME"] = str(FOLDER / "home")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    sweeps = {name: [] for name in arguments.sets}
    for seed in range(first_seed, first_seed + arguments.seeds):
        for name in arguments.sets:
            sweeps[name].append(measured(name, arguments.data_folder, seed, leads))
    sweeps["all"] = [each for of_set in sweeps.values() for each in of_set]
    header = ["set", "metric", "untuned", "gain, 95% interval", "promised", "kept", "clearly worse"]
    for lead in leads:
        print(f"\nA trial must lead by {lead:g} standard errors")
        print_table(header, [row_of(name, of_set, lead) for name, of_set in sweeps.items()])


if __name__ == "__main__":
    main()
