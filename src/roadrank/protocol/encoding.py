"""Roads as the bytes of their messages."""

import numpy as np

from roadrank.arrays import Ints, Points
from roadrank.protocol import messages
from roadrank.roads.geometry import Roads

# The interface's coordinates are float32, whose steps reach half a millimetre at this distance.
_FAR_FROM_ORIGIN_M = 4096.0
# Near the origin but not on it: proto3 leaves out a zero, and decoding's fast path needs them all.
_NEW_START_M = 1000 + 1000j


def encode_road(road: Points) -> bytes:
    """The `roadPoints` of an SDCTestCase, to follow the bytes of any id.

    A road that starts far from the origin, as in map coordinates, is moved near it.
    """
    if len(road) and _FAR_FROM_ORIGIN_M < abs(road[0]) < np.inf:
        road = road - road[0] + _NEW_START_M
    case = messages.SDCTestCase()
    add_point = case.roadPoints.add
    for number, point in enumerate(road.tolist()):
        road_point = add_point()  # giving `add` the fields takes over twice as long
        road_point.sequenceNumber = number
        road_point.x = point.real
        road_point.y = point.imag
    return bytes(case.SerializeToString())


class EncodedRoads:
    """Encodes each road once, when it is first asked for."""

    def __init__(self, roads: Roads) -> None:
        self._roads = roads
        self._encoded: dict[int, bytes] = {}

    def __getitem__(self, rows: Ints) -> list[bytes]:
        for row in set(rows.tolist()) - self._encoded.keys():
            self._encoded[row] = encode_road(self._roads[row])
        return [self._encoded[row] for row in rows.tolist()]
