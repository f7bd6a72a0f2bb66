"""Searching many points for those that lie near each other in every coordinate.

Distances are in radii: two points are neighbours if no coordinate differs by more than 1. SciPy is
imported where it is used, since it is slow to load and serving never comes here.
"""

import numpy as np

from roadrank.arrays import Bools, Floats, Ints

# By judgement, to keep the search near linear. The neighbours of a point that has more of them than
# this are a crowd, and are not searched from again. A change could move roads to another split.
_CROWD_SIZE = 64
# On the dense shapes of benchmarks/families.py, 12 took as long, and 96 longer.
_LEAF_SIZE = 32
_QUERIES_AT_ONCE = 4096  # keeps the arrays of a search to a few megabytes
# SciPy's search for the nearest points leaves out those at exactly its bound.
_JUST_OVER_ONE = np.nextafter(1, 2)


class PointTree:
    """A k-d tree of points, which are known by their rows.

    It keeps a copy of them in the order of its leaves, and answers in that order too. On a large
    set, that is three times as fast, since the processor's cache then holds what a search needs.
    """

    def __init__(self, points: Floats) -> None:
        from scipy.spatial import KDTree

        self._row_at = KDTree(points, _LEAF_SIZE).indices
        self._place_of = np.argsort(self._row_at)
        self._tree = KDTree(points[self._row_at], _LEAF_SIZE)

    def within(self, row: int, radii: int) -> Ints:
        """All the points that lie so near to this one, itself included."""
        point = self._tree.data[self._place_of[row]]
        return np.asarray(self._row_at[self._tree.query_ball_point(point, radii, p=np.inf)])

    def neighbours(self, rows: Ints, at_most: int) -> Ints:
        """[2, pairs]: each of these points with its nearest neighbours, itself included.

        For each point, SciPy takes a seventh of the time that `within` would.
        """
        places = np.sort(self._place_of[rows])
        pairs = []
        for asked in np.array_split(places, len(places) // _QUERIES_AT_ONCE + 1):
            distance, nearest = self._tree.query(
                self._tree.data[asked], at_most, p=np.inf, distance_upper_bound=_JUST_OVER_ONE
            )
            is_found = np.isfinite(distance)
            pairs.append([asked.repeat(is_found.sum(axis=1)), nearest[is_found]])
        return np.asarray(self._row_at[np.concatenate(pairs, axis=1)])


def chains(points: Floats) -> tuple[Ints, Bools]:
    """A number shared by the points that neighbours link, and which points lie in a crowd.

    Each point in turn is linked to its neighbours, unless it lies in the crowd of an earlier one.
    So a link is missed only if both of its points lie in crowds.
    """
    count = len(points)
    tree = PointTree(points)
    no_crowd = count
    centre = np.full(count, no_crowd)  # for each point, the first one in whose crowd it lies
    links: list[Ints] = []
    for block in _doubling_blocks(count):
        pairs = tree.neighbours(block[centre[block] == no_crowd], at_most=_CROWD_SIZE + 1)
        asked = pairs[0]
        for row in np.flatnonzero(np.bincount(asked) > _CROWD_SIZE):
            if centre[row] == no_crowd:
                crowd = tree.within(int(row), radii=1)
                centre[crowd] = np.minimum(centre[crowd], row)
                # Each point is linked to its centre below, so the centres can stand for them.
                centres = np.unique(centre[crowd])
                links.append(np.stack([np.full_like(centres, row), centres]))
        links.append(pairs[:, centre[asked] > asked])

    in_a_crowd = centre != no_crowd
    links.append(np.stack([np.flatnonzero(in_a_crowd), centre[in_a_crowd]]))
    return _components(count, np.concatenate(links, axis=1)), in_a_crowd


def has_neighbour(asked: Floats, given: Floats) -> Bools:
    """Whether each asked point has a neighbour among the given ones."""
    from scipy.spatial import KDTree

    distance, _ = KDTree(given, _LEAF_SIZE).query(asked, p=np.inf, distance_upper_bound=1)
    return np.asarray(np.isfinite(distance))


def _doubling_blocks(count: int) -> list[Ints]:
    """The rows in order. Small blocks find the large crowds first, and large blocks are fast."""
    return np.split(np.arange(count), 2 ** np.arange(count.bit_length()))


def _components(count: int, links: Ints) -> Ints:
    """A number for each of `count` points, shared by those that the [2, links] connect."""
    from scipy.sparse import coo_matrix, csgraph

    graph = coo_matrix((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    _, numbers = csgraph.connected_components(graph, directed=False)
    return np.asarray(numbers)
