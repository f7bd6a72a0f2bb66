"""What each kind of history does to the order and to a budget, on every set of real results.

    python benchmarks/histories.py DATA_FOLDER [--draws 200] [--test-split]
        [--ablations | --margins | --twins]

A cell is the mean over draws of the history. Its first figure is the change in AUC from no
history, under the worse of the objectives apfd and balanced. The second, where there are
durations, is a budget's real length over its nominal one. The suite is every road outside the
history, and the budget is a fifth of its real time. The command exits 1 if a cell misses a bound.

The priors of adaptation were chosen without the test split, and --test-split measures on that
alone. --ablations shows instead what is lost when each mechanism of adaptation is taken out.
--margins shows the change from no history, with a history's outcomes alone and with its margins.
For deepatash-logs, where nothing fails, that is the change in rank correlation with the margin.
--twins gives the results of three rilast campaigns as a history, with and without stretched copies.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from held_out import known_sets, trained_on, trained_without

import roadrank
from roadrank.cli.output import print_table
from roadrank.ranking import adaptation, durations, hypotheses, objectives
from roadrank.ranking.scores import Scores
from roadrank.results.target import margins_of, target_of
from roadrank.roads.geometry import Roads
from roadrank.roads.splits import split

MAX_AUC_LOSS = 0.02
MAX_BUDGET_ERROR = 0.25

FILES = {
    "ambiegen": "sensodat-ambiegen.json",
    "frenetic (SensoDat)": "sensodat-frenetic.json",
    "scissor-sample": "scissor-sample",
    "scissor-towns": "scissor-towns.json",
    "rilast": "rilast.json.gz",
    "frenetic": "frenetic.json.gz",
    "frenetic-logs": "frenetic-logs.json.gz",
}
# For each kind of history, the numbers of roads. For the last two, the percentages flipped.
SIZES = {
    "random": (1, 2, 5, 10, 20, 100, 200),
    "failures": (1, 5, 30),
    "passes": (1, 5, 30),
    "top": (5, 20, 50),  # the first of our order in last night's suite
    "repeated": (3, 10),  # ten flaky runs of each road
    "hung": (20,),  # one of the runs takes 50 times too long
    "flipped": (1, 4, 10),  # the model's own training results
    "flipped, same roads": (10,),  # the same, where those roads are the suite too
}
CELLS = [(kind, size) for kind, sizes in SIZES.items() for size in sizes]
MARGIN_FILES = {name: FILES[name] for name in ("rilast", "frenetic", "frenetic-logs")}
MARGIN_FILES["deepatash-logs"] = "deepatash-logs.json.gz"
MARGIN_CELLS = [("random", 10), ("random", 30), ("random", 100), ("passes", 30), ("top", 20)]


class Figures(NamedTuple):
    apfd_auc_gain: float
    balanced_auc_gain: float
    budget_length: float  # real over nominal
    log_loss: float

    @property
    def auc_gain(self):
        return np.minimum(self.apfd_auc_gain, self.balanced_auc_gain)


class Trial:
    """One model on one set of results, whose roads are scored once."""

    def __init__(self, model_path, results, measured):
        self.ranker = roadrank.load(model_path)
        self.results = results
        self.margin = margins_of(results)
        self.target = target_of(results)
        self.measured = measured  # the results that a suite may hold
        self.scores = self.ranker.model.score(results.roads, identify=True)
        priority = self.ranker.priority(self.ranker.predict(self.scores))
        self.order = np.argsort(-priority, kind="stable")

    def with_new_roads(self, kind, size, rng):
        """A history of roads that the model was not trained on, and a suite of other roads."""
        failed = self.results.failed
        suite = np.ones(len(failed), bool)
        if kind == "top":
            last_night = rng.random(len(failed)) < 0.5
            rows = self.order[last_night[self.order]][:size]
            suite = ~last_night
            flipped = False
        else:
            pool = np.flatnonzero({"failures": failed, "passes": ~failed}.get(kind, suite))
            rows = rng.choice(pool, min(size, len(pool) // 2), replace=False)
            rows = rows.repeat(10 if kind == "repeated" else 1)
            flipped = rng.random(len(rows)) < (0.05 if kind == "repeated" else 0)

        duration_s = self.results.duration_s[rows]
        if kind == "hung":
            duration_s[0] *= 50

        adapted = self.ranker.adapted_to(
            self.scores,
            failed[rows] ^ flipped,
            duration_s,
            road_index=rows,
            margin=self.margin[rows],
        )
        road = self.results.road_number
        return self.measure(adapted, suite & ~np.isin(road, road[rows]))

    def with_training_roads(self, kind, percent, rng):
        """A rerun of the model's training results, in which some outcomes are wrong."""
        trained_on = training_half(self.results)
        rows = np.flatnonzero(trained_on)
        flipped = rng.permutation(len(rows)) < percent / 100 * len(rows)
        adapted = self.ranker.adapted_to(
            self.scores,
            self.results.failed[rows] ^ flipped,
            self.results.duration_s[rows],
            road_index=rows,
            margin=self.margin[rows],
        )
        return self.measure(adapted, ~trained_on if kind == "flipped" else trained_on)

    def measure(self, adapted, suite):
        rows = np.flatnonzero(suite & self.measured)
        failed = self.results.failed[rows]
        scores = self.scores.take(rows)
        before = self.ranker.predict(scores)
        after = adapted.predict(scores)

        def auc_gain(objective):
            auc_after = self.target.score(rows, objectives.priority(after, objective))
            return auc_after - self.target.score(rows, objectives.priority(before, objective))

        duration_s = self.results.duration_s[rows]
        budget_s = duration_s.sum() / 5
        budget_length = np.nan
        if np.isfinite(budget_s):
            chosen = adapted.order([str(row) for row in rows], after).within(budget_s)
            budget_length = duration_s[chosen.rows].sum() / budget_s

        chance_of_outcome = np.where(failed, after.risk, 1 - after.risk)
        log_loss = -np.log(np.maximum(chance_of_outcome, 0.002)).mean()
        return Figures(auc_gain("apfd"), auc_gain("balanced"), budget_length, log_loss)


class Trials(NamedTuple):
    """For one set of results."""

    unseen: Trial  # under a model that was trained on the other sets, and is not told the set-up
    half_seen: Trial  # under a model that was trained on half of this set

    def cell(self, kind, size, draws):
        rng = np.random.default_rng(size)
        if kind.startswith("flipped"):
            count = max(draws // 10, 1)
            figures = [self.half_seen.with_training_roads(kind, size, rng) for _ in range(count)]
        else:
            figures = [self.unseen.with_new_roads(kind, size, rng) for _ in range(draws)]
        return np.mean([each for each in figures if np.isfinite(each.auc_gain)], axis=0)


def training_half(results):
    return results.road_number % 2 == 0


def trials_for(name, folder, test_split):
    file = (FILES | MARGIN_FILES)[name]
    results = roadrank.read(folder / file).results()
    measured = np.ones(len(results), bool)
    if test_split:
        measured = split(results, "campaign" if name == "rilast" else "geometry").test

    # A model may know the other SensoDat campaign, but nothing of any other set's set-up.
    withheld = results
    if not file.startswith("sensodat"):
        withheld = known_sets(folder).get(file.replace("-logs", ""), results)
    return Trials(
        unseen=Trial(trained_without(folder, withheld), results, measured),
        half_seen=Trial(trained_on(results.take(training_half(results))), results, measured),
    )


def measure_all(all_trials, draws):
    """Figures whose fields are [cells, sets]."""
    table = [[trials.cell(*cell, draws) for trials in all_trials] for cell in CELLS]
    return Figures(*np.moveaxis(table, -1, 0))


def print_cells(figures):
    """Returns whether any cell misses a bound."""
    missed = figures.auc_gain < -MAX_AUC_LOSS
    missed |= np.abs(figures.budget_length - 1) > MAX_BUDGET_ERROR

    def text(gain, budget_length, misses):
        budget = "" if np.isnan(budget_length) else f", {budget_length:.2f}"
        return f"{gain:+.3f}{budget}{'!' if misses else ' '}"

    rows = [
        [
            f"{kind} {size}",
            *map(text, figures.auc_gain[row], figures.budget_length[row], missed[row]),
        ]
        for row, (kind, size) in enumerate(CELLS)
    ]
    print_table(["history", *FILES], rows)
    return missed.any()


def ablations():
    """For each mechanism, a patch that puts the simplest alternative in its place."""
    all_hypotheses = hypotheses._hypotheses

    def without(unwanted):
        def remaining(head_count):
            return [each for each in all_hypotheses(head_count) if each is not unwanted]

        return patch.object(hypotheses, "_hypotheses", remaining)

    def median_pace(duration_s, reference_s, *_):
        return np.median(duration_s / reference_s)

    return {
        "expected driver": without(hypotheses._EXPECTED_DRIVER),
        "less predictable driver": without(hypotheses._LESS_PREDICTABLE_DRIVER),
        "other failure rate": without(hypotheses._OTHER_FAILURE_RATE),
        "new driver": without(hypotheses._NEW_DRIVER),
        "unusual new driver": without(hypotheses._UNUSUAL_NEW_DRIVER),
        "like one head": patch.object(hypotheses, "_hypotheses", lambda _: all_hypotheses(0)),
        "selected histories": patch.object(hypotheses, "_SELECTED_SHARES", (2, 3)),
        "training roads": patch.object(adaptation, "_SAME_DRIVER_AGREEMENT", 2),
        "only passes": patch.object(adaptation, "_has_only_passes", lambda runs: False),
        "posterior of the pace": patch.object(durations, "_pace", median_pace),
        "prior on the reference's pace": patch.object(durations, "_LIKE_REFERENCE_SHARE", 0),
        "refitted lines": patch.object(durations, "_refit_line", lambda line, *_: line),
        "limit on hung runs": patch.object(durations, "_LONGEST_RUN_FACTOR", np.inf),
        "limit on cost": patch.object(objectives, "_MAX_COST_SHARE", 1e9),
    }


def print_ablations(all_trials, draws):
    whole = measure_all(all_trials, draws)

    def row(name, figures):
        lost = np.array(
            [
                whole.apfd_auc_gain - figures.apfd_auc_gain,
                whole.balanced_auc_gain - figures.balanced_auc_gain,
            ]
        )
        budget_error = np.abs(figures.budget_length - 1)
        return [
            name,
            f"{lost.mean():+.4f}",
            f"{lost.max():+.3f}",
            f"{figures.log_loss.mean():.3f}",
            f"{np.nanmean(budget_error):.1%}",
            f"{np.nanmax(budget_error):.0%}",
        ]

    rows = [row("nothing", whole)]
    for name, ablation in ablations().items():
        with ablation:
            rows.append(row(name, measure_all(all_trials, draws)))
    headings = ["mean AUC lost", "most AUC lost", "log loss", "budget error", "worst budget error"]
    print_table(["without", *headings], rows)


def print_margins(all_trials, draws):
    def gain(trials, kind, size):
        return Figures(*trials.cell(kind, size, draws)).apfd_auc_gain

    def text(trials, kind, size):
        with patch.object(adaptation, "refit_to_margins", lambda weights, *_: weights):
            with_outcomes = gain(trials, kind, size)
        return f"{with_outcomes:+.3f}, {gain(trials, kind, size):+.3f}"

    rows = [
        [f"{kind} {size}", *(text(trials, kind, size) for trials in all_trials)]
        for kind, size in MARGIN_CELLS
    ]
    print_table(["history", *MARGIN_FILES], rows)


def print_twins(trial, draws):
    """AUC on the other campaigns. The history has outcomes alone, as Initialize sends them."""
    results = trial.results
    rng = np.random.default_rng(0)

    def auc_after(parts, failed, suite):
        adapted = trial.ranker.adapted_to(Scores.join(parts), np.tile(failed, len(parts)))
        return trial.target.score(suite, adapted.predict(trial.scores).risk[suite])

    aucs = []
    for _ in range(draws):
        campaigns = rng.choice(np.unique(results.campaign), 3, replace=False)
        in_campaigns = np.isin(results.campaign, campaigns)
        rows = rng.permutation(np.flatnonzero(in_campaigns))[:400]
        roads = [Roads.of([results.roads[row] * by for row in rows]) for by in (1, 1.003, 1.006)]
        parts = [trial.ranker.model.score(each, identify=True) for each in roads]
        history = (results.failed[rows], ~in_campaigns & trial.measured)
        with patch.object(adaptation, "shared_among_twins", lambda evidence, _: evidence):
            one_by_one = [auc_after(parts[:1], *history), auc_after(parts, *history)]
        aucs.append([one_by_one, [auc_after(parts[:1], *history), auc_after(parts, *history)]])

    rows = []
    for name, (plain, copied) in zip(
        ("one by one", "as one"), np.moveaxis(aucs, 0, -1), strict=True
    ):
        worst = (copied - plain).min()
        rows.append([name, f"{plain.mean():.3f}", f"{copied.mean():.3f}", f"{worst:+.3f}"])
    print_table(["near-twins count", "400 results", "with two copies", "worst change"], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--test-split", action="store_true")
    parser.add_argument("--ablations", action="store_true")
    parser.add_argument("--margins", action="store_true")
    parser.add_argument("--twins", action="store_true")
    arguments = parser.parse_args()

    if arguments.twins:
        trials = trials_for("rilast", arguments.folder, arguments.test_split)
        print_twins(trials.unseen, arguments.draws)
        return
    names = MARGIN_FILES if arguments.margins else FILES
    all_trials = [trials_for(name, arguments.folder, arguments.test_split) for name in names]
    if arguments.margins:
        print_margins(all_trials, arguments.draws)
    elif arguments.ablations:
        print_ablations(all_trials, arguments.draws)
    elif print_cells(measure_all(all_trials, arguments.draws)):
        sys.exit(1)


if __name__ == "__main__":
    main()
