import pickle
import tracemalloc

import numpy as np
from helpers import wavy

from roadrank.results.result import Result
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import Roads


def test_a_subset_that_shares_memory_is_the_same_as_a_copy():
    roads = Roads.of([wavy(20 + number) for number in range(30)])
    rows = np.random.default_rng(0).permutation(30)[:25]
    copy = roads.take(rows)
    shared = pickle.loads(pickle.dumps(roads.subset(rows)))
    for ours, expected in (
        (Roads.join(list(shared.blocks(7))), copy),
        (Roads.of(list(shared)), copy),
        (shared.subset(np.arange(3, 22)), copy.take(np.arange(3, 22))),
        (shared.take(rows > 9), copy.take(rows > 9)),
        (shared, copy),
    ):
        assert np.array_equal(ours.points, expected.points)
        assert np.array_equal(ours.offsets, expected.offsets)


def test_leaving_out_a_few_tests_does_not_copy_the_others_points():
    road = wavy(500)
    tests = TestSet.of([Result("", road + number) for number in range(2000)])
    tracemalloc.start()
    kept = tests.take(np.arange(2000) > 10)
    assert kept.usable.all()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < tests.distinct_roads.points.nbytes / 2
