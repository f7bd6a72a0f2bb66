"""Where roadrank keeps its state, and where to find the files that come with it."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from roadrank.errors import UserError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/, models/ and serving/ inside the package; a checkout has them at its top.
BUNDLE = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]

CONF_DIR = BUNDLE / "conf"
SHIPPED_MODEL = BUNDLE / "models" / "champion.onnx"

HOME_NAME = ".roadrank"

_DRAFT_LOCK_SUFFIX = ".roadrank-lock"


def home() -> Path:
    """The folder of the registry, studies, data sets and reports. It may not exist yet."""
    named = os.environ.get("ROADRANK_HOME")
    folder = Path(named).expanduser() if named else project_folder() / HOME_NAME
    return folder.resolve()


def project_folder() -> Path:
    """The nearest folder that holds `.roadrank`, from the working one upwards, or else that one.

    The search ends at the root of a Git repository. It never climbs into the user's home folder,
    or into one that all users share, such as /tmp, where anyone could have left models and code.
    """
    working_folder = Path.cwd()
    users_home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111, as Path.home can raise
    for folder in (working_folder, *working_folder.parents):
        is_shared = bool(folder.stat().st_mode & stat.S_ISVTX)
        if folder != working_folder and (folder == users_home or is_shared):
            break
        if (folder / HOME_NAME).is_dir():
            return folder
        if (folder / ".git").exists() or folder == users_home:  # a worktree's .git is a file
            break
    return working_folder


def check_name(name: str) -> str:
    """Returns a model's name, if it is safe as part of a file name and of a URL."""
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise UserError(
            f"{name!r} cannot name a model: use up to 100 letters, digits, '_', '.' and '-'"
        )
    return name


def recorded_file(name: str) -> Path:
    """The SQLite file of the recorded results that `results:/NAME` refers to."""
    return home() / "results" / f"{check_name(name)}.db"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Writes a file atomically: yields a draft, which replaces `path` if the block succeeds."""
    from filelock import FileLock  # here, so that a command that only reads starts sooner

    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path.parent)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    lock = draft.with_name(draft.name + _DRAFT_LOCK_SUFFIX)
    try:
        with FileLock(lock):
            yield draft
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
        lock.unlink(missing_ok=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    """A lock ends with its process, so a draft whose lock is free was left by a killed command."""
    from filelock import FileLock

    for lock in folder.glob(f".*{_DRAFT_LOCK_SUFFIX}"):
        draft = lock.with_suffix("")
        with suppress(OSError):  # which includes filelock's Timeout, for a draft that is in use
            with FileLock(lock, timeout=0):
                draft.unlink(missing_ok=True)
            lock.unlink()
