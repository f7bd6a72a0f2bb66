"""Writing the MLflow model: its ONNX flavour, and a Python flavour that takes roads."""

import shutil
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import mlflow.onnx
import mlflow.pyfunc
import onnx
import pandas
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

from roadrank.ranking.model import Model
from roadrank.registry.flavor import roadrank_pyfunc
from roadrank.registry.runs import Run
from roadrank.registry.versions import MODEL_FILE
from roadrank.system import plugins
from roadrank.system.places import PACKAGE

# MLflow would refuse a list of whole numbers as doubles, and users have points both as pairs and as {"x", "y"}.
_SIGNATURE = ModelSignature(
    Schema([ColSpec("string", "test_id"), ColSpec(AnyType(), "road_points")]),
    Schema([ColSpec("string", "test_id"), ColSpec("double", "risk")]),
)
_EXAMPLE = {
    "test_id": ["straight", "bend"],
    "road_points": [[[0, 0], [200, 0]], [[0, 0], [120, 0], [130, 4], [134, 14], [134, 60]]],
}
_PACKAGES = (".", "features", "ranking", "registry", "results", "roads", "system", "text")


def log_model(run: Run, model: Model) -> None:
    """The ONNX file is byte for byte the one that was checked."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / MODEL_FILE
        mlflow.onnx.save_model(
            onnx.load_from_string(model.onnx_bytes),
            file.parent,
            signature=_SIGNATURE,
            input_example=pandas.DataFrame(_EXAMPLE),
            pip_requirements=[
                f"{name}=={version(name)}" for name in ("numpy", "onnxruntime", "pandas", "scipy")
            ],
            save_as_external_data=False,
        )
        file.write_bytes(model.onnx_bytes)
        _copy_code(file.parent / "code", model)
        described = MlflowModel.load(file.parent)
        environment = described.flavors[mlflow.pyfunc.FLAVOR_NAME]["env"]
        mlflow.pyfunc.add_to_model(
            described,
            "roadrank_pyfunc",
            file.name,
            "code",
            environment["conda"],
            environment["virtualenv"],
        )
        described.save(file.parent / "MLmodel")
        run.log_folder(Path(scratch))


def _copy_code(folder: Path, model: Model) -> None:
    folder.mkdir()
    shutil.copy(roadrank_pyfunc.__file__, folder)
    with zipfile.ZipFile(folder / "roadrank.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(
            path for package in _PACKAGES for path in (PACKAGE / package).glob("*.py")
        ):
            archive.writestr(path.relative_to(PACKAGE.parent).as_posix(), path.read_bytes())
    if module := plugins.module_file(model.card.features["_target_"]):
        (folder / "plugins").mkdir()
        shutil.copy(module, folder / "plugins")
