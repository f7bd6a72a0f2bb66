"""What margins and trajectories gain in training, on the real results that have them.

    python benchmarks/margins.py DATA_FOLDER [--seeds 2]

The default recipe is cross-validated with and without each, on the same folds. The score is AUC,
or the rank correlation with the margin where nothing fails. A gain is the paired difference from
the first row of its set, as the mean over the seeds, with its standard error.
"""

import argparse
from pathlib import Path

import numpy as np

import roadrank
from roadrank.cli.output import print_table
from roadrank.evaluation.jackknife import estimate
from roadrank.roads.splits import folds, groups
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking
from roadrank.training.pipeline import cross_validate
from roadrank.training.recipe import recipe_for

FOLDS = 3
NO_MARGINS = "trainer.margin_weight=0"
NO_TRAJECTORIES = "trainer.trajectory_weight=0"

WITHOUT_TRAJECTORIES = {"outcomes": [NO_MARGINS], "outcomes and margins": []}
# For each file: how it is split, and the overrides for each thing to learn from.
SETS = {
    "rilast.json.gz": ("campaign", WITHOUT_TRAJECTORIES),
    "frenetic.json.gz": ("campaign", WITHOUT_TRAJECTORIES),
    "frenetic-logs.json.gz": (
        "geometry",
        {
            "outcomes": [NO_MARGINS, NO_TRAJECTORIES],
            "outcomes and margins": [NO_TRAJECTORIES],
            "outcomes and trajectories": [NO_MARGINS],
            "all three": [],
        },
    ),
    "deepatash-logs.json.gz": (
        "geometry",
        {"margins": [NO_TRAJECTORIES], "margins and trajectories": []},
    ),
}


def cross_validated(dataset, overrides, seed_count):
    runs = []
    for seed in range(seed_count):
        recipe = recipe_for([*overrides, f"seed={seed}"])
        logit = cross_validate(recipe, dataset, FOLDS, Tracking("training"))
        runs.append((logit, folds(dataset.results, FOLDS, seed, dataset.split_by)))

    def mean_score(kept):
        scores = []
        for logit, fold in runs:
            rows = kept & np.isfinite(logit)  # a near-twin of another fold's road has no score
            scores.append(dataset.target.score(rows, logit[rows], fold[rows]))
        return np.mean(scores)

    return estimate(mean_score, groups(dataset.results, dataset.split_by))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()

    rows = []
    for file, (split_by, variants) in SETS.items():
        dataset = Dataset(roadrank.read(arguments.folder / file).results(), split_by)
        scores = [cross_validated(dataset, each, arguments.seeds) for each in variants.values()]
        for name, score in zip(variants, scores, strict=True):
            gain = "" if score is scores[0] else str(score.minus(scores[0]))
            rows.append([file, name, f"{score.value:.3f}", gain])
    print_table(["results", "learned from", "score", "gain"], rows)


if __name__ == "__main__":
    main()
