import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from roadrank.roads.neighbours import chains


def chains_by_every_pair(points):
    """The rule by which stored models' splits were made, one point at a time."""
    are_neighbours = np.abs(points[:, None] - points).max(axis=2) <= 1
    linked = np.zeros_like(are_neighbours)
    in_a_crowd = np.zeros(len(points), bool)
    for row, neighbours in enumerate(are_neighbours):
        if in_a_crowd[row]:
            continue
        linked[row] = neighbours
        if neighbours.sum() > 64:
            in_a_crowd |= neighbours
    return connected_components(linked, directed=False)[1], in_a_crowd


@pytest.mark.parametrize("seed", range(6))
def test_chains_are_those_of_a_search_from_each_point_in_turn(seed):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, 12, (8, 3))
    clusters = [rng.normal(centre, rng.uniform(0.2, 1), (100, 3)) for centre in centres]
    points = rng.permutation(np.concatenate([*clusters, rng.uniform(0, 12, (150, 3))]))
    points = np.round(points * 8) / 8  # so that many lie at exactly the radius

    chain, in_a_crowd = chains(points)
    expected_chain, expected_in_a_crowd = chains_by_every_pair(points)
    assert 0 < in_a_crowd.mean() < 1
    assert (in_a_crowd == expected_in_a_crowd).all()
    assert ((chain[:, None] == chain) == (expected_chain[:, None] == expected_chain)).all()
