"""A Docker build folder that needs nothing else: the serving code, one model, and locked requirements."""

import ast
import re
import shutil
import sys
from pathlib import Path

from roadrank.errors import UserError
from roadrank.ranking.model import Model
from roadrank.system import plugins
from roadrank.system.places import BUNDLE, PACKAGE

_LEFT_OUT = ("comparing.py", "flavor", "networks", "project", "training", "tuning", "workflow.py")
_README = """# {name}

A test prioritizer for the SDC testing competition, made with roadrank. Its model is {title}.

    docker build -t tool .
    docker run -p 4545:4545 tool -p 4545
"""


def write_submission(model: Model, name: str, folder: Path) -> None:
    if not re.fullmatch(r"\w[\w .+-]{0,63}", name):
        raise UserError(
            f"{name!r} cannot name a tool: use up to 64 letters, digits, spaces and '_.+-'"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder")
    if module := plugins.module_file(model.card.features["_target_"]):
        _check_imports(module)
    unwanted = shutil.ignore_patterns("__pycache__", "bundled", *_LEFT_OUT)
    shutil.copytree(PACKAGE, folder / "src" / "roadrank", ignore=unwanted)
    for part in ("models", "serving"):
        (folder / part).mkdir()
    stem = (
        model.label.removeprefix("models:/")
        if model.label.startswith("models:/")
        else Path(model.label).stem
    )
    model_file = "models/" + re.sub(r"[^A-Za-z0-9.-]", "-", stem) + ".onnx"
    (folder / model_file).write_bytes(model.onnx_bytes)
    if module:
        shutil.copy(module, folder / "models")
    shutil.copy(BUNDLE / "serving" / "requirements.txt", folder / "serving")
    shutil.copy(BUNDLE / "LICENSE", folder / "LICENSE.md")
    dockerfile = (BUNDLE / "serving" / "Dockerfile").read_text(encoding="utf-8")
    dockerfile = dockerfile.replace('ARG MODEL=""', f'ARG MODEL="{model_file}"').replace(
        'ARG NAME="roadrank"', f'ARG NAME="{name}"'
    )
    (folder / "Dockerfile").write_text(dockerfile, encoding="utf-8")
    title = model.title.replace(model.label, f"`{model_file}`")
    (folder / "README.md").write_text(_README.format(name=name, title=title), encoding="utf-8")


def _check_imports(module: Path) -> None:
    """Or the image would build, and then fail at the organisers'."""
    nodes = list(ast.walk(ast.parse(module.read_bytes())))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "." for node in nodes if isinstance(node, ast.ImportFrom)]
    for name in names:
        known = name.partition(".")[0] in {*sys.stdlib_module_names, "numpy", "scipy", "roadrank"}
        if not known or name.startswith(tuple(f"roadrank.{part}" for part in _LEFT_OUT)):
            raise UserError(
                f"{module} imports {name}, which the tool will not have; features may use NumPy and SciPy"
            )
