"""Trials an hour of `roadrank sweep`, beside a plain Lightning and Optuna script, on the whole machine.

    python benchmarks/sweeps.py [--results 1000] [RECIPE...]

Both train the same network for the same epochs in each trial, with no pruning or early stopping. The pace is taken from
each study's own record, from the end of the first trials to the end of the last, which leaves out starting up.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import optuna
from commands import ROADRANK, empty_project, results

from roadrank.results import store

# Epochs a trial, and trials. The published networks are slow, and their pace shows in a few epochs.
RECIPES = {
    "ours": (12, 30),
    "kseresnet": (3, 8),
    "itep4sdc": (2, 6),
    "rte4sdc": (2, 6),
    "eaglesemble": (1, 6),
    "roadfury": (1, 6),
}
FIRST = os.cpu_count()  # trials that share the start


def trials_an_hour(database):
    (name,) = optuna.get_all_study_names(storage := f"sqlite:///{database}")
    trials = optuna.load_study(study_name=name, storage=storage).get_trials(
        states=[optuna.trial.TrialState.COMPLETE]
    )
    ends = sorted(trial.datetime_complete for trial in trials)
    return 3600 * (len(ends) - FIRST) / (ends[-1] - ends[FIRST - 1]).total_seconds()


def measure(recipe, data):
    epochs, trials = RECIPES[recipe]
    same = [f"experiment={recipe}"] * (recipe != "ours") + [
        f"trainer.max_epochs={epochs}",
        "trainer.patience=null",
    ]
    # Settings that change the network or the batches stay out of the search.
    fixed = [
        "sweep=hazard",
        "sweep.prune=false",
        "trainer.folds=0",
        "sweep.name=ours",
        f"sweep.trials={trials}",
    ]
    quiet = {"check": True, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([*ROADRANK, "sweep", f"data.path={data}", *same, *fixed], **quiet)
    subprocess.run(
        [sys.executable, Path(__file__).with_name("plain_sweep.py"), data, str(trials), *same],
        **quiet,
    )
    return trials_an_hour(".roadrank/studies/ours/study.db"), trials_an_hour("plain.db")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("recipes", nargs="*", default=list(RECIPES))
    parser.add_argument("--results", type=int, default=1000)
    arguments = parser.parse_args()
    for name in arguments.recipes:
        with empty_project():
            store.write(results(arguments.results), path := Path("set.parquet"))
            ours, plain = measure(name, path)
            print(
                f"{name:<14}{ours:8.0f} trials an hour, against {plain:6.0f}: {ours / plain:.2f}x",
                flush=True,
            )
