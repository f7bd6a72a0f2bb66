"""The figures of models/README.md, as calls of `roadrank.compare`.

    python benchmarks/quality.py DATA_FOLDER [PART...]

DATA_FOLDER holds the real results that the model card names. The parts are known, objectives, left_out, campaigns and
curve. Trained models are kept under outputs/ and in ROADRANK_HOME, so a stopped run resumes.
"""

import sys

import numpy as np
from held_out import SET_UPS, known_sets, trained_without

import roadrank
from roadrank.cli.output import print_findings, print_table
from roadrank.evaluation.metrics import auc
from roadrank.evaluation.significance import Comparison, gain
from roadrank.reports import tables
from roadrank.roads.identity import road_numbers
from roadrank.roads.splits import folds

SENSODAT, RILAST = "sensodat-*.json", "rilast.json.gz"


def by_risk(tests, model, **settings):
    return roadrank.compare(
        tests, models=[model], objective="apfd", split_by="campaign", suite_size=10_000, **settings
    )


def with_interval(area, apfd_margin, tests):
    margin = apfd_margin / (1 - tests.failed.mean())
    return f"{area:.3f} ({area - margin:.3f} to {area + margin:.3f})"


def known():
    """The shipped model's out-of-fold scores, each under its set's own head."""
    shipped, rows = roadrank.load("shipped").model, []
    set_ups = [driver.set_up for driver in shipped.card.heads]
    for name, tests in SETS.items():
        logit = shipped.for_head(set_ups.index(SET_UPS[name])).out_of_fold_logit(tests.signatures)
        found = gain(
            Comparison(
                tests.failed,
                road_numbers(tests.signatures),
                np.zeros(len(tests), int),
                logit,
                0 * logit,
            )
        )
        rows.append([name, with_interval(auc(tests.failed, logit), found.margin(0.025), tests)])
    print_table(["set", "AUC"], rows)


def objectives():
    """The same on SensoDat, as the mean over the competition's suite sizes."""
    keys, rows = ("auc", "apfd", "apfdc", "first_fault_s"), []
    for objective in ("apfd", "balanced", "apfdc"):
        settings = {
            "models": ["shipped"],
            "objective": objective,
            "history_sizes": [0],
            "seeds": 1,
            "folds": 2,
        }
        found = [
            roadrank.compare(SETS[SENSODAT], suite_size=size, seed=size, **settings)
            for size in range(10, 201, 10)
        ]
        means = np.mean(
            [[[own.mean(key) for key in keys] for own in each.everyone] for each in found], 0
        )
        rows.append([objective, *(f"{mean:.3f}" for mean in means[0])])
    rows += [
        [name, *(f"{mean:.3f}" for mean in own)]
        for name, own in zip(("random", "ceiling"), means[1:], strict=True)
    ]
    print_table(["order", *keys], rows)


def left_out():
    """Each set under a model that never saw it, with its set-up given."""
    sizes, rows = [0, 30, 100, 200], []
    for name, tests in SETS.items():
        found = by_risk(tests, trained_without(FOLDER, tests), history_sizes=sizes, seeds=20)
        (curve,) = found.curves["history"].values()
        rows.append([name, *(f"{standing.mean('auc'):.3f}" for standing in curve.values())])
    print_table(["AUC by history size", *map(str, sizes)], rows)


def campaigns():
    """Each fifth of rilast's campaigns, under a model trained on all else. The history is of that fifth too."""
    fold, aucs = folds(SETS[RILAST], 5, 1, "campaign"), []
    for tests in (SETS[RILAST].take(fold == number) for number in range(5)):
        found = by_risk(
            tests, trained_without(FOLDER, tests), history_sizes=[0, 200], folds=2, seeds=10
        )
        aucs.append(
            [
                standing.mean("auc")
                for curve in found.curves["history"].values()
                for standing in curve.values()
            ]
        )
    print_table(["no history", "200 results"], [[f"{mean:.3f}" for mean in np.mean(aucs, 0)]])


def curve():
    """What pre-training is worth, on SensoDat alone."""
    recipes = ["default:", "scratch: experiment=scratch"]
    settings = {
        "design": "test-split",
        "seeds": 3,
        "objective": "apfd",
        "train_sizes": [50, 200, 1000],
    }
    found = roadrank.compare(SETS[SENSODAT], recipes=recipes, baselines=["boosting"], **settings)
    print_findings(found, tables.of_findings(found))


if __name__ == "__main__":
    SETS = known_sets(FOLDER := sys.argv[1])
    for part in sys.argv[2:] or ("known", "objectives", "left_out", "campaigns", "curve"):
        globals()[part]()
