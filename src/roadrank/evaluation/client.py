"""A client for any tool that speaks the competition's gRPC interface."""

import math
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import grpc
import numpy as np
from google.protobuf.message import DecodeError

from roadrank.arrays import Bools, Ints
from roadrank.protocol import messages

# Set by judgement: far longer than a working tool needs for the competition's largest suite.
DEFAULT_TIMEOUT_S = 120
# How much of a tool's own error message is kept: about two lines of a report.
MAX_REASON_LENGTH = 200

_ID_DIGITS = 24  # as in the MongoDB ids of the competition's data format
_CHANNEL_OPTIONS = [
    ("grpc.use_local_subchannel_pool", 1),  # a connection for each client, so histories stay apart
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_reconnect_backoff_ms", 1000),  # gRPC's default would wait up to two minutes
]


class InvalidAnswer(Exception):
    """A tool crashed, timed out or broke the interface's rules."""

    def __init__(self, reason: str, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.timed_out = timed_out


@dataclass(frozen=True)
class Answer:
    places: Ints  # the tests in the tool's order, as indexes into the suite that it was sent
    took_s: float = math.nan  # NaN if the call was not timed


class Client:
    """Sends encoded roads to a tool. Every call can raise InvalidAnswer.

    Tests get new ids in each call, so that an id tells the tool nothing.
    """

    def __init__(self, address: str, timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        self._channel: Any = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._call_options = {
            "timeout": timeout_s,
            "metadata": ((messages.CLIENT_KEY, secrets.token_hex(8)),),
        }
        self._id_source = np.random.default_rng(0)  # seeded, since a tool may break ties by id

    def close(self) -> None:
        self._channel.close()

    def name(self) -> str:
        with _calling("Name") as method:
            reply = self._channel.unary_unary(method)(b"", **self._call_options)
            return str(messages.NameReply.FromString(reply).name)

    def initialize(self, roads: Sequence[bytes], failed: Bools) -> float:
        """Sends a history, and returns the seconds that the call took."""
        oracles = []
        for case, has_failed in zip(self._cases(roads).values(), failed.tolist(), strict=True):
            test_case = messages.SDCTestCase.FromString(case)
            oracle = messages.Oracle(testCase=test_case, hasFailed=has_failed)
            oracles.append(oracle.SerializeToString())

        with _calling("Initialize") as method:
            start_s = time.perf_counter()
            reply = self._channel.stream_unary(method)(iter(oracles), **self._call_options)
            took_s = time.perf_counter() - start_s
            if not messages.InitializationReply.FromString(reply).ok:
                raise InvalidAnswer("Initialize did not answer ok")
        return took_s

    def prioritize(self, roads: Sequence[bytes]) -> Answer:
        answer = self._send_suite("Prioritize", roads)
        if len(answer.places) < len(roads):
            raise InvalidAnswer("Prioritize left out an id")
        return answer

    def select(self, roads: Sequence[bytes]) -> Answer:
        answer = self._send_suite("Select", roads)
        if not len(answer.places):
            raise InvalidAnswer("Select chose no test")
        return answer

    def _send_suite(self, call: str, roads: Sequence[bytes]) -> Answer:
        cases = self._cases(roads)
        with _calling(call) as method:
            start_s = time.perf_counter()
            stream = self._channel.stream_stream(method)(iter(cases.values()), **self._call_options)
            # A broken tool may never stop, and one reply too many is enough to show it.
            replies = list(islice(stream, len(cases) + 1))
            took_s = time.perf_counter() - start_s
            stream.cancel()
            ids = [messages.IdReply.FromString(reply).testId for reply in replies]

        place_of = {test_id: place for place, test_id in enumerate(cases)}
        distinct_ids = set(ids)
        if distinct_ids - place_of.keys():
            raise InvalidAnswer(f"{call} gave an id that was not sent")
        if len(distinct_ids) < len(ids):
            raise InvalidAnswer(f"{call} repeated an id")
        return Answer(np.array([place_of[test_id] for test_id in ids], np.int64), took_s)

    def _cases(self, roads: Sequence[bytes]) -> dict[str, bytes]:
        """Each road as an encoded SDCTestCase, by its new id."""
        digits = self._id_source.bytes(len(roads) * _ID_DIGITS // 2).hex()
        cases = {}
        for number, road in enumerate(roads):
            test_id = digits[number * _ID_DIGITS : (number + 1) * _ID_DIGITS]
            # An IdReply is a test case's first field, and protobuf merges joined messages.
            cases[test_id] = messages.IdReply(testId=test_id).SerializeToString() + road
        return cases


@contextmanager
def _calling(call: str) -> Iterator[str]:
    """Gives the call's full method name, and turns its errors into InvalidAnswer."""
    try:
        yield f"/{messages.SERVICE}/{call}"
    except grpc.RpcError as error:
        reason = f"{call} ended in {error.code().name}"
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            raise InvalidAnswer(reason, timed_out=True) from error
        details = " ".join(str(error.details()).split())
        raise InvalidAnswer(f"{reason}: {details[:MAX_REASON_LENGTH]}") from error
    except DecodeError as error:
        raise InvalidAnswer(f"{call} gave a reply that could not be decoded") from error
