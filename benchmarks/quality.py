"""The figures of models/README.md, from out-of-fold predictions on SensoDat.

    python benchmarks/quality.py DATA_FOLDER [PART...]

DATA_FOLDER holds the real results that the model card names. The parts are champion, ablation, published,
curve and drivers. Trained networks are kept in outputs/quality, so a stopped run goes on.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import roadrank
from roadrank.evaluation.metrics import auc, of_order
from roadrank.ranking.ranker import Ranker
from roadrank.roads.identity import road_numbers
from roadrank.roads.splits import folds, split
from roadrank.training import hardware
from roadrank.training.data import Dataset
from roadrank.training.fitting import Tracking, predict
from roadrank.training.pipeline import calibration_for, fit_fold, package
from roadrank.training.recipe import recipe_for

SEED = 1  # the recipe was chosen on the folds of seed 0, without the test split
BEST_PUBLISHED = "experiment=rte4sdc"
FOLDER = Path(sys.argv[1])
DATASET = Dataset(roadrank.read(FOLDER / "sensodat-*.json").results(), "geometry")
RESULTS = DATASET.results
FOLD = folds(RESULTS, 5, SEED)


def networks(overrides, size=None, fold_count=5):
    """For each fold: the recipe, its network, and the rows that it learned from."""
    recipe = recipe_for([*overrides.split(), f"seed={SEED}"])
    folder = Path("outputs/quality", f"{recipe.digest}-{RESULTS.fingerprint}" + (f"-{size}" if size else ""))
    for number in range(fold_count):
        rows = np.zeros(len(RESULTS), bool)
        rows[np.random.default_rng(number).permutation(np.flatnonzero(number != FOLD))[:size]] = True
        yield recipe, fit_fold(recipe, DATASET, rows, Tracking(f"fold {number + 1} of 5", folder)), rows


def logits(overrides, size=None, fold_count=5):
    logit = np.full(len(RESULTS), np.nan)
    for number, (recipe, network, _) in enumerate(networks(overrides, size, fold_count)):
        examples = DATASET.examples(recipe.config.features, hardware.device(recipe.trainer))
        logit[number == FOLD] = predict(network, examples, np.flatnonzero(number == FOLD))
    return logit


def suites(rows, rng, count=400):
    """As the outside probe draws them: 10 to 200 tests, with both outcomes."""
    drawn = (rng.choice(rows, size, replace=False) for size in np.resize(np.arange(10, 201, 10), count))
    return [suite for suite in drawn if 0 < RESULTS.failed[suite].sum() < len(suite)]


def on_suites(priority, rows, rng, count=400):
    orders = [suite[np.argsort(-priority[suite])] for suite in suites(rows, rng, count)]
    scores = [of_order(RESULTS.failed[order], RESULTS.duration_s[order]) for order in orders]
    return {key: np.mean([score[key] for score in scores]) for key in ("auc", "apfd", "apfdc", "first_fault_s")}


def resamples(count=300):
    """Rows, with roads drawn again with replacement."""
    rng, road = np.random.default_rng(0), road_numbers(RESULTS.signatures)
    runs = [np.flatnonzero(road == number) for number in np.unique(road)]
    return [np.concatenate([runs[pick] for pick in rng.integers(len(runs), size=len(runs))]) for _ in range(count)]


def with_interval(figure):
    values = [figure(rows) for rows in resamples()]
    return np.round([figure(np.arange(len(RESULTS))), *np.percentile(values, [2.5, 97.5])], 3).tolist()


def pooled_auc(logit):
    return with_interval(lambda rows: auc(RESULTS.failed[rows], logit[rows]))


def champion():
    logit = logits("experiment=champion")
    rankers = [  # each calibrated on the other folds' predictions
        Ranker.of(package(network, recipe, DATASET, rows, calibration_for(logit[rows], RESULTS.failed[rows]), {}))
        for recipe, network, rows in networks("experiment=champion")
    ]
    report = {
        "pooled auc": pooled_auc(logit),
        "of the test split": auc(RESULTS.failed[test := DATASET.splits.test], logit[test]),
    }
    for objective in ("apfd", "balanced", "apfdc"):
        predicted = np.zeros((3, len(RESULTS)))
        for number, ranker in enumerate(rankers):
            scores = ranker.model.score(RESULTS.roads.take(number == FOLD))
            predicted[:, number == FOLD] = ranker.predict(scores)
        predicted[2] = ranker.with_objective(objective).priority(predicted)
        means = on_suites(predicted[2], np.arange(len(RESULTS)), np.random.default_rng(0), 4000)
        others = [on_suites(predicted[2], rows, np.random.default_rng(0)) for rows in resamples(100)]
        report[objective] = {
            key: np.round([mean, *np.percentile([other[key] for other in others], [2.5, 97.5])], 4).tolist()
            for key, mean in means.items()
        }
    bins = np.array_split(predicted[0].argsort(), 10)
    report["calibration error"] = np.mean([abs(predicted[0, b].mean() - RESULTS.failed[b].mean()) for b in bins])
    report["median error in seconds"] = np.median(np.abs(predicted[1] - RESULTS.duration_s))
    report["apfd gained by adaptation"] = {
        size: np.mean([adaptation_gain(ranker, number == FOLD, size) for number, ranker in enumerate(rankers)])
        for size in (10, 30, 60, 100, 150)
    }
    # A longer history of unseen roads needs a model that has seen fewer.
    recipe, network, rows = next(networks("", 400))
    smaller = Ranker.of(package(network, recipe, DATASET, rows, rankers[0].model.card.calibration, {}))
    report["apfd gained by adaptation"] |= {size: adaptation_gain(smaller, ~rows, size) for size in (200, 400)}
    return report


def adaptation_gain(ranker, unseen, size):
    gains, rng = [], np.random.default_rng(0)
    for _ in range(30):
        history, rest = (RESULTS.take(rows) for rows in np.split(rng.permutation(np.flatnonzero(unseen)), [size]))
        orders = [each.rank(rest).rows for each in (ranker.with_history(untimed(history)), ranker)]
        adapted, plain = (of_order(rest.failed[order], rest.duration_s[order])["apfd"] for order in orders)
        gains.append(adapted - plain)
    return np.mean(gains)


def untimed(tests):
    """Initialize carries no durations."""
    return replace(tests, duration_s=tests.duration_s * np.nan)


def ablation():
    variants = {"without pre-training": "experiment=scratch"}
    return {name: pooled_auc(logits(overrides)) for name, overrides in variants.items()}


def published():
    ours, theirs = logits("experiment=champion"), logits(BEST_PUBLISHED)

    def misordered(rows):
        return (1 - auc(RESULTS.failed[rows], ours[rows])) / (1 - auc(RESULTS.failed[rows], theirs[rows]))

    return {
        "pooled auc": pooled_auc(theirs),
        "our misordered pairs over theirs": with_interval(misordered),
        "correlation of errors with ours": {
            name: error_correlation(ours, logits(name)) for name in ("experiment=scratch", BEST_PUBLISHED)
        },
    }


def error_correlation(first, second):
    """Of two models' ranks, among tests of the same outcome."""
    outcomes = (RESULTS.failed, ~RESULTS.failed)
    return np.mean([spearmanr(first[rows], second[rows]).statistic for rows in outcomes]).round(2)


def curve():
    """On two folds, to spare the published recipe's training time. The last size is all that a fold leaves."""
    held_out, report = FOLD < 2, {}
    for size in (50, 100, 200, 400, None):
        aucs = (auc(RESULTS.failed[held_out], logits(recipe, size, 2)[held_out]) for recipe in ("", BEST_PUBLISHED))
        report[size or "about 800"] = dict(zip(("default recipe", "published"), aucs, strict=True))
    return report


def drivers():
    """The shipped model on drivers that it never saw. Adaptation's priors were chosen without their test splits."""
    ranker, rng, report = roadrank.load("shipped"), np.random.default_rng(0), {}
    sets = [("scissor-towns.json", "geometry", 100), ("scissor-sample", "geometry", 100)]
    for file_name, by, size in [*sets, ("rilast.json.gz", "campaign", 200), ("frenetic.json.gz", "geometry", 200)]:
        tests = untimed(roadrank.read(FOLDER / file_name).results())
        road, parts = road_numbers(tests.signatures), {"held out": split(tests, by).test}
        for name, judging in (parts | {"all": np.ones(len(tests), bool)}).items():
            aucs = []
            for _ in range(200):
                history = rng.choice(len(tests), size, replace=False)
                rest = tests.take(judging & ~np.isin(road, road[history]))
                aucs.append(auc(rest.failed, -ranker.with_history(tests.take(history)).rank(rest).rows.argsort()))
            report[f"{file_name}, {name}"] = {
                "tests": int(judging.sum()),
                "no history": auc(tests.failed[judging], -ranker.rank(tests.take(judging)).rows.argsort()),
                size: np.mean(aucs),
                "95% of histories": np.percentile(aucs, [2.5, 97.5]).round(3).tolist(),
            }
    return report


for part in sys.argv[2:] or ("champion", "ablation", "published", "curve", "drivers"):
    print(part, json.dumps(globals()[part](), indent=1), flush=True)
