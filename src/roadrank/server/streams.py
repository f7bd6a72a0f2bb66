"""One streaming call: its messages in chunks, within the limits on size and on idle time."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple, TypeVar

import grpc

from roadrank.server.limits import Limits, Refusal

T = TypeVar("T")

# A chunk is scored in one run of the network, and ends at whichever of these comes first. They
# were set by judgement: 64 roads share the fixed cost of a run, and are soon done, so other calls
# wait little. 64 of SensoDat's roads take 200 kB.
_CHUNK_MESSAGES = 64
CHUNK_BYTES = 256 * 2**10
# Moving a timer for every message would cost as much as decoding the message. So it is moved at
# most once in this share of the idle limit, and set that much later to make up for it.
_TIMER_SLACK = 0.1


class Chunk(NamedTuple):
    messages: list[bytes]
    size_bytes: int


class StreamingCall:
    """Use it inside `async with call.idle_timeout`, which ends a call that goes quiet."""

    def __init__(self, context: Any, limits: Limits) -> None:
        self.context = context
        self.idle_timeout = asyncio.timeout(limits.idle_s)
        self._limits = limits
        self._move_timer_at = 0.0

    async def chunks(self) -> AsyncIterator[Chunk]:
        """The client's messages. An empty stream gives one empty chunk.

        The next chunk is not read until this one is dealt with, which bounds a call's memory.
        """
        messages: list[bytes] = []
        chunk_bytes = 0
        stream_messages = 0
        stream_bytes = 0
        while True:
            message = await self.context.read()
            if message is grpc.aio.EOF:
                break
            self.restart_idle_timer()
            messages.append(message)
            chunk_bytes += len(message)
            stream_messages += 1
            stream_bytes += len(message)
            if stream_messages > self._limits.tests_per_stream:
                raise Refusal(f"a stream may hold at most {self._limits.tests_per_stream:,} tests")
            if stream_bytes > self._limits.stream_bytes:
                raise Refusal(f"a stream may hold at most {self._limits.stream_bytes:,} bytes")
            if len(messages) >= _CHUNK_MESSAGES or chunk_bytes >= CHUNK_BYTES:
                yield Chunk(messages, chunk_bytes)
                messages = []
                chunk_bytes = 0
        if messages or stream_messages == 0:
            yield Chunk(messages, chunk_bytes)
        self.pause_idle_timer()

    async def run_on(self, threads: Executor, work: Callable[..., T], *arguments: object) -> T:
        """Does slow work off the event loop. The client is not idle while it waits for that."""
        self.pause_idle_timer()
        result = await asyncio.get_running_loop().run_in_executor(threads, work, *arguments)
        self.restart_idle_timer()
        return result

    async def confirm_complete(self) -> None:
        """Raises unless the client ended its stream itself.

        To a reader, a cancelled or broken stream ends just as a whole one does. But its call is
        dead, so sending anything on it fails.
        """
        try:
            await self.context.send_initial_metadata(())
        except grpc.aio.InternalError as error:
            raise Refusal("the client broke off its stream", grpc.StatusCode.CANCELLED) from error

    def restart_idle_timer(self) -> None:
        now = time.monotonic()
        if now < self._move_timer_at:
            return
        slack_s = _TIMER_SLACK * self._limits.idle_s
        self._move_timer_at = now + slack_s
        loop_time = asyncio.get_running_loop().time()
        self.idle_timeout.reschedule(loop_time + self._limits.idle_s + slack_s)

    def pause_idle_timer(self) -> None:
        """Until it is next restarted."""
        self._move_timer_at = 0.0
        self.idle_timeout.reschedule(None)
