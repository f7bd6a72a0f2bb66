"""Reading a call's messages and working on them in chunks."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, TypeVar

import grpc

from roadrank.server.limits import Limits, Refusal

T = TypeVar("T")

_CHUNK_MESSAGES = 64
_CHUNK_BYTES = 256 * 2**10
_QUICK_BYTES = 2 * _CHUNK_BYTES


class IdleWatch:
    """Cancels a call that goes quiet. Moving a timer for every message would cost as much as decoding it."""

    def __init__(self, idle_s: float) -> None:
        self.timeout = asyncio.timeout(idle_s)
        self._idle_s, self._due = idle_s, 0.0

    def touch(self) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + self._idle_s / 10
            self.timeout.reschedule(asyncio.get_running_loop().time() + self._idle_s * 1.1)

    def pause(self) -> None:
        """Until the next touch: the server's own work is not the client's idleness."""
        self._due = 0
        self.timeout.reschedule(None)


async def work_through(
    context: Any,
    watch: IdleWatch,
    limits: Limits,
    workers: Executor,
    work: Callable[[list[bytes]], T],
    take: Callable[[T], None],
    work_if_quick: Callable[[list[bytes]], T | None] = lambda chunk: None,
) -> None:
    """Works on each chunk of the stream, at least once, and gives the results to `take` in order.

    A chunk is offered to `work_if_quick` on the event loop first, since handing usual roads to a thread costs about as
    much as scoring them. Otherwise `work` runs on a thread. A call has one chunk in hand at a time, which bounds its
    memory and lets other calls' chunks in between.
    """

    async def work_on(chunk: list[bytes], size: int) -> None:
        if size > _QUICK_BYTES or (done := work_if_quick(chunk)) is None:
            watch.pause()
            done = await asyncio.get_running_loop().run_in_executor(workers, work, chunk)
            watch.touch()
        take(done)

    chunk: list[bytes] = []
    messages = stream_bytes = chunk_bytes = 0
    while (message := await context.read()) is not grpc.aio.EOF:
        watch.touch()
        chunk.append(message)
        chunk_bytes += len(message)
        messages += 1
        if messages > limits.tests_per_stream:
            raise Refusal(f"a stream may hold at most {limits.tests_per_stream:,} tests")
        if (stream_bytes := stream_bytes + len(message)) > limits.stream_bytes:
            raise Refusal(f"a stream may hold at most {limits.stream_bytes:,} bytes")
        if len(chunk) >= _CHUNK_MESSAGES or chunk_bytes >= _CHUNK_BYTES:
            await work_on(chunk, chunk_bytes)
            chunk, chunk_bytes = [], 0
    if chunk or not messages:
        await work_on(chunk, chunk_bytes)
    watch.pause()


async def confirm_complete(context: Any) -> None:
    """Raises unless the client ended its stream.

    To a reader, a cancelled or broken stream ends as a whole one does. But its call is dead, so sending on it fails.
    """
    try:
        await context.send_initial_metadata(())
    except grpc.aio.InternalError as error:
        raise Refusal("the client broke off its stream", grpc.StatusCode.CANCELLED) from error
