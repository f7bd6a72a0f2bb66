"""Runs each streaming call within the server's limits, and turns its errors into statuses."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from roadrank.server.limits import Limits, Refusal
from roadrank.server.streams import StreamingCall

log = logging.getLogger(__name__)

Answer = Callable[[StreamingCall], Awaitable[bytes | None]]  # None if it streams its reply
GrpcHandler = Callable[[Any, Any], Awaitable[bytes | None]]  # takes the requests and the context


class CallGuard:
    def __init__(self, limits: Limits) -> None:
        # For the metrics: it gets each ended call's name, status and seconds.
        self.on_call_ended: Callable[[str, str, float], None] | None = None
        self._limits = limits
        self._open_by_peer: Counter[str] = Counter()

    @property
    def open_streams(self) -> int:
        return self._open_by_peer.total()

    def handler_for(self, name: str, answer: Answer) -> GrpcHandler:
        async def handler(_requests: Any, context: Any) -> bytes | None:
            peer = context.peer()
            start_s = time.perf_counter()
            code = grpc.StatusCode.CANCELLED  # unless the call gets as far as another status
            self._open_by_peer[peer] += 1
            try:
                self._admit(peer)
                call = StreamingCall(context, self._limits)
                async with call.idle_timeout:
                    reply = await answer(call)
                code = grpc.StatusCode.OK
                return reply
            except (Refusal, DecodeError, TimeoutError) as error:
                code, detail = self._status_of(error, name)
            finally:
                self._release(peer)
                if self.on_call_ended:
                    self.on_call_ended(name, code.name, time.perf_counter() - start_s)
            log.warning("Refused %s from %s: %s", name, peer, detail)
            with contextlib.suppress(grpc.aio.InternalError):  # the client has gone already
                await context.abort(code, detail)
            return None

        return handler

    def _admit(self, peer: str) -> None:
        per_connection = self._limits.open_streams_per_connection
        if self._open_by_peer[peer] > per_connection:
            raise Refusal(f"a connection may have at most {per_connection} open streams")
        if self.open_streams > self._limits.open_streams:
            raise Refusal(
                f"the server has {self._limits.open_streams} open streams already; try again"
            )

    def _release(self, peer: str) -> None:
        self._open_by_peer[peer] -= 1
        if self._open_by_peer[peer] == 0:
            del self._open_by_peer[peer]

    def _status_of(self, error: Exception, call_name: str) -> tuple[grpc.StatusCode, str]:
        if isinstance(error, Refusal):
            return error.code, str(error)
        if isinstance(error, DecodeError):
            return grpc.StatusCode.INVALID_ARGUMENT, (
                f"a message is not what {call_name} takes; "
                "build the client from the competition's .proto file"
            )
        detail = f"the stream was idle for {self._limits.idle_s:g} s"
        return grpc.StatusCode.DEADLINE_EXCEEDED, detail
