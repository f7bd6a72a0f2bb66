"""Step 2: have both models rank the held-out results by risk, without and with a history."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, Texts
from roadrank.evaluation.leakage import learned_these_outcomes
from roadrank.evaluation.significance import Comparison
from roadrank.gate.held_out import HeldOutSet
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.results.target import MARGIN, margins_of


@dataclass(frozen=True)
class Rankings:
    """An entry for each compared result. In both comparisons the challenger is `first`."""

    without_history: Comparison
    with_history: Comparison
    file_risk: Floats  # from the challenger's file itself, and never an out-of-fold score
    trained_on: Bools  # whether the challenger's file learned the road
    family: Ints
    campaign: Texts
    set_up: Texts  # in words


@dataclass(frozen=True)
class _Risks:
    """One model's risks, with an entry for every result. Only the compared ones count."""

    from_file: Floats
    without_history: Floats  # the same, but out of fold on outcomes that the model learned
    with_history: Floats  # after adapting to the results of the other folds


def rank_with_both(held_out: HeldOutSet, challenger: Model, incumbent: Model) -> Rankings:
    results = held_out.results
    challenger_risks = _predict(challenger, held_out)
    incumbent_risks = _predict(incumbent, held_out)

    trained_on = challenger.seen.contains(results.signatures)
    history_could_leak = trained_on & learned_these_outcomes(challenger, results)
    challenger_with_history = np.where(
        history_could_leak, challenger_risks.without_history, challenger_risks.with_history
    )

    # Risks are comparable if they are for one set-up, and with a history only if they also had the
    # same history.
    without_history = _comparison(
        held_out,
        held_out.set_up_index,
        first=challenger_risks.without_history,
        second=incumbent_risks.without_history,
    )
    with_history = _comparison(
        held_out,
        _history_number(held_out),
        first=challenger_with_history,
        second=incumbent_risks.with_history,
    )

    rows = held_out.compared
    set_up_names = np.array([str(set_up) for set_up in held_out.set_ups], object)
    return Rankings(
        without_history=without_history,
        with_history=with_history,
        file_risk=challenger_risks.from_file[rows],
        trained_on=trained_on[rows],
        family=results.family[rows],
        campaign=results.campaign[rows],
        set_up=set_up_names[held_out.set_up_index[rows]],
    )


def rank_against_history(held_out: HeldOutSet, model: Model, incumbent: Model) -> Comparison:
    """The model without a history is `first`, and the incumbent with one is `second`."""
    return _comparison(
        held_out,
        _history_number(held_out),
        first=_predict(model, held_out, adapt=False).without_history,
        second=_predict(incumbent, held_out).with_history,
    )


def _history_number(held_out: HeldOutSet) -> Ints:
    """A number shared by the results of one fold and set-up, which get the same history."""
    return held_out.fold * len(held_out.set_ups) + held_out.set_up_index


def _comparison(held_out: HeldOutSet, group: Ints, first: Floats, second: Floats) -> Comparison:
    """Of the compared results. Only those of one `group` are ordered against each other."""
    nearness = held_out.target.values if held_out.target.kind == MARGIN else None
    of_all = Comparison(held_out.results.failed, held_out.cluster, group, first, second, nearness)
    return of_all.take(held_out.compared)


def _predict(model: Model, held_out: HeldOutSet, adapt: bool = True) -> _Risks:
    """Each result is scored as `serve` would score it under its own set-up.

    Without `adapt`, the risks with a history are left at 0.
    """
    count = len(held_out.results)
    risks = _Risks(np.zeros(count), np.zeros(count), np.zeros(count))
    for index, set_up in enumerate(held_out.set_ups):
        of_set_up = (held_out.set_up_index == index) & (held_out.history_weight > 0)
        rows = np.flatnonzero(of_set_up)
        compared = held_out.compared[rows]
        if not compared.any():
            continue
        runs = held_out.results.take(of_set_up)
        ranker = Ranker.of(model).under(set_up)

        # These have a row for each distinct road, and `runs.road_index` gives each run's.
        file_scores = ranker.model.score(runs.distinct_roads, identify=True)
        scores = file_scores
        if learned_these_outcomes(ranker.model, held_out.results):
            scores = ranker.model.out_of_fold(file_scores)
        risks.from_file[rows] = ranker.predict(file_scores).risk[runs.road_index]
        risks.without_history[rows] = ranker.predict(scores).risk[runs.road_index]
        if not adapt:
            continue

        fold = held_out.fold[rows]
        margin = margins_of(runs)
        for fold_number in np.unique(fold[compared]):
            in_suite = compared & (fold == fold_number)
            in_history = fold != fold_number
            adapted = ranker.adapted_to(
                scores,
                failed=runs.failed[in_history],
                weight=held_out.history_weight[rows[in_history]],
                road_index=runs.road_index[in_history],
                margin=margin[in_history],
            )
            suite_scores = scores.take(runs.road_index[in_suite])
            risks.with_history[rows[in_suite]] = adapted.predict(suite_scores).risk
    return risks
