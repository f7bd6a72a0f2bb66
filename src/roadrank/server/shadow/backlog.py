"""Copies of answered calls that wait for the shadow, within a budget of memory.

It is used from the event loop only.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from roadrank.arrays import Floats, Ints
from roadrank.server.streams import Chunk

# Estimates of the Python objects around the bytes, so that empty messages fill the budget too.
_OVERHEAD_BYTES_PER_CHUNK = 1024
_OVERHEAD_BYTES_PER_MESSAGE = 64


class InitializeAnswer(NamedTuple):
    """What the champion made of the results of an Initialize."""

    history_number: int | None  # None if the client had gone, so that no history was kept
    held_out_logit: Floats


class OrderAnswer(NamedTuple):
    """What the champion made of the suite of a Prioritize or a Select."""

    history_number: int | None  # None if the client has sent no history
    rows: Ints  # its order, as places in the suite
    unusable_count: int


class CopiedCall(NamedTuple):
    name: str
    chunks: list[Chunk]
    size_bytes: int
    answer: InitializeAnswer | OrderAnswer


class Backlog:
    """A call that does not fit is dropped. With a limit of 0 that is every call."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.size_bytes = 0  # of calls that are arriving, waiting or with the shadow
        self.waiting: list[CopiedCall] = []
        self.dropped_count = 0

    def take(self) -> list[CopiedCall]:
        """The waiting calls, oldest first. They count towards the limit until `release`."""
        calls = self.waiting
        self.waiting = []
        return calls

    def release(self, calls: list[CopiedCall]) -> None:
        self.size_bytes -= sum(call.size_bytes for call in calls)
        calls.clear()

    @contextmanager
    def copying(self, name: str) -> Iterator["ArrivingCall"]:
        """A call that ends without an answer leaves nothing behind."""
        arriving = ArrivingCall(self, name)
        try:
            yield arriving
        finally:
            arriving.discard()


class ArrivingCall:
    """The chunks of one call so far, for as long as they fit in the backlog."""

    def __init__(self, backlog: Backlog, name: str) -> None:
        self.fits = True
        self._backlog = backlog
        self._name = name
        self._chunks: list[Chunk] = []
        self._size_bytes = 0

    def add(self, chunk: Chunk) -> None:
        if not self.fits:
            return
        overhead = _OVERHEAD_BYTES_PER_CHUNK + _OVERHEAD_BYTES_PER_MESSAGE * len(chunk.messages)
        size = chunk.size_bytes + overhead
        if self._backlog.size_bytes + size > self._backlog.limit_bytes:
            self.fits = False
            self._backlog.dropped_count += 1
            self.discard()
            return
        self._chunks.append(chunk)
        self._size_bytes += size
        self._backlog.size_bytes += size

    def submit(self, answer: InitializeAnswer | OrderAnswer) -> None:
        """Puts a call that fits in the queue, with the champion's answer."""
        self._backlog.waiting.append(CopiedCall(self._name, self._chunks, self._size_bytes, answer))
        self._chunks = []
        self._size_bytes = 0

    def discard(self) -> None:
        self._backlog.size_bytes -= self._size_bytes
        self._chunks = []
        self._size_bytes = 0
