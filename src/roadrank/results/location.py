"""Where a record is kept. This imports no database library, since most commands need none."""

import os
import re
from pathlib import Path

from roadrank.system.places import check_name, recorded_file

URI_VARIABLE = "ROADRANK_RESULTS_URI"
HOW_TO_RECORD = "`roadrank execute` and `roadrank results add` record runs"


def name_in(source: str | Path) -> str | None:
    """The NAME of `results:/NAME`."""
    match = re.fullmatch(r"results:[/\\](.*)", str(source))
    return check_name(match[1]) if match else None


def shared_uri() -> str | None:
    """The database that a team shares, or None for a file in the home folder."""
    return os.environ.get(URI_VARIABLE) or None


def has_record(name: str) -> bool:
    if shared_uri() is None:
        return recorded_file(name).exists()
    from roadrank.results import recorded

    return recorded.count(name) > 0
