"""What training logs to MLflow."""

import tempfile
from pathlib import Path

import mlflow.onnx
import onnx

from roadrank.registry.runs import Run
from roadrank.registry.versions import MODEL_FILE
from roadrank.training.config import Config, flattened
from roadrank.training.data import Dataset


def log_setup(run: Run, config: Config, dataset: Dataset) -> None:
    run.log_params(flattened({group: value for group, value in config.items() if group not in ("sweep", "gate")}))
    run.set_tags({"data": dataset.results.fingerprint, "origin": dataset.results.origin})
    # A storage URL may hold a password.
    run.log_yaml("config.yaml", config | {"sweep": config["sweep"] | {"storage": None}})


def log_model(run: Run, model: bytes) -> None:
    """In MLflow's ONNX flavour, and byte for byte the file that was checked."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / MODEL_FILE
        mlflow.onnx.save_model(
            onnx.load_from_string(model), file.parent, pip_requirements=["onnxruntime"], save_as_external_data=False
        )
        file.write_bytes(model)
        run.log_folder(Path(folder))
