import pickle
import tracemalloc

import numpy as np
import pytest

from roadrank.roads import spilling
from roadrank.roads.geometry import Roads


@pytest.fixture
def roads(monkeypatch):
    monkeypatch.setattr(spilling, "_MAX_POINTS_IN_MEMORY", 100)
    rng = np.random.default_rng(0)
    return Roads.of([rng.normal(size=2 * count).view(complex) for count in range(300)])


def assert_same(roads, expected):
    np.testing.assert_array_equal(roads.offsets, expected.offsets)
    np.testing.assert_array_equal(roads.points, expected.points)


def test_roads_in_a_file_read_as_they_did_in_memory(roads, tmp_path):
    spilled = spilling.spilled(roads, tmp_path)
    rows = np.random.default_rng(0).permutation(300)[:200]
    assert_same(spilled.take(rows), roads.take(rows))
    assert_same(spilled.take(roads.counts % 3 == 0), roads.take(roads.counts % 3 == 0))
    assert_same(Roads.join(list(spilled.blocks())), roads)
    assert_same(Roads.join(list(spilled.subset(rows).blocks())), roads.take(rows))
    assert_same(pickle.loads(pickle.dumps(spilled.subset(rows))), roads.take(rows))
    assert_same(spilled, roads)


def test_they_take_no_memory_and_leave_no_file(roads, tmp_path):
    tracemalloc.start()
    spilled = spilling.spilled(Roads(roads.points.copy(), roads.offsets), tmp_path / "points")
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < roads.points.nbytes / 10
    del spilled
    assert not list((tmp_path / "points").iterdir())
