"""Where roadrank keeps its state, and where the files that come with it lie."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from roadrank.errors import UserError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/, models/ and serving/ inside the package; a checkout has them at its top.
BUNDLE = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]

CONF_DIR = BUNDLE / "conf"
SHIPPED_MODEL = BUNDLE / "models" / "champion.onnx"
_DRAFT_LOCK = ".roadrank-lock"


def home() -> Path:
    """The folder of the registry, studies, data sets and reports. It may not exist yet."""
    return Path(os.environ.get("ROADRANK_HOME") or ".roadrank").expanduser().resolve()


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise UserError(
            f"{name!r} cannot name a model: use up to 100 letters, digits, '_', '.' and '-'"
        )
    return name


def recorded_file(name: str) -> Path:
    """Of the recorded results that `results:/NAME` stands for."""
    return home() / "results" / f"{check_name(name)}.db"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only once it is whole.

    A draft's lock ends with its process, so the drafts of killed commands are known, and removed.
    """
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    for lock in path.parent.glob(f".*{_DRAFT_LOCK}"):
        with suppress(OSError):  # which filelock's Timeout is, too
            with FileLock(lock, timeout=0):
                lock.with_suffix("").unlink(missing_ok=True)
            lock.unlink()
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    lock = draft.with_name(draft.name + _DRAFT_LOCK)
    try:
        with FileLock(lock):
            yield draft
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
        lock.unlink(missing_ok=True)
