"""The figures of models/README.md, as calls of `roadrank.compare`.

    python benchmarks/quality.py DATA_FOLDER [PART...]

DATA_FOLDER holds the real results that the model card names. The parts are known, objectives,
left_out, campaigns and curve. Trained models are kept under outputs/ and in ROADRANK_HOME, so a
stopped run resumes.
"""

import sys

import numpy as np
from held_out import SET_UPS, TRAINING_SETS, known_sets, mean_auc, trained_without

import roadrank
from roadrank.cli.output import print_findings, print_table
from roadrank.evaluation.metrics import auc
from roadrank.evaluation.significance import Comparison, gain
from roadrank.ranking.ranker import Ranker
from roadrank.reports import tables
from roadrank.roads.splits import folds

SENSODAT = "sensodat-*.json"
RILAST = "rilast.json.gz"


def formatted(values):
    return [f"{value:.3f}" for value in values]


def auc_by_history_size(tests, model, **settings):
    findings = roadrank.compare(
        tests, models=[model], objective="apfd", split_by="campaign", suite_size=10_000, **settings
    )
    (by_size,) = findings.curves["history"].values()
    return [tool.mean("auc") for tool in by_size.values()]


def auc_with_interval(tests, logit):
    """With the 95% interval, from that of the gain in APFD over a constant score."""
    one_group = np.zeros(len(tests), int)
    comparison = Comparison(tests.failed, tests.family, one_group, logit, np.zeros(len(tests)))
    margin = gain(comparison).margin(0.025) / (1 - tests.failed.mean())
    area = auc(tests.failed, logit)
    return f"{area:.3f} ({area - margin:.3f} to {area + margin:.3f})"


def known(folder):
    """The shipped model's scores under each set's set-up: out-of-fold, if it learned the set."""
    shipped = roadrank.load("shipped").model
    rows = []
    for name, tests in known_sets(folder).items():
        model = shipped.for_set_up(SET_UPS[name])
        if name in TRAINING_SETS:
            logit = model.out_of_fold_logit(tests.signatures)
        else:
            logit = model.score(tests.roads).logit
        scored = np.isfinite(logit)  # a road with a near-twin in another fold has no score
        rows.append([name, auc_with_interval(tests.take(scored), logit[scored])])
    print_table(["set", "AUC"], rows)


def objectives(folder):
    """The same scores on SensoDat, as the mean over the competition's suite sizes."""
    keys = ("auc", "apfd", "apfdc", "first_fault_s")

    def measure(objective, suite_size):
        findings = roadrank.compare(
            known_sets(folder)[SENSODAT],
            models=["shipped"],
            objective=objective,
            suite_size=suite_size,
            seed=suite_size,
            history_sizes=[0],
            seeds=1,
            folds=2,
        )
        return [[tool.mean(key) for key in keys] for tool in findings.everyone]

    rows = []
    for objective in ("apfd", "balanced", "apfdc"):
        by_size = [measure(objective, suite_size) for suite_size in range(10, 201, 10)]
        shipped, random, ceiling = np.mean(by_size, axis=0)
        rows.append([objective, *formatted(shipped)])
    rows.append(["random", *formatted(random)])
    rows.append(["ceiling", *formatted(ceiling)])
    print_table(["order", *keys], rows)


def left_out(folder):
    """Each set under a model that never saw it, with its set-up given."""
    sizes = [0, 30, 100]
    rows = []
    for name, tests in known_sets(folder).items():
        model = roadrank.load(trained_without(folder, tests)).model
        # `compare` would let the shipped model answer for a set-up that this one did not learn.
        ranker = Ranker.of(model.for_set_up(SET_UPS[name]))
        aucs = [mean_auc(ranker, tests, size) for size in sizes]
        rows.append([name, *formatted(aucs)])
    print_table(["AUC by history size", *map(str, sizes)], rows)


def campaigns(folder):
    """Each fifth of rilast's campaigns, with a history of it, under a model trained on all else."""
    rilast = known_sets(folder)[RILAST]
    fold = folds(rilast, 5, 1, "campaign")
    aucs = []
    for number in range(5):
        tests = rilast.take(fold == number)
        model = trained_without(folder, tests)
        aucs.append(auc_by_history_size(tests, model, history_sizes=[0, 200], folds=2, seeds=10))
    print_table(["no history", "200 results"], [formatted(np.mean(aucs, axis=0))])


def curve(folder):
    """What pre-training is worth, on SensoDat alone."""
    findings = roadrank.compare(
        known_sets(folder)[SENSODAT],
        recipes=["default:", "scratch: experiment=scratch"],
        baselines=["boosting"],
        design="test-split",
        seeds=3,
        objective="apfd",
        train_sizes=[50, 200, 1000],
    )
    print_findings(findings, tables.of_findings(findings))


PARTS = {part.__name__: part for part in (known, objectives, left_out, campaigns, curve)}

if __name__ == "__main__":
    data_folder, *part_names = sys.argv[1:]
    for part_name in part_names or PARTS:
        PARTS[part_name](data_folder)
