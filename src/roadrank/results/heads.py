"""Which set-ups of some results a model learns apart, each with a head of its own."""

import numpy as np

from roadrank.arrays import Ints
from roadrank.results.conditions import SENSODAT, UNKNOWN, SetUp
from roadrank.results.target import target_of
from roadrank.results.testset import TestSet

# By judgement: with fewer results, a head could be neither calibrated nor evaluated.
_FEWEST_RESULTS = 50
_FEWEST_OF_EACH_OUTCOME = 5
# By judgement: every head is computed for every road, so this bounds the time of serving.
_MOST_HEADS = 8


def heads_of(results: TestSet) -> tuple[list[SetUp], Ints]:
    """The set-up of each head, the default first, and the head of each result.

    A set-up with too few results joins the nearest head. The default head is that of the results
    which state no set-up, or else the nearest to SensoDat's. Beside a single stated set-up, results
    that state none are taken to share it.
    """
    heads = _set_ups_with_enough_results(results)
    if len([set_up for set_up in heads if set_up.stated]) < 2:
        return [results.usual_set_up], np.zeros(len(results), np.int64)

    default = heads.index(UNKNOWN) if UNKNOWN in heads else SENSODAT.nearest(heads)
    heads.insert(0, heads.pop(default))
    head_of_set_up = np.array([set_up.nearest(heads) for set_up in results.set_ups])
    return heads, head_of_set_up[results.set_up_index]


def _set_ups_with_enough_results(results: TestSet) -> list[SetUp]:
    """The commonest first."""
    runs = np.bincount(results.set_up_index)
    # Where margins are learned, the nearer half of the runs stands in for the failures.
    failures = np.bincount(results.set_up_index, target_of(results).values > 0.5)
    rarer_outcome = np.minimum(failures, runs - failures)
    enough = (runs >= _FEWEST_RESULTS) & (rarer_outcome >= _FEWEST_OF_EACH_OUTCOME)
    commonest = np.argsort(-runs, kind="stable")[:_MOST_HEADS]
    return [results.set_ups[index] for index in commonest if enough[index]]
