"""What each kind of history does to the order and to a budget, on every set of real results.

    python benchmarks/histories.py DATA_FOLDER [--draws 200] [--test-split]

A cell is the mean over draws of the history. Its first figure is the change in AUC from no history, under the worse of
the objectives apfd and balanced; the second, where there are durations, is a budget's real length over its nominal one.
The suite is every road outside the history, and the budget is a fifth of its real time. The priors of adaptation were
chosen without the test split, and --test-split measures on that alone. The command exits 1 if a cell misses its bound.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from held_out import known_sets, trained_on, trained_without

import roadrank
from roadrank.cli.output import print_table
from roadrank.evaluation.metrics import auc
from roadrank.roads.identity import road_numbers
from roadrank.roads.splits import split

MOST_AUC_LOST, BUDGET_ERROR = 0.02, 0.25
SENSODAT = {"ambiegen": "sensodat-ambiegen.json", "frenetic (SensoDat)": "sensodat-frenetic.json"}
OTHERS = {
    name.partition(".")[0]: name
    for name in (
        "scissor-sample",
        "scissor-towns.json",
        "rilast.json.gz",
        "frenetic.json.gz",
        "frenetic-logs.json.gz",
    )
}
SIZES = {
    "random": (1, 2, 5, 10, 20, 100, 200),
    "failures": (1, 5, 30),
    "passes": (1, 5, 30),
    "top": (5, 20, 50),
    "repeated": (3, 10),
    "flipped": (1, 4, 10),
}


class Trial:
    """One model on one set of results that it was not trained on."""

    def __init__(self, ranker, results, judging):
        self.ranker, self.results, self.judging = ranker, results, judging
        self.scores, self.road = (
            ranker.model.score(results.roads, identify=True),
            road_numbers(results.signatures),
        )
        self.top = np.argsort(-ranker.priority(ranker.predict(self.scores)), kind="stable")

    def history(self, kind, size, rng):
        """Its rows and outcomes, and the rows that the suite may hold."""
        failed, everything = self.results.failed, np.ones(len(self.results), bool)
        if kind == "top":  # of last night's suite, which was a random half
            last_night = rng.random(len(failed)) < 0.5
            rows = self.top[last_night[self.top]][:size]
            return rows, failed[rows], ~last_night
        pool = np.flatnonzero({"failures": failed, "passes": ~failed}.get(kind, everything))
        rows = rng.choice(pool, min(size, len(pool) // 2), replace=False).repeat(
            10 if kind == "repeated" else 1
        )
        return (
            rows,
            failed[rows] ^ (rng.random(len(rows)) < 0.05 * (kind == "repeated")),
            everything,
        )

    def draw(self, kind, size, rng):
        rows, failed, allowed = self.history(kind, size, rng)
        adapted = self.ranker.fitted(self.scores.take(rows), failed, self.results.duration_s[rows])
        return self.measure(adapted, allowed & ~np.isin(self.road, self.road[rows]))

    def measure(self, adapted, suite):
        rows = np.flatnonzero(suite & self.judging)
        failed, duration_s, scores = (
            self.results.failed[rows],
            self.results.duration_s[rows],
            self.scores.take(rows),
        )
        after, before = adapted.predict(scores), self.ranker.predict(scores)
        changes = [
            auc(failed, ranker.priority(after)) - auc(failed, ranker.priority(before))
            for ranker in map(self.ranker.with_objective, ("apfd", "balanced"))
        ]
        if np.isnan(budget_s := duration_s.sum() / 5):
            return *changes, np.nan
        return *changes, duration_s[
            adapted.order(list(map(str, rows)), after).within(budget_s).rows
        ].sum() / budget_s


def with_flips(results, percent, rng):
    return replace(
        results,
        outcome=results.outcome ^ (rng.permutation(len(results)) < percent / 100 * len(results)),
    )


def column(name, sets, arguments):
    """Flipped training results are given to a model that was trained on half of the set, and judged on the rest."""
    results = sets[name]
    judging = split(results, "campaign" if name == "rilast" else "geometry").test | (
        not arguments.test_split
    )
    half = road_numbers(results.signatures) % 2 == 0
    # The model knows the other SensoDat campaign, but no other set's driver, and is not told the set-up.
    unseen = (
        results
        if name in SENSODAT
        else known_sets(arguments.folder)[OTHERS[name].replace("-logs", "")]
    )
    models = trained_without(arguments.folder, unseen), trained_on(results.take(half))
    trial, own = (Trial(roadrank.load(model), results, judging) for model in models)
    for kind, sizes in SIZES.items():
        for size in sizes:
            rng = np.random.default_rng(size)
            if kind == "flipped":
                histories = (
                    with_flips(results.take(half), size, rng) for _ in range(arguments.draws // 10)
                )
                yield np.mean(
                    [own.measure(own.ranker.with_history(history), ~half) for history in histories],
                    0,
                )
            else:
                draws = np.array([trial.draw(kind, size, rng) for _ in range(arguments.draws)])
                yield draws[np.isfinite(draws[:, 0])].mean(0)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--test-split", action="store_true")
    arguments = parser.parse_args()
    sets = {
        name: roadrank.read(arguments.folder / file).results()
        for name, file in (SENSODAT | OTHERS).items()
    }
    rows, misses = [[f"{kind} {size}"] for kind, sizes in SIZES.items() for size in sizes], 0
    for name in sets:
        for row, (*changes, length) in zip(rows, column(name, sets, arguments), strict=True):
            missed = min(changes) < -MOST_AUC_LOST or abs(length - 1) > BUDGET_ERROR
            row.append(
                f"{min(changes):+.3f}"
                + ("" if np.isnan(length) else f", {length:.2f}")
                + " !"[int(missed)]
            )
            misses += missed
    print_table(["history", *sets], rows)
    sys.exit(1 if misses else 0)


if __name__ == "__main__":
    main()
