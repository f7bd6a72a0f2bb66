"""Step 2: serve the challenger over gRPC, to see that its answers are valid and quick."""

import statistics
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from roadrank.evaluation.client import Client, InvalidAnswer
from roadrank.protocol.encoding import EncodedRoads, encode_road
from roadrank.ranking.model import Model
from roadrank.results.testset import TestSet
from roadrank.server.child import serving

# The size that the threshold `max_seconds_per_100_tests` is named after.
_SUITE_SIZE = 100
# The fewest calls whose median ignores one slow call.
_TIMED_CALLS = 3
# By judgement. It only ends a server that hangs: a slow one fails the latency check instead.
_TIMEOUT_S = 1800


@dataclass(frozen=True)
class ServingTrial:
    fault: str | None = None  # what was wrong with an answer
    seconds_per_100_tests: float = np.nan


def try_serving(challenger: Model, results: TestSet) -> ServingTrial:
    """The server runs in a process of its own, as it will in use."""
    rows = np.resize(np.arange(len(results)), _SUITE_SIZE)  # repeats them if there are too few
    suite = EncodedRoads(results.distinct_roads)[results.road_index[rows]]
    with serving(challenger) as address, closing(Client(address, _TIMEOUT_S)) as client:
        try:
            client.initialize(suite, results.failed[rows])
            client.prioritize(suite + _odd_roads())
            call_times_s = [client.prioritize(suite).took_s for _ in range(_TIMED_CALLS)]
        except InvalidAnswer as error:
            return ServingTrial(fault=str(error))
    return ServingTrial(seconds_per_100_tests=statistics.median(call_times_s))


def _odd_roads() -> list[bytes]:
    """Roads that a client may send, none of which may cost a suite its answer."""
    straight = np.arange(150) + 0j  # a point is x + yj, in metres
    along_m = np.arange(0, 20_000, 5.0)
    roads = {
        "no points": straight[:0],
        "one point": straight[:1],
        "only the two ends": straight[[0, -1]],
        "no bend": straight,
        "no length": np.zeros_like(straight),
        "every point twice": straight.repeat(2),
        "20 km long": along_m + 30j * np.sin(along_m / 60),
        "a point that is NaN": np.append(straight, np.nan),
        "a point at infinity": np.append(straight, np.inf),
        "a point far away": np.append(straight, 1e30),
    }
    return [encode_road(road) for road in roads.values()]
