"""A Docker build folder that needs nothing else: the code, one model, and locked requirements."""

import ast
import re
import shutil
import sys
from pathlib import Path

from roadrank.errors import UserError
from roadrank.ranking.model import Model
from roadrank.system import plugins
from roadrank.system.places import BUNDLE, PACKAGE

# The parts of the package that only training needs.
_LEFT_OUT = ("comparing.py", "flavor", "networks", "project", "training", "tuning", "workflow.py")
_INSTALLED_PACKAGES = {*sys.stdlib_module_names, "numpy", "scipy", "roadrank"}
# The name is written into the Dockerfile, so it holds no quote, $ or line break.
_TOOL_NAME = re.compile(r"\w[\w .+-]{0,63}")
_README = """# {name}

A test prioritizer for the SDC testing competition, made with roadrank. Its model is {title}.

    docker build -t tool .
    docker run -p 4545:4545 tool -p 4545
"""


def write_submission(model: Model, name: str, folder: Path) -> None:
    if not _TOOL_NAME.fullmatch(name):
        raise UserError(
            f"{name!r} cannot name a tool: use up to 64 letters, digits, spaces and '_.+-'"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder")
    features_plugin = plugins.module_file(model.card.features["_target_"])
    if features_plugin:
        _check_imports(features_plugin)

    unwanted = shutil.ignore_patterns("__pycache__", "bundled", *_LEFT_OUT)
    shutil.copytree(PACKAGE, folder / "src" / "roadrank", ignore=unwanted)
    shutil.copy(BUNDLE / "LICENSE", folder / "LICENSE.md")
    (folder / "serving").mkdir()
    shutil.copy(BUNDLE / "serving" / "requirements.txt", folder / "serving")

    model_file = f"models/{_file_name_for(model.label)}"
    (folder / "models").mkdir()
    (folder / model_file).write_bytes(model.onnx_bytes)
    if features_plugin:
        shutil.copy(features_plugin, folder / "models")

    (folder / "Dockerfile").write_text(_dockerfile(model_file, name), encoding="utf-8")
    title = model.title.replace(model.label, f"`{model_file}`")
    (folder / "README.md").write_text(_README.format(name=name, title=title), encoding="utf-8")


def _file_name_for(label: str) -> str:
    """`models:/roadrank/3` gives `roadrank-3.onnx`, and a path keeps its file's name."""
    is_registered = label.startswith("models:/")
    stem = label.removeprefix("models:/") if is_registered else Path(label).stem
    return re.sub(r"[^A-Za-z0-9.-]", "-", stem) + ".onnx"


def _dockerfile(model_file: str, name: str) -> str:
    """Our own Dockerfile, with this model and this name as its defaults."""
    text = (BUNDLE / "serving" / "Dockerfile").read_text(encoding="utf-8")
    text = text.replace('ARG MODEL=""', f'ARG MODEL="{model_file}"')
    return text.replace('ARG NAME="roadrank"', f'ARG NAME="{name}"')


def _check_imports(plugin: Path) -> None:
    """With an import that the image lacks, it would build and then fail when it is started."""
    left_out = tuple(f"roadrank.{part}" for part in _LEFT_OUT)
    for module in _imported_modules(plugin):
        package, _, _ = module.partition(".")
        if package not in _INSTALLED_PACKAGES or module.startswith(left_out):
            raise UserError(
                f"{plugin} imports {module}, which the tool will not have; "
                "features may use NumPy and SciPy"
            )


def _imported_modules(path: Path) -> list[str]:
    modules = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append(node.module or ".")
    return modules
