"""Progress bars on stderr, shown only while the command line has turned them on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

enabled = False
_display: "Progress | None" = None


@contextmanager
def task(
    description: str, total: float | None = None, shown: bool = True
) -> Iterator[Callable[..., None]]:
    """Gives a function that advances the bar by one, or sets it with `completed=`. Tasks may nest."""
    global _display
    if not (enabled and shown):
        yield lambda completed=None: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    outermost = _display is None
    display = _display = _display or Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    bar = display.add_task(escape(description), total=total)
    display.start()
    try:
        yield lambda completed=None: display.update(
            bar, completed=completed, advance=int(completed is None)
        )
    finally:
        display.remove_task(bar)
        if outermost:
            display.stop()
            _display = None
