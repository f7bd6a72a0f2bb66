"""From a chunk of messages to what a model says about its roads, for champion and shadow alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats
from roadrank.protocol.decoding import decode_case, decode_oracle
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.ranking.scores import Forecast, Scores
from roadrank.roads.geometry import Roads, Trace, trace
from roadrank.server.streams import Chunk


class ScoredResults(NamedTuple):
    """Results that were sent to Initialize."""

    roads: list[Roads]  # of each chunk
    scores: Scores
    failed: Bools

    @classmethod
    def join(cls, parts: Sequence["ScoredResults"]) -> "ScoredResults":
        return cls(
            roads=[roads for part in parts for roads in part.roads],
            scores=Scores.join([part.scores for part in parts]),
            failed=np.concatenate([part.failed for part in parts]),
        )


def score_results(model: Model, chunk: Chunk) -> ScoredResults:
    oracles = [decode_oracle(message) for message in chunk.messages]
    roads = Roads.of([road for road, _ in oracles])
    failed = np.array([has_failed for _, has_failed in oracles], bool)
    return ScoredResults([roads], model.score(roads, identify=True), failed)


def held_out_logit(model: Model, scores: Scores) -> Floats:
    """For each usable road. A training road gets its out-of-fold logit, or NaN if it has none."""
    assert scores.signatures is not None
    trained_on = np.isfinite(model.trained_outcome(scores.signatures))
    return np.where(trained_on, model.out_of_fold_logit(scores.signatures), scores.logit)


def decode_tests(chunk: Chunk) -> tuple[list[str], Trace]:
    cases = [decode_case(message) for message in chunk.messages]
    ids = [test_id for test_id, _ in cases]
    roads = Roads.of([road for _, road in cases])
    return ids, trace(roads)


def forecast_of(ranker: Ranker, traced: Trace) -> Forecast:
    scores = ranker.model.score_trace(traced, identify=ranker.adaptation.knows_roads)
    return ranker.predict(scores)
