"""Step 2: have both models rank the held-out results by risk, without and with a history."""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, Texts
from roadrank.evaluation.leakage import learned_these_outcomes
from roadrank.evaluation.significance import Comparison
from roadrank.gate.held_out import HeldOutSet
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.ranking.scores import Scores
from roadrank.results.target import MARGIN, margins_of
from roadrank.results.testset import TestSet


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
class _ScoredSetUp:
    """One model's scores for the results of one set-up, as `serve` would score them."""

    ranker: Ranker
    rows: Ints  # of these results, in the held-out set
    runs: TestSet
    # These two have a row for each distinct road, and `runs.road_index` gives each run's.
    file_scores: Scores
    scores: Scores  # the same, but out of fold on outcomes that the model learned


def rank_with_both(held_out: HeldOutSet, challenger: Model, incumbent: Model) -> Rankings:
    results = held_out.results
    of_challenger = _score_each_set_up(challenger, held_out)
    of_incumbent = _score_each_set_up(incumbent, held_out)

    trained_on = challenger.seen.contains(results.signatures)
    history_could_leak = trained_on & learned_these_outcomes(challenger, results)
    challenger_without_history = _risk_without_history(of_challenger, held_out)
    challenger_with_history = np.where(
        history_could_leak, challenger_without_history, _risk_with_history(of_challenger, held_out)
    )

    # Risks are comparable if they are for one set-up, and with a history only if they also had the
    # same history.
    without_history = _comparison(
        held_out,
        held_out.set_up_index,
        first=challenger_without_history,
        second=_risk_without_history(of_incumbent, held_out),
    )
    with_history = _comparison(
        held_out,
        _history_number(held_out),
        first=challenger_with_history,
        second=_risk_with_history(of_incumbent, held_out),
    )

    rows = held_out.compared
    set_up_names = np.array([str(set_up) for set_up in held_out.set_ups], object)
    return Rankings(
        without_history=without_history,
        with_history=with_history,
        file_risk=_risk_from_file(of_challenger, held_out)[rows],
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
        first=_risk_without_history(_score_each_set_up(model, held_out), held_out),
        second=_risk_with_history(_score_each_set_up(incumbent, held_out), held_out),
    )


def _history_number(held_out: HeldOutSet) -> Ints:
    """A number shared by the results of one fold and set-up, which get the same history."""
    return held_out.fold * len(held_out.set_ups) + held_out.set_up_index


def _comparison(held_out: HeldOutSet, group: Ints, first: Floats, second: Floats) -> Comparison:
    """Of the compared results. Only those of one `group` are ordered against each other."""
    nearness = held_out.target.values if held_out.target.kind == MARGIN else None
    of_all = Comparison(held_out.results.failed, held_out.cluster, group, first, second, nearness)
    return of_all.take(held_out.compared)


def _score_each_set_up(model: Model, held_out: HeldOutSet) -> list[_ScoredSetUp]:
    """Each set-up that has a compared result."""
    scored = []
    for index, set_up in enumerate(held_out.set_ups):
        of_set_up = (held_out.set_up_index == index) & (held_out.history_weight > 0)
        if not held_out.compared[of_set_up].any():
            continue
        runs = held_out.results.take(of_set_up)
        ranker = Ranker.of(model).under(set_up)
        file_scores = ranker.model.score(runs.distinct_roads, identify=True)
        scores = file_scores
        if learned_these_outcomes(ranker.model, held_out.results):
            scores = ranker.model.out_of_fold(file_scores)
        scored.append(_ScoredSetUp(ranker, np.flatnonzero(of_set_up), runs, file_scores, scores))
    return scored


# The next three give a risk for every result of the held-out set. Only the compared ones count.


def _risk_from_file(scored: list[_ScoredSetUp], held_out: HeldOutSet) -> Floats:
    risk = np.zeros(len(held_out.results))
    for part in scored:
        risk[part.rows] = part.ranker.predict(part.file_scores).risk[part.runs.road_index]
    return risk


def _risk_without_history(scored: list[_ScoredSetUp], held_out: HeldOutSet) -> Floats:
    risk = np.zeros(len(held_out.results))
    for part in scored:
        risk[part.rows] = part.ranker.predict(part.scores).risk[part.runs.road_index]
    return risk


def _risk_with_history(scored: list[_ScoredSetUp], held_out: HeldOutSet) -> Floats:
    """Each fold is ranked after adapting to the results of the other folds."""
    risk = np.zeros(len(held_out.results))
    for part in scored:
        runs = part.runs
        compared = held_out.compared[part.rows]
        fold = held_out.fold[part.rows]
        weight = held_out.history_weight[part.rows]
        margin = margins_of(runs)
        for fold_number in np.unique(fold[compared]):
            in_suite = compared & (fold == fold_number)
            in_history = fold != fold_number
            adapted = part.ranker.adapted_to(
                part.scores,
                failed=runs.failed[in_history],
                weight=weight[in_history],
                road_index=runs.road_index[in_history],
                margin=margin[in_history],
            )
            suite_scores = part.scores.take(runs.road_index[in_suite])
            risk[part.rows[in_suite]] = adapted.predict(suite_scores).risk
    return risk
