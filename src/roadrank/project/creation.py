"""What `roadrank init` writes. The pipeline's files are those of roadrank's own checkout."""

import logging
import shutil
import subprocess
from pathlib import Path

from roadrank.errors import UserError, require
from roadrank.system.places import BUNDLE

log = logging.getLogger(__name__)

_COPIED = (
    "dvc.yaml",
    "params.yaml",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    "data/README.md",
)
_IGNORED = (
    ".roadrank/",
    "__pycache__/",
    "/outputs/",
    "/data/*",
    "!/data/README.md",
    "!/data/*.dvc",
)


def create(folder: Path) -> None:
    """Keeps every file that is there already."""
    require(
        bool(shutil.which("git")),
        "DVC keeps a project's experiments in Git, which is not installed",
    )
    pipeline = folder / "dvc.yaml"
    if pipeline.exists() and b"roadrank stage" not in pipeline.read_bytes():
        raise UserError(f"{pipeline} is another pipeline; give roadrank a folder of its own")
    folder.mkdir(parents=True, exist_ok=True)
    top = _git(folder, "rev-parse", "--show-toplevel").stdout.strip()
    if is_new := not top or (
        Path(top) != folder.resolve() and not _git(folder, "check-ignore", ".").returncode
    ):
        _git(folder, "init", "--quiet")
    for name in _COPIED:
        if (folder / name).exists():
            log.info("Kept %s as it is", folder / name)
        else:
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(BUNDLE / name, folder / name)
    ignore = folder / ".gitignore"
    present = ignore.read_bytes().splitlines() if ignore.exists() else []
    ignore.write_bytes(
        b"\n".join(
            [*present, *(line for line in map(str.encode, _IGNORED) if line not in present), b""]
        )
    )
    if is_new:
        _first_commit(folder)
    else:
        log.info(
            "This folder is in a Git repository already; commit these files before `dvc exp run`"
        )


def _first_commit(folder: Path) -> None:
    """DVC's experiments branch from a commit."""
    nameless = _git(folder, "var", "GIT_AUTHOR_IDENT").returncode
    author = ["-c", "user.name=roadrank init", "-c", "user.email="] if nameless else []
    _git(folder, "add", *_COPIED, ".gitignore")
    if (
        ended := _git(folder, *author, "commit", "--message", "Start a roadrank project")
    ).returncode:
        log.warning(
            "Commit these files before `dvc exp run`; Git said: %s", " ".join(ended.stderr.split())
        )


def _git(folder: Path, *arguments: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        ["git", *arguments], cwd=folder, capture_output=True, encoding="utf-8", errors="replace"
    )
