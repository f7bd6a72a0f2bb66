"""Progress bars on stderr, shown only while the command line has turned them on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from rich.progress import Progress

enabled = False
# Rich allows one live display, so nested tasks share that of the outermost.
_display: "Progress | None" = None


class Advance(Protocol):
    def __call__(self, completed: float | None = None) -> None:
        """Moves a bar on by one step, or to `completed`."""


@contextmanager
def task(description: str, total: float | None = None, shown: bool = True) -> Iterator[Advance]:
    """Shows a bar while the block runs, and yields the function that moves it. Tasks may nest."""
    if not (enabled and shown):
        yield lambda completed=None: None
        return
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
