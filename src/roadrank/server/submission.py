"""A Docker build folder that needs nothing else: the code, the model, and locked requirements."""

import ast
import re
import shutil
import sys
from pathlib import Path

from roadrank.errors import UserError
from roadrank.ranking.model import Model
from roadrank.server.readme import readme
from roadrank.system import plugins
from roadrank.system.places import BUNDLE, PACKAGE, SHIPPED_MODEL

# The parts of the package that only training needs.
LEFT_OUT = (
    "comparing.py",
    "config",
    "networks",
    "project",
    "registry/flavor",
    "training",
    "tuning",
    "workflow.py",
)
# What a user's features may import. The rest of roadrank needs libraries that the tool lacks.
_PARTS_FOR_FEATURES = ("arrays", "errors", "features", "ranking", "results", "roads", "simulation")
_IMPORTS_FOR_FEATURES = (
    *sys.stdlib_module_names,
    "numpy",
    "scipy",
    *(f"roadrank.{part}" for part in _PARTS_FOR_FEATURES),
    "roadrank.UserError",
)
# The name is written into the Dockerfile, so it holds no quote, $ or line break.
_TOOL_NAME = re.compile(r"\w[\w .+-]{0,63}")


def write_submission(model: Model, name: str, folder: Path) -> None:
    if not _TOOL_NAME.fullmatch(name):
        raise UserError(
            f"{name!r} cannot name a tool: use up to 64 letters, digits, spaces and '_.+-'"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder; name a new one")
    features_plugin = plugins.module_file(model.card.features["_target_"])
    if features_plugin:
        _check_imports(features_plugin)

    shutil.copytree(PACKAGE, folder / "src" / "roadrank", ignore=_unwanted)
    shutil.copy(BUNDLE / "LICENSE", folder / "LICENSE.md")
    (folder / "serving").mkdir()
    requirements = BUNDLE / "serving" / "submission-requirements.txt"
    shutil.copy(requirements, folder / "serving" / "requirements.txt")

    model_file = f"models/{_file_name_for(model.label)}"
    (folder / "models").mkdir()
    (folder / model_file).write_bytes(model.onnx_bytes)
    shutil.copy(SHIPPED_MODEL, folder / "models")  # for a set-up that the model did not learn
    if features_plugin:
        shutil.copy(features_plugin, folder / "models")

    (folder / "Dockerfile").write_text(_dockerfile(model_file, name), encoding="utf-8")
    (folder / "README.md").write_text(readme(model, model_file, name), encoding="utf-8")


def _unwanted(folder: str, names: list[str]) -> list[str]:
    place = Path(folder).relative_to(PACKAGE)
    return [
        name
        for name in names
        if name == "__pycache__" or (place / name).as_posix() in (*LEFT_OUT, "bundled")
    ]


def _file_name_for(label: str) -> str:
    """`models:/roadrank/3` gives `roadrank-3.onnx`, and a path keeps its file's name."""
    is_registered = label.startswith("models:/")
    stem = label.removeprefix("models:/") if is_registered else Path(label).stem
    if stem.lower() == SHIPPED_MODEL.stem:  # which lies beside it
        stem = f"our-{stem}"
    return re.sub(r"[^A-Za-z0-9.-]", "-", stem) + ".onnx"


def _dockerfile(model_file: str, name: str) -> str:
    """Our own Dockerfile, with other defaults."""
    text = (BUNDLE / "serving" / "Dockerfile").read_text(encoding="utf-8")
    text = text.replace('ARG BYTECODE="--compile"', 'ARG BYTECODE="--no-compile"')
    text = text.replace('ARG MODEL=""', f'ARG MODEL="{model_file}"')
    return text.replace('ARG NAME="roadrank"', f'ARG NAME="{name}"')


def _check_imports(plugin: Path) -> None:
    """With an import that the image lacks, it would build and then fail when it is started."""
    allowed = tuple(f"{module}." for module in _IMPORTS_FOR_FEATURES)
    for name in _imported_names(plugin):
        if not f"{name}.".startswith(allowed):
            raise UserError(
                f"{plugin} imports {name}, which the tool will not have; "
                "features may use NumPy and SciPy"
            )


def _imported_names(path: Path) -> list[str]:
    """`import a.b` and `from a import b` both give `a.b`."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module or ''}.{alias.name}" for alias in node.names]
    return names
