"""Step 2: gather what both models make of the judging roads, and how the challenger serves."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, Texts
from roadrank.evaluation.client import Client, InvalidAnswer
from roadrank.evaluation.significance import Comparison
from roadrank.gate.roads import JudgingRoads
from roadrank.protocol.encoding import EncodedRoads
from roadrank.ranking.adaptation import adapt, unadapted
from roadrank.ranking.model import Model
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import Roads
from roadrank.server.child import serving

_TIMEOUT_S = 1800


@dataclass(frozen=True)
class Rankings:
    """In each comparison the challenger is first. Both rank by risk, on roads that they were not trained on."""

    without_history: Comparison
    with_history: Comparison
    file_risk: Floats  # from the challenger's file itself, where `without_history` may hold out-of-fold scores
    trained_on: Bools  # by the challenger
    road: Ints
    campaign: Texts


@dataclass(frozen=True)
class Serving:
    fault: str | None
    seconds_per_100_tests: float = np.nan


def rankings(
    results: TestSet, roads: JudgingRoads, challenger: Model, incumbent: Model
) -> Rankings:
    file_risk, plain, adapted = _risks(challenger, results, roads)
    _, their_plain, their_adapted = _risks(incumbent, results, roads)
    trained_on = challenger.seen.contains(results.signatures)
    # Adaptation draws on the file's traits, which on a training road could give the outcome away.
    adapted = np.where(trained_on, plain, adapted)
    return Rankings(
        Comparison(results.failed, roads.cluster, roads.driver, plain, their_plain).take(
            roads.rows
        ),
        Comparison(
            results.failed,
            roads.cluster,
            roads.fold * len(roads.set_ups) + roads.driver,
            adapted,
            their_adapted,
        ).take(roads.rows),
        file_risk[roads.rows],
        trained_on[roads.rows],
        roads.road[roads.rows],
        results.campaign[roads.rows],
    )


def _risks(model: Model, results: TestSet, roads: JudgingRoads) -> Floats:
    """[3, results]: the file's own; with out-of-fold scores in place of those; and after the other folds as history."""
    risks = np.zeros((3, len(results)))
    for driver, set_up in enumerate(roads.set_ups):
        own, model = np.flatnonzero(roads.driver == driver), model.for_set_up(set_up)
        scores, fold = (
            model.score(results.take(roads.driver == driver).roads, identify=True),
            roads.fold[own],
        )
        held_out = model.out_of_fold(scores)
        risks[:2, own] = [unadapted(model).predict(each)[0] for each in (scores, held_out)]
        for number in np.unique(fold[roads.rows[own]]):
            history, suite = (
                roads.history[own] & (fold != number),
                roads.rows[own] & (fold == number),
            )
            adaptation = adapt(model, held_out.take(history), results.failed[own[history]], None)
            risks[2, own[suite]] = adaptation.predict(held_out.take(suite))[0]
    return risks


def serve(challenger: Model, results: TestSet) -> Serving:
    """Over gRPC, from a server in a process of its own."""
    rows = np.resize(np.arange(len(results)), 100)
    hundred = EncodedRoads(results.roads)[rows]
    with serving(challenger) as address, closing(Client(address, _TIMEOUT_S)) as tool:
        try:
            tool.initialize(hundred, results.failed[rows])
            tool.prioritize(
                [*hundred[:10], *EncodedRoads(odd := _odd_roads())[np.arange(len(odd))]]
            )
            return Serving(
                None, float(np.median([tool.prioritize(hundred).took_s for _ in range(3)]))
            )
        except InvalidAnswer as error:
            return Serving(str(error))


def _odd_roads() -> Roads:
    line, far = np.arange(150) + 0j, np.arange(0, 20_000, 5.0)
    spoiled = [np.append(line, point) for point in (np.nan, np.inf, 1e30)]
    return Roads.of(
        [
            line[:0],
            line[:1],
            line[::149],
            line,
            line * 0,
            line.repeat(2),
            far + 30j * np.sin(far / 60),
            *spoiled,
        ]
    )
