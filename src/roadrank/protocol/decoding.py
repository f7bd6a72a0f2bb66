"""Tests from the bytes of their messages.

Reading 197 points from protobuf objects takes about 64 µs, which is longer than scoring the road.
But nearly every client sends the same bytes apart from the id and the coordinates: points numbered
from 0, each with an x and a y. If a message equals that template everywhere else, its coordinates
are read straight from their known places. Any other message goes through protobuf.

In protobuf's wire format, a field is a tag byte, then a length if it is a string or a message,
then its bytes. A length has seven bits to a byte, lowest first, and the eighth says more follow.
"""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roadrank.arrays import Ints, Points
from roadrank.protocol.messages import Oracle, SDCTestCase
from roadrank.roads.geometry import MAX_POINTS

# Set by judgement: ten times SensoDat's 197 points. A longer road goes through protobuf.
_TEMPLATE_POINTS = 2048
_FLOAT_BYTES = 4
_FIRST_FIELD_TAG = 0x0A  # an SDCTestCase's testId, and an Oracle's testCase
_MORE_FOLLOWS = 0x80  # the eighth bit, in a byte of a length
_HAS_FAILED = b"\x10\x01"  # an Oracle's hasFailed = true; proto3 leaves out false


class _Template(NamedTuple):
    """The encoded points of a long road. Those of any shorter road are a prefix of them."""

    blanked: bytes  # with zeros in place of the coordinates
    mask: NDArray[np.uint8]  # 0 at each byte of a coordinate, and 0xFF elsewhere
    starts_by_size: dict[int, Ints]  # for each size of a road in bytes, where its x and y start


def _make_template() -> _Template:
    marker = b"\xff\xff\xff\x7e"  # a float whose bytes occur nowhere else in the message
    value = float(np.frombuffer(marker, "<f4")[0])
    points = [{"sequenceNumber": n, "x": value, "y": value} for n in range(_TEMPLATE_POINTS)]
    fixed_parts = SDCTestCase(roadPoints=points).SerializeToString().split(marker)

    zeros = bytes(_FLOAT_BYTES)
    mask = zeros.join(b"\xff" * len(part) for part in fixed_parts)
    coordinate_ends = np.cumsum([len(part) + _FLOAT_BYTES for part in fixed_parts[:-1]])
    coordinate_starts = coordinate_ends - _FLOAT_BYTES
    point_ends = coordinate_ends[1::2].tolist()  # a point ends with its y
    starts_by_size = {
        size: coordinate_starts[: 2 * point_count] for point_count, size in enumerate(point_ends, 1)
    }
    return _Template(zeros.join(fixed_parts), np.frombuffer(mask, np.uint8), starts_by_size)


_TEMPLATE = _make_template()


def decode_case(message: bytes) -> tuple[str, Points]:
    """An SDCTestCase's id and road. Raises protobuf's DecodeError for bytes that are not one."""
    return _case_by_template(message) or by_protobuf(SDCTestCase.FromString(message))


def decode_oracle(message: bytes) -> tuple[Points, bool]:
    """An Oracle's road, and whether it failed."""
    decoded = _oracle_by_template(message)
    if decoded is not None:
        return decoded
    oracle = Oracle.FromString(message)
    _, road = by_protobuf(oracle.testCase)
    return road, oracle.hasFailed


def by_protobuf(case: Any) -> tuple[str, Points]:
    """The id and road of an SDCTestCase that protobuf has parsed."""
    if len(case.roadPoints) > MAX_POINTS:
        return case.testId, np.zeros(0, np.complex64)  # unusable either way, so not worth reading
    points = sorted(case.roadPoints, key=attrgetter("sequenceNumber"))
    return case.testId, np.array([complex(point.x, point.y) for point in points], np.complex64)


def _case_by_template(message: bytes) -> tuple[str, Points] | None:
    """None unless the message is an id with a one-byte length, then points like the template's."""
    if len(message) < 2 or message[0] != _FIRST_FIELD_TAG or message[1] >= _MORE_FOLLOWS:
        return None
    id_start = 2  # after the tag and the length
    points_start = id_start + message[1]
    size = len(message) - points_start
    coordinate_starts = _TEMPLATE.starts_by_size.get(size)
    if coordinate_starts is None:
        return None
    blanked = np.frombuffer(message, np.uint8, size, points_start) & _TEMPLATE.mask[:size]
    if not _TEMPLATE.blanked.startswith(blanked.data):
        return None
    try:
        test_id = message[id_start:points_start].decode()
    except UnicodeDecodeError:
        return None
    # The coordinates are not aligned, so this view has a stride of one byte.
    float_at_each_byte = np.ndarray((size - _FLOAT_BYTES + 1,), "<f4", message, points_start, (1,))
    return test_id, float_at_each_byte[coordinate_starts].view("<c8")


def _oracle_by_template(message: bytes) -> tuple[Points, bool] | None:
    """None unless the message is a test with a two-byte length, then at most its outcome."""
    case_start = 3  # after the tag and the length
    if len(message) <= case_start:
        return None
    tag, low_bits, high_bits = message[:case_start]
    if tag != _FIRST_FIELD_TAG or low_bits < _MORE_FOLLOWS or high_bits >= _MORE_FOLLOWS:
        return None
    case_end = case_start + (low_bits - _MORE_FOLLOWS) + (high_bits << 7)
    outcome = message[case_end:]
    if case_end > len(message) or outcome not in (b"", _HAS_FAILED):
        return None
    case = _case_by_template(message[case_start:case_end])
    if case is None:
        return None
    _, road = case
    return road, outcome == _HAS_FAILED
