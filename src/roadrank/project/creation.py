"""What `roadrank init` writes. The pipeline's files are those of roadrank's own checkout."""

import logging
import shutil
import subprocess
from pathlib import Path

from roadrank.errors import UserError
from roadrank.system.places import BUNDLE, HOME_NAME
from roadrank.text.escaping import one_line

log = logging.getLogger(__name__)

_PROJECT_FILES = (
    "dvc.yaml",
    "params.yaml",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    "data/README.md",
)
_GITIGNORE_LINES = (
    b".roadrank/",
    b"__pycache__/",
    b"/outputs/",
    b"/data/*",
    b"!/data/README.md",
    b"!/data/*.dvc",
)


def create(folder: Path) -> None:
    """Makes the folder a Git and DVC project, and keeps every file that is there already."""
    if not shutil.which("git"):
        raise UserError(
            "DVC keeps a project's experiments in Git, which is not installed; install Git"
        )
    pipeline = folder / "dvc.yaml"
    if pipeline.exists() and b"roadrank stage" not in pipeline.read_bytes():
        raise UserError(f"{pipeline} is another pipeline; give roadrank a folder of its own")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / HOME_NAME).mkdir(exist_ok=True)  # so that no enclosing project's is used
    _copy_project_files(folder)
    _extend_gitignore(folder / ".gitignore")
    if _needs_repository(folder):
        _start_repository(folder)
    else:
        log.info(
            "This folder is in a Git repository already; commit these files before `dvc exp run`"
        )


def _copy_project_files(folder: Path) -> None:
    for name in _PROJECT_FILES:
        path = folder / name
        if path.exists():
            log.info("Kept %s as it is", path)
        else:
            path.parent.mkdir(exist_ok=True)
            shutil.copyfile(BUNDLE / name, path)


def _extend_gitignore(path: Path) -> None:
    """Works in bytes, since the user's file may have any encoding."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    missing = [line for line in _GITIGNORE_LINES if line not in lines]
    path.write_bytes(b"\n".join(lines + missing) + b"\n")


def _needs_repository(folder: Path) -> bool:
    """Whether the folder is in no repository, or in one that ignores it."""
    repository = _git(folder, "rev-parse", "--show-toplevel").stdout.strip()
    if not repository:
        return True
    if Path(repository) == folder.resolve():
        return False
    return _git(folder, "check-ignore", ".").returncode == 0


def _start_repository(folder: Path) -> None:
    """With a first commit, since DVC's experiments branch from one."""
    _git(folder, "init", "--quiet")
    _git(folder, "add", *_PROJECT_FILES, ".gitignore")
    knows_author = _git(folder, "var", "GIT_AUTHOR_IDENT").returncode == 0
    author = [] if knows_author else ["-c", "user.name=roadrank init", "-c", "user.email="]
    commit = _git(folder, *author, "commit", "--message", "Start a roadrank project")
    if commit.returncode != 0:
        log.warning(
            "Commit these files before `dvc exp run`; Git said: %s", one_line(commit.stderr)
        )


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["git", *arguments], cwd=folder, capture_output=True, encoding="utf-8", errors="replace"
    )
