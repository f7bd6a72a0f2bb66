"""Tests from the bytes of their messages.

Reading points from protobuf objects costs several times more than scoring the road. But nearly every client sends the
same bytes apart from the id and the coordinates: points numbered from 0, each with an x and a y. A message that equals
that template everywhere else gives its coordinates by one gather. Any other goes through protobuf.
"""

from operator import attrgetter
from typing import Any

import numpy as np

from roadrank.arrays import Points
from roadrank.protocol.messages import Oracle, SDCTestCase
from roadrank.roads.geometry import MAX_POINTS

_TEMPLATE_POINTS = 2048
_MARKER = b"\xff\xff\xff\x7e"  # a float whose bytes occur nowhere else in the template


def _template() -> tuple[bytes, Any, dict[int, Any]]:
    """The points' bytes with zeros for coordinates, the mask that zeroes them, and their places by size in bytes."""
    value = float(np.frombuffer(_MARKER, "<f4")[0])
    case = SDCTestCase(
        roadPoints=[{"sequenceNumber": n, "x": value, "y": value} for n in range(_TEMPLATE_POINTS)]
    )
    pieces = case.SerializeToString().split(_MARKER)
    starts = np.cumsum([len(piece) + 4 for piece in pieces[:-1]]) - 4
    mask = np.frombuffer(bytes(4).join(b"\xff" * len(piece) for piece in pieces), np.uint8)
    places = {end: starts[: 2 * count] for count, end in enumerate((starts[1::2] + 4).tolist(), 1)}
    return bytes(4).join(pieces), mask, places


_BLANKED, _MASK, _PLACES = _template()


def decode_case(message: bytes) -> tuple[str, Points]:
    """An SDCTestCase's id and road. Raises protobuf's DecodeError for bytes that are not one."""
    return _by_template(message) or by_protobuf(SDCTestCase.FromString(message))


def decode_oracle(message: bytes) -> tuple[Points, bool]:
    """An Oracle's road and outcome."""
    if (
        len(message) > 3 and message[0] == 0x0A and message[1] >= 0x80 > message[2]
    ):  # a case with a 2-byte length
        end = 3 + (message[1] & 0x7F | message[2] << 7)
        if (
            end <= len(message)
            and message[end:] in (b"", b"\x10\x01")
            and (case := _by_template(message[3:end]))
        ):
            return case[1], end < len(message)
    oracle = Oracle.FromString(message)
    return by_protobuf(oracle.testCase)[1], oracle.hasFailed


def by_protobuf(case: Any) -> tuple[str, Points]:
    if len(case.roadPoints) > MAX_POINTS:
        return case.testId, np.zeros(0, np.complex64)  # unusable either way, so not worth reading
    points = sorted(case.roadPoints, key=attrgetter("sequenceNumber"))
    return case.testId, np.array([complex(point.x, point.y) for point in points], np.complex64)


def _by_template(message: bytes) -> tuple[str, Points] | None:
    if (
        len(message) < 2 or message[0] != 0x0A or message[1] >= 0x80
    ):  # not led by an id with a 1-byte length
        return None
    start = 2 + message[1]
    size = len(message) - start
    places = _PLACES.get(size)
    if places is None or not _BLANKED.startswith(
        (np.frombuffer(message, np.uint8, size, start) & _MASK[:size]).data
    ):
        return None
    try:
        test_id = message[2:start].decode()
    except UnicodeDecodeError:
        return None
    float_at_each_byte = np.ndarray((size - 3,), "<f4", message, start, (1,))
    return test_id, float_at_each_byte[places].view("<c8")
