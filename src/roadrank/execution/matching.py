"""Which test of a suite each recorded run belongs to."""

from itertools import repeat

import numpy as np

from roadrank.arrays import Floats, Ints
from roadrank.results.testset import TestSet
from roadrank.roads.identity import TOLERANCE_M, signatures_of

NOT_IN_SUITE = -1


def suite_rows(runs: TestSet, suite: TestSet) -> Ints:
    """For each run, the row of its test in the suite, or NOT_IN_SUITE. All roads must be usable.

    A run belongs to the test with its id and its road's shape. Failing that, it belongs to the
    test with its road's shape at the same place on the map, so a renamed test keeps its record.
    """
    if not len(runs):
        return np.zeros(0, np.int64)
    row_of_id = {test_id: row for row, test_id in enumerate(suite.ids)}
    by_id = np.fromiter(map(row_of_id.get, runs.ids, repeat(NOT_IN_SUITE)), np.int64, len(runs))
    difference_m = np.abs(suite.signatures[by_id] - runs.signatures).max(axis=1)
    same_id_and_shape = (by_id != NOT_IN_SUITE) & (difference_m <= TOLERANCE_M)
    rows = np.where(same_id_and_shape, by_id, NOT_IN_SUITE)
    if not same_id_and_shape.all():
        rows[~same_id_and_shape] = _rows_by_place(runs.take(~same_id_and_shape), suite)
    return rows


def _rows_by_place(runs: TestSet, suite: TestSet) -> Ints:
    from scipy.spatial import KDTree  # slow to import, and most nights rename no test

    tree = KDTree(_shape_and_place(suite)[suite.road_index])
    distance_m, rows = tree.query(
        _shape_and_place(runs), p=np.inf, distance_upper_bound=TOLERANCE_M
    )
    row_of_road: Ints = np.where(np.isfinite(distance_m), rows, NOT_IN_SUITE)
    return row_of_road[runs.road_index]


def _shape_and_place(tests: TestSet) -> Floats:
    """For each distinct road, its signature and the coordinates of its two ends, all in metres.

    A signature is a few numbers that describe a road's shape wherever it lies (roads/identity.py).
    A point is a complex number, x + iy.
    """
    roads = tests.distinct_roads
    start = roads.points[roads.offsets[:-1]]
    end = roads.points[roads.offsets[1:] - 1]
    return np.column_stack([signatures_of(roads), start.real, start.imag, end.real, end.imag])
