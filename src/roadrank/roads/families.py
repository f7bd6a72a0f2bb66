"""Families: roads so alike that one gives away the outcome of another, as a search's mutants do.

Two roads are near-twins if they have almost the same length, and almost the same heading all along.
A family is the roads that near-twins link together. Signatures are too coarse for this: in a dense
set, many unrelated roads have almost the same six lengths.
"""

from dataclasses import dataclass

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.roads.geometry import Roads, Trace, trace
from roadrank.roads.hashing import hashed, road_keys
from roadrank.roads.identity import RoadIndex, marks_along, relative_signatures
from roadrank.roads.neighbours import PointTree, chains, has_neighbour

# The radius, chosen by benchmarks/families.py. The outcomes of a search's roads stop agreeing at
# about 12 degrees, but that would join 30% of the roads of a dense set, where this joins 2%.
RADIUS_DEGREES = 8.0
RADIUS_LENGTH_SHARE = 0.04
# The radius around a road that is known only by its signature, as a share of its length. In the
# same benchmark it is the widest that takes under 5% of a dense set's roads for near-twins.
SIGNATURE_RADIUS_SHARE = 0.0075

SHAPE_SIZE = 13  # the headings of twelve equal stretches of a road, and its length

# By judgement: a chain is cut if it holds more than a third of what a validation split should.
# Each piece reaches two radii from its founder, so that its middle is clear of the other pieces.
_LARGEST_UNCUT_SHARE = 0.05
_PIECE_RADII = 2

_FAR_AWAY = 1e6  # in radii, where no usable road's shape lies


def shapes_of(roads: Roads) -> Floats:
    """[roads, 13], in radii: near-twins differ by at most 1 in each. NaN for an unusable road."""
    return np.concatenate([_shapes_along(trace(block)) for block in roads.blocks()])


def _shapes_along(traced: Trace) -> Floats:
    stretches = np.diff(marks_along(traced))
    heading = np.unwrap(np.angle(stretches))
    heading -= heading.mean(axis=1, keepdims=True)  # so that a rotated road has the same shape

    shapes = np.full((len(traced.usable), SHAPE_SIZE), np.nan, np.float32)
    shapes[traced.usable] = np.column_stack(
        [np.degrees(heading) / RADIUS_DEGREES, np.log(traced.length_m) / RADIUS_LENGTH_SHARE]
    )
    return shapes


@dataclass(frozen=True)
class Families:
    """The families of some rows, each of which is a test or a result.

    Nothing here depends on the order of the rows.
    """

    number: Ints  # for each row, its family
    founder_row: Ints  # for each family, a row of the road that stands for it
    _signatures: Floats  # for each row
    _road: Ints  # for each row, its entry in the fields below
    _shapes: Floats
    _family: Ints
    _at_a_cut: Bools  # whether the road may have a near-twin in another family

    @classmethod
    def of(cls, shapes: Floats, signatures: Floats, road_number: Ints) -> "Families":
        """Each argument has an entry for every row."""
        road, first_rows = _roads_by_seniority(shapes, signatures, road_number)
        shapes = shapes[first_rows].astype(float)
        unusable = np.flatnonzero(np.isnan(shapes).any(axis=1))
        shapes[unusable] = _FAR_AWAY * (1 + unusable[:, None])

        chain, in_a_crowd = chains(shapes)
        too_large = np.bincount(chain)[chain] > max(_LARGEST_UNCUT_SHARE * len(chain), 1)
        founder = np.unique(chain, return_index=True)[1][chain]
        to_cut = np.flatnonzero(too_large)
        founder[to_cut] = to_cut[_founders_of_pieces(shapes[to_cut], chain[to_cut])]

        founders, family = np.unique(founder, return_inverse=True)
        at_a_cut = too_large | in_a_crowd
        return cls(family[road], first_rows[founders], signatures, road, shapes, family, at_a_cut)

    @property
    def has_relative(self) -> Bools:
        """For each row, whether another road may be a near-twin of its own."""
        in_larger_family = np.bincount(self._family)[self._family] > 1
        return np.asarray((in_larger_family | self._at_a_cut)[self._road])

    def near(self, rows: Bools) -> Bools:
        """Which rows are on the road of one of these, or on a near-twin of it."""
        given = np.zeros(len(self._family), bool)
        given[self._road[rows]] = True

        # Only these roads can have a near-twin on the other side.
        parted_families = np.intersect1d(self._family[given], self._family[~given])
        doubtful = self._at_a_cut | np.isin(self._family, parted_families)

        near = given.copy()
        asked = doubtful & ~given
        near[asked] = has_neighbour(self._shapes[asked], self._shapes[doubtful & given])
        return near[self._road]

    def near_signatures(self, signatures: Floats) -> Bools:
        """Which rows are on one of these roads, such as a model's training roads, or a near-twin.

        The shape of such a road is known only if a row is on it. The others get a narrower radius.
        """
        usable: Bools = np.asarray(np.isfinite(self._signatures).all(axis=1))
        of_rows = self._signatures[usable]
        on_a_given_road = np.zeros(len(usable), bool)
        on_a_given_road[usable] = RoadIndex(signatures).contains(of_rows)
        near = self.near(on_a_given_road)

        without_shape = signatures[~RoadIndex(of_rows).contains(signatures)]
        near[usable] |= has_neighbour(
            relative_signatures(of_rows) / SIGNATURE_RADIUS_SHARE,
            np.unique(relative_signatures(without_shape), axis=0) / SIGNATURE_RADIUS_SHARE,
        )
        return near


def _roads_by_seniority(shapes: Floats, signatures: Floats, road_number: Ints) -> tuple[Ints, Ints]:
    """Numbers the roads in the order of a hash. Gives each row's road, and a row of each road.

    A family's founder is its first road in this order. The hash is independent of the one that
    decides a split, so a large family is as likely to be tested on as a single road. A road that
    joins n others displaces their founder only once in n + 1 times.
    """
    seniority = hashed(road_keys(signatures), salt=b"founder")
    rows = np.lexsort((*shapes.T, seniority))
    first_places = np.unique(road_number[rows], return_index=True)[1]
    first_rows = rows[np.sort(first_places)]

    new_number = np.zeros(road_number.max(initial=0) + 1, np.int64)
    new_number[road_number[first_rows]] = np.arange(len(first_rows))
    return new_number[road_number], first_rows


def _founders_of_pieces(shapes: Floats, chain: Ints) -> Ints:
    """For each road of the chains to cut, the founder of its piece: the first that was free."""
    tree = PointTree(shapes)
    founder = np.zeros(len(chain), np.int64)
    free = np.ones(len(chain), bool)
    for road in range(len(chain)):
        if not free[road]:
            continue
        reached = tree.within(road, _PIECE_RADII)
        piece = reached[free[reached] & (chain[reached] == chain[road])]
        founder[piece] = road
        free[piece] = False
    return founder
