"""A client for any tool that speaks the competition's interface."""

import secrets
import time
from collections import Counter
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


class InvalidAnswer(Exception):
    def __init__(self, reason: str, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.timed_out = timed_out


@dataclass(frozen=True)
class Answer:
    places: Ints  # in the suite as it was sent
    took_s: float


class Client:
    """Sends tests under new ids each time, so that an id tells the tool nothing. Calls raise InvalidAnswer."""

    def __init__(self, address: str, timeout_s: float = 120) -> None:
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self._channel: Any = grpc.insecure_channel(
            address, [*options, ("grpc.max_reconnect_backoff_ms", 1000)]
        )
        self._timeout_s = timeout_s
        self._metadata = ((messages.CLIENT_KEY, secrets.token_hex(8)),)
        self._ids = np.random.default_rng(0)  # seeded, since a tool may break ties by id

    def close(self) -> None:
        self._channel.close()

    def name(self) -> str:
        with self._calling("Name") as method:
            reply: bytes = self._channel.unary_unary(method)(
                b"", timeout=self._timeout_s, metadata=self._metadata
            )
            return str(messages.NameReply.FromString(reply).name)

    def initialize(self, roads: Sequence[bytes], failed: Bools) -> float:
        """Returns the seconds that it took."""
        cases = map(messages.SDCTestCase.FromString, self._cases(roads).values())
        oracles = [
            messages.Oracle(testCase=c, hasFailed=f).SerializeToString()
            for c, f in zip(cases, failed.tolist(), strict=True)
        ]
        with self._calling("Initialize") as method:
            start_s = time.perf_counter()
            reply: bytes = self._channel.stream_unary(method)(
                iter(oracles), timeout=self._timeout_s, metadata=self._metadata
            )
            took_s = time.perf_counter() - start_s
            if not messages.InitializationReply.FromString(reply).ok:
                raise InvalidAnswer("Initialize did not answer ok")
        return took_s

    def prioritize(self, roads: Sequence[bytes]) -> Answer:
        answer = self._ask("Prioritize", roads)
        if len(answer.places) < len(roads):
            raise InvalidAnswer("Prioritize left out an id")
        return answer

    def select(self, roads: Sequence[bytes]) -> Answer:
        answer = self._ask("Select", roads)
        if not len(answer.places):
            raise InvalidAnswer("Select chose no test")
        return answer

    def _ask(self, call: str, roads: Sequence[bytes]) -> Answer:
        cases = self._cases(roads)
        with self._calling(call) as method:
            start_s = time.perf_counter()
            stream = self._channel.stream_stream(method)(
                iter(cases.values()), timeout=self._timeout_s, metadata=self._metadata
            )
            replies: list[bytes] = list(
                islice(stream, len(cases) + 1)
            )  # a broken tool may never stop
            took_s = time.perf_counter() - start_s
            stream.cancel()
            ids = Counter(messages.IdReply.FromString(reply).testId for reply in replies)
        place_of = {test_id: place for place, test_id in enumerate(cases)}
        if ids.keys() - place_of.keys():
            raise InvalidAnswer(f"{call} gave an id that was not sent")
        if len(ids) < len(replies):
            raise InvalidAnswer(f"{call} repeated an id")
        return Answer(np.array([place_of[test_id] for test_id in ids], np.int64), took_s)

    def _cases(self, roads: Sequence[bytes]) -> dict[str, bytes]:
        digits = self._ids.bytes(12 * len(roads)).hex()
        ids = (digits[start : start + 24] for start in range(0, len(digits), 24))
        return {
            i: messages.IdReply(testId=i).SerializeToString() + road
            for i, road in zip(ids, roads, strict=True)
        }

    @contextmanager
    def _calling(self, call: str) -> Iterator[str]:
        try:
            yield f"/{messages.SERVICE}/{call}"
        except grpc.RpcError as error:
            timed_out = error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
            detail = "" if timed_out else f": {' '.join(str(error.details()).split())[:200]}"
            raise InvalidAnswer(
                f"{call} ended in {error.code().name}{detail}", timed_out
            ) from error
        except DecodeError as error:
            raise InvalidAnswer(f"{call} gave a reply that is not of its type") from error
