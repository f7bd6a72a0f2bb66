"""Roads as the bytes of their messages."""

import numpy as np

from roadrank.arrays import Ints, Points
from roadrank.protocol import messages
from roadrank.roads.geometry import Roads

_FAR_M = 4096.0  # beyond this, the interface's float32 keeps less than half a millimetre
_NEW_START_M = 1000 + 1000j


def encode_road(road: Points) -> bytes:
    """The `roadPoints` of an SDCTestCase, which can follow any id. Map coordinates are moved near the origin."""
    if len(road) and _FAR_M < abs(road[0]) < np.inf:
        road = road - road[0] + _NEW_START_M
    points = [
        {"sequenceNumber": n, "x": point.real, "y": point.imag}
        for n, point in enumerate(road.tolist())
    ]
    return bytes(messages.SDCTestCase(roadPoints=points).SerializeToString())


class EncodedRoads:
    """Encodes each road once, when it is first sent."""

    def __init__(self, roads: Roads) -> None:
        self._roads = roads
        self._encoded: dict[int, bytes] = {}

    def __getitem__(self, rows: Ints) -> list[bytes]:
        for row in set(rows.tolist()) - self._encoded.keys():
            self._encoded[row] = encode_road(self._roads[row])
        return [self._encoded[row] for row in rows.tolist()]
