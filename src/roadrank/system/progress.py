"""Progress on long work: bars on a terminal, and otherwise a few plain lines in the log."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger(__name__)

# The wait between plain lines doubles from the first value to the second. Both are set by
# judgement: a quick command prints none, an hour prints 15, and a CI service that ends a job after
# ten silent minutes is kept waiting.
_FIRST_WAIT_S = 20.0
_LONGEST_WAIT_S = 300.0

enabled = False  # whether bars are drawn, which the command line turns on for a terminal
# Rich allows one live display, so nested tasks share that of the outermost.
_display: "Progress | None" = None


class Advance(Protocol):
    def __call__(self, completed: float | None = None) -> None:
        """Moves a task on by one step, or to `completed`."""


@contextmanager
def task(description: str, total: float | None = None, shown: bool = True) -> Iterator[Advance]:
    """Shows progress while the block runs, and yields the function that moves it. Tasks nest."""
    if shown and enabled:
        with _bar(description, total) as advance:
            yield advance
    elif shown and log.isEnabledFor(logging.INFO):
        counter = _Counter(description, total)
        with _plain_lines.reporting(counter):
            yield counter.advance
    else:
        yield lambda completed=None: None


@dataclass(eq=False)
class _Counter:
    """How far one task has come."""

    description: str
    total: float | None
    completed: float = 0
    started_at: float = field(default_factory=time.monotonic)

    def advance(self, completed: float | None = None) -> None:
        self.completed = self.completed + 1 if completed is None else completed

    def __str__(self) -> str:
        count = ""
        if self.total:
            count = f": {self.completed:,.0f} of {self.total:,.0f}"
        elif self.completed:
            count = f": {self.completed:,.0f} done"
        elapsed = timedelta(seconds=round(time.monotonic() - self.started_at))
        return f"{self.description}{count} ({elapsed} so far)"


class _PlainLines:
    """Logs the open tasks now and then.

    The wait runs on from one task to the next, so that a series of short ones is reported too.
    """

    def __init__(self) -> None:
        self._counters: list[_Counter] = []
        self._wait_s = _FIRST_WAIT_S
        self._left_s = _FIRST_WAIT_S

    @contextmanager
    def reporting(self, counter: _Counter) -> Iterator[None]:
        is_outermost = not self._counters
        self._counters.append(counter)
        finished = threading.Event()
        reporter = threading.Thread(target=self._report_until, args=[finished], daemon=True)
        if is_outermost:
            reporter.start()
        try:
            yield
        finally:
            finished.set()
            if is_outermost:
                reporter.join()
            self._counters.remove(counter)

    def _report_until(self, finished: threading.Event) -> None:
        waiting_since = time.monotonic()
        while not finished.wait(self._left_s):
            log.info("%s", "; ".join(map(str, self._counters)))
            self._wait_s = min(2 * self._wait_s, _LONGEST_WAIT_S)
            self._left_s = self._wait_s
            waiting_since = time.monotonic()
        self._left_s -= time.monotonic() - waiting_since


_plain_lines = _PlainLines()


@contextmanager
def _bar(description: str, total: float | None) -> Iterator[Advance]:
    from rich.markup import escape

    with _shared_display() as display:
        bar = display.add_task(escape(description), total=total)

        def advance(completed: float | None = None) -> None:
            if completed is None:
                display.advance(bar)
            else:
                display.update(bar, completed=completed)

        try:
            yield advance
        finally:
            display.remove_task(bar)


@contextmanager
def _shared_display() -> Iterator["Progress"]:
    global _display
    if _display is not None:
        yield _display
        return
    from rich.console import Console
    from rich.progress import Progress

    _display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    try:
        with _display:
            yield _display
    finally:
        _display = None
