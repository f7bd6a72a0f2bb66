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
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

from roadrank.ranking.model import Model
from roadrank.registry.flavor import roadrank_pyfunc
from roadrank.registry.runs import Run
from roadrank.registry.versions import MODEL_FILE
from roadrank.results.conditions import SET_UP_NUMBERS
from roadrank.system import plugins
from roadrank.system.places import BUNDLE, PACKAGE, SHIPPED_MODEL

# The points have no fixed type, because MLflow would refuse whole numbers as doubles, and because
# users have points both as pairs and as {"x", "y"}. An id is a text or a number.
_TEST_ID = ColSpec(AnyType(), "test_id")
_INPUTS = Schema([_TEST_ID, ColSpec(AnyType(), "road_points")])
# The set-up, as the command line's options state it.
_PARAMS = ParamSchema(
    [
        ParamSpec("set_up", "string", default=""),
        *(ParamSpec(name, "double", default=None) for name in SET_UP_NUMBERS),
        ParamSpec("param", "string", default=[], shape=(-1,)),
    ]
)
_INPUT_EXAMPLE = {
    "test_id": ["straight", "bend"],
    "road_points": [[[0, 0], [200, 0]], [[0, 0], [120, 0], [130, 4], [134, 14], [134, 60]]],
}

# What the loader needs of roadrank, and of other libraries. Listing the libraries saves MLflow
# from inferring them, which is slow.
_BUNDLED_PACKAGES = (
    ".",
    "features",
    "ranking",
    "registry",
    "results",
    "results/readers",
    "roads",
    "system",
    "text",
)
_REQUIREMENTS = ("numpy", "onnxruntime", "pandas", "scipy")


def log_model(run: Run, model: Model) -> None:
    """Logs the model among the run's artifacts, with its ONNX file at MODEL_FILE."""
    with tempfile.TemporaryDirectory() as artifacts:
        model_file = Path(artifacts) / MODEL_FILE
        _save_onnx_flavor(model, model_file)
        _copy_code(model, model_file.parent / "code")
        _use_our_loader(model_file)
        run.log_folder(Path(artifacts))


def _save_onnx_flavor(model: Model, model_file: Path) -> None:
    score = "nearness" if model.learned_margins else "risk"
    outputs = Schema([_TEST_ID, ColSpec("double", score)])
    mlflow.onnx.save_model(
        onnx.load_from_string(model.onnx_bytes),
        model_file.parent,
        signature=ModelSignature(_INPUTS, outputs, _PARAMS),
        input_example=pandas.DataFrame(_INPUT_EXAMPLE),
        pip_requirements=[f"{name}=={version(name)}" for name in _REQUIREMENTS],
        save_as_external_data=False,
    )
    # MLflow serializes the model again, but its SHA-256 is that of the original bytes.
    model_file.write_bytes(model.onnx_bytes)


def _copy_code(model: Model, folder: Path) -> None:
    """Copies the loader, roadrank with its model, and any plug-in that makes the features."""
    folder.mkdir()
    shutil.copy(roadrank_pyfunc.__file__, folder)

    modules = [path for name in _BUNDLED_PACKAGES for path in (PACKAGE / name).glob("*.py")]
    with zipfile.ZipFile(folder / "roadrank.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(modules):
            archive.writestr(path.relative_to(PACKAGE.parent).as_posix(), path.read_bytes())

    # The shipped model answers for the set-ups that this one did not learn. The zipped roadrank
    # looks for it beside the archive, as a checkout does beside src/.
    shipped = folder / SHIPPED_MODEL.relative_to(BUNDLE)
    shipped.parent.mkdir()
    shutil.copyfile(SHIPPED_MODEL, shipped)

    plugin_file = plugins.module_file(model.card.features["_target_"])
    if plugin_file:
        (folder / "plugins").mkdir()
        shutil.copy(plugin_file, folder / "plugins")


def _use_our_loader(model_file: Path) -> None:
    """Replaces the pyfunc flavour that takes the network's tensors with one that takes roads."""
    mlflow_model = MlflowModel.load(model_file.parent)
    environment_files = mlflow_model.flavors[mlflow.pyfunc.FLAVOR_NAME]["env"]
    mlflow.pyfunc.add_to_model(
        mlflow_model,
        loader_module="roadrank_pyfunc",
        data=model_file.name,
        code="code",
        conda_env=environment_files["conda"],
        python_env=environment_files["virtualenv"],
    )
    mlflow_model.save(model_file.parent / "MLmodel")
