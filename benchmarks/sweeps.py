"""Trials an hour of `roadrank sweep`, beside a plain Lightning and Optuna script.

    python benchmarks/sweeps.py [--results 1000] [RECIPE...]

Both have the whole machine, and train the same network for the same epochs in each trial, with no
pruning or early stopping. The pace is taken from each study's own record, from the end of the first
trials to the end of the last, which leaves out starting up.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import optuna
from commands import ROADRANK, empty_project, results

from roadrank.results import store


class Budget(NamedTuple):
    epochs: int  # in each trial
    trials: int


# The published networks are slow, and their pace shows in a few epochs.
BUDGETS = {
    "ours": Budget(epochs=12, trials=30),
    "kseresnet": Budget(epochs=3, trials=8),
    "itep4sdc": Budget(epochs=2, trials=6),
    "rte4sdc": Budget(epochs=2, trials=6),
    "eaglesemble": Budget(epochs=1, trials=6),
    "roadfury": Budget(epochs=1, trials=6),
}
# The first trial of each worker includes starting that worker.
WARM_UP_TRIALS = os.cpu_count()


def trials_an_hour(database):
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{database}")
    trials = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    ends = sorted(trial.datetime_complete for trial in trials)
    elapsed_s = (ends[-1] - ends[WARM_UP_TRIALS - 1]).total_seconds()
    return 3600 * (len(ends) - WARM_UP_TRIALS) / elapsed_s


def run_quietly(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def measure(recipe, data):
    """Trials an hour of our sweep, and of the plain script."""
    budget = BUDGETS[recipe]
    recipe_overrides = [f"trainer.max_epochs={budget.epochs}", "trainer.patience=null"]
    if recipe != "ours":
        recipe_overrides.append(f"experiment={recipe}")
    sweep_overrides = [
        "sweep=hazard",  # this space changes neither the network nor the batches
        "sweep.prune=false",
        "sweep.folds=0",  # one fit for each trial, as in the plain script
        "trainer.folds=0",
        "sweep.name=ours",
        f"sweep.trials={budget.trials}",
    ]
    run_quietly(*ROADRANK, "sweep", f"data.path={data}", *recipe_overrides, *sweep_overrides)
    plain_script = Path(__file__).with_name("plain_sweep.py")
    run_quietly(sys.executable, plain_script, data, str(budget.trials), *recipe_overrides)
    return trials_an_hour(".roadrank/studies/ours/study.db"), trials_an_hour("plain.db")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("recipes", nargs="*", default=list(BUDGETS))
    parser.add_argument("--results", type=int, default=1000)
    arguments = parser.parse_args()
    for name in arguments.recipes:
        with empty_project():
            path = Path("set.parquet")
            store.write(results(arguments.results), path)
            ours, plain = measure(name, path)
            print(
                f"{name:<14}{ours:8.0f} trials an hour, against {plain:6.0f}: {ours / plain:.2f}x",
                flush=True,
            )
