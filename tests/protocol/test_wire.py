import numpy as np
import pytest
from google.protobuf import descriptor_pb2
from google.protobuf.message import DecodeError
from grpc_tools import protoc
from helpers import ROOT, case, wavy
from hypothesis import given, settings
from hypothesis import strategies as st

from roadrank.protocol import decoding, messages

coordinates = st.one_of(st.floats(1, 200, width=32), st.floats(width=32), st.just(0.0))


@st.composite
def cases(draw):
    points = [
        {"sequenceNumber": n, "x": 1.5 + n, "y": -2.5}
        for n in range(draw(st.sampled_from([0, 1, 5, 129, 197, 2049])))
    ]
    for _ in range(draw(st.integers(0, 3)) if points else 0):
        point, field = (
            draw(st.sampled_from(points)),
            draw(st.sampled_from(["x", "y", "sequenceNumber"])),
        )
        point[field] = draw(st.integers(-2, 300) if field == "sequenceNumber" else coordinates)
    return messages.SDCTestCase(testId=draw(st.text(max_size=150)), roadPoints=points)


def outcome(decode, message):
    try:
        return [
            repr(part.tolist()) if isinstance(part, np.ndarray) else part
            for part in decode(message)
        ]
    except DecodeError:
        return "not a message"


def ordinary_case(message):
    return decoding.by_protobuf(messages.SDCTestCase.FromString(message))


def ordinary_oracle(message):
    oracle = messages.Oracle.FromString(message)
    return decoding.by_protobuf(oracle.testCase)[1], oracle.hasFailed


def test_the_messages_are_those_of_the_proto_file(tmp_path):
    assert protoc.main(["protoc", f"-I{ROOT / 'proto'}", "-oset.pb", "competition.proto"]) == 0
    assert (
        descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set.pb").read_bytes()).file[0]
        == messages.FILE
    )


def test_an_ordinary_road_takes_the_fast_path(monkeypatch):
    monkeypatch.delattr(decoding, "by_protobuf")
    road, message = wavy(196).astype(np.complex64), case("a", wavy(196))
    oracle = messages.Oracle(
        testCase=messages.SDCTestCase.FromString(message), hasFailed=True
    ).SerializeToString()
    assert outcome(decoding.decode_case, message) == ["a", repr(road.tolist())]
    assert outcome(decoding.decode_oracle, oracle) == [repr(road.tolist()), True]


@pytest.mark.slow
@settings(max_examples=300)
@given(
    cases(),
    st.booleans(),
    st.lists(st.tuples(st.integers(0, 40_000), st.integers(0, 255)), max_size=2),
)
def test_the_fast_decoder_equals_the_ordinary_one_even_on_damaged_bytes(test, failed, damage):
    oracle = messages.Oracle(testCase=test, hasFailed=failed)
    for sent, fast, ordinary in (
        (test, decoding.decode_case, ordinary_case),
        (oracle, decoding.decode_oracle, ordinary_oracle),
    ):
        message = bytearray(sent.SerializeToString())
        for place, byte in damage if message else ():
            message[place % len(message)] = byte
        assert outcome(fast, bytes(message)) == outcome(ordinary, bytes(message))


@pytest.mark.parametrize("road", [[0 + 1j, 2 + 0j, 3 + 3j], [0j, 1 + 1j]])
def test_zeros_that_proto3_leaves_out_come_back(road):
    assert decoding.decode_case(case("a", np.array(road)))[1].tolist() == road
