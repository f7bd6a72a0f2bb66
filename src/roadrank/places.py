"""Where roadrank keeps its state, and where the files that come with it lie."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from roadrank.errors import UserError

PACKAGE = Path(__file__).resolve().parent
# A wheel carries conf/, models/ and serving/ inside the package; a checkout has them at its top.
BUNDLE = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]

CONF_DIR = BUNDLE / "conf"
SHIPPED_MODEL = BUNDLE / "models" / "champion.onnx"


def home() -> Path:
    """The folder of the registry, studies, data sets and reports. It may not exist yet."""
    return Path(os.environ.get("ROADRANK_HOME") or ".roadrank").expanduser().resolve()


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise UserError(f"{name!r} cannot name a model: use up to 100 letters, digits, '_', '.' and '-'")
    return name


def recorded_file(name: str) -> Path:
    """Of the recorded results that `results:/NAME` stands for."""
    return home() / "results" / f"{check_name(name)}.db"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
