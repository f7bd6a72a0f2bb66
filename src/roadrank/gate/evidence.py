"""Step 2: gather what both models make of the judging roads, and how the challenger serves."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from roadrank.arrays import Bools, Floats, Ints, Texts
from roadrank.evaluation.client import InvalidAnswer, Tool
from roadrank.evaluation.comparison import Comparison
from roadrank.gate.roads import JudgingRoads
from roadrank.protocol.encoding import EncodedRoads
from roadrank.ranking.adaptation import adapt, unadapted
from roadrank.ranking.model import Model, Scores
from roadrank.roads.geometry import Roads
from roadrank.roads.testset import TestSet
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


def rankings(results: TestSet, roads: JudgingRoads, challenger: Model, incumbent: Model) -> Rankings:
    file_risk, plain, adapted = _risks(challenger, results, roads)
    _, their_plain, their_adapted = _risks(incumbent, results, roads)
    trained_on = challenger.seen.contains(results.signatures)
    # Adaptation draws on the file's traits, which on a training road could give the outcome away.
    adapted = np.where(trained_on, plain, adapted)
    return Rankings(
        Comparison(results.failed, roads.cluster, np.zeros_like(roads.fold), plain, their_plain).take(roads.rows),
        Comparison(results.failed, roads.cluster, roads.fold, adapted, their_adapted).take(roads.rows),
        file_risk[roads.rows],
        trained_on[roads.rows],
        roads.road[roads.rows],
        results.campaign[roads.rows],
    )


def _risks(model: Model, results: TestSet, roads: JudgingRoads) -> tuple[Floats, Floats, Floats]:
    """The file's own; with out-of-fold scores in place of those; and after the other folds as history."""
    scores = model.score(results.roads, identify=True)
    held_out, adapted = _out_of_fold(model, scores), np.zeros(len(results))
    for number in np.unique(roads.fold[roads.rows]):
        history, suite = roads.history & (roads.fold != number), roads.rows & (roads.fold == number)
        adaptation = adapt(model, scores.take(history), results.failed[history], None)
        adapted[suite] = adaptation.predict(held_out.take(suite))[0]
    return unadapted(model).predict(scores)[0], unadapted(model).predict(held_out)[0], adapted


def _out_of_fold(model: Model, scores: Scores) -> Scores:
    assert scores.signatures is not None
    logit, basis = model.out_of_fold_logit(scores.signatures), scores.basis.copy()
    basis[:, 1] = np.where(np.isnan(logit), basis[:, 1], logit)
    return replace(scores, basis=basis)


def serve(challenger: Model, results: TestSet) -> Serving:
    """Over gRPC, from a server in a process of its own."""
    rows = np.resize(np.arange(len(results)), 100)
    hundred = EncodedRoads(results.roads)[rows]
    with serving(challenger) as address, closing(Tool(address, _TIMEOUT_S)) as tool:
        try:
            tool.initialize(hundred, results.failed[rows])
            tool.prioritize([*hundred[:10], *EncodedRoads(odd := _odd_roads())[np.arange(len(odd))]])
            return Serving(None, float(np.median([tool.prioritize(hundred).took_s for _ in range(3)])))
        except InvalidAnswer as error:
            return Serving(str(error))


def _odd_roads() -> Roads:
    line, far = np.arange(150) + 0j, np.arange(0, 20_000, 5.0)
    spoiled = [np.append(line, point) for point in (np.nan, np.inf, 1e30)]
    return Roads.of(
        [line[:0], line[:1], line[::149], line, line * 0, line.repeat(2), far + 30j * np.sin(far / 60), *spoiled]
    )
