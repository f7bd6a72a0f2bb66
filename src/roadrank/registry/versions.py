"""The versions of one registered model."""

import hashlib
import json
import re
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from roadrank.arrays import Floats, Ints
from roadrank.errors import UserError
from roadrank.registry.connection import ALREADY_EXISTS, DOES_NOT_EXIST, connect, reaching, unless
from roadrank.registry.location import CHALLENGER, DEFAULT_NAME

MODEL_FILE = "model/model.onnx"
_OUT_OF_FOLD = "out-of-fold.json"
_DECISION = "decision."


@dataclass(frozen=True)
class OutOfFold:
    """For each result of a version's data set: its fold, and the logit of the network that was trained without it."""

    fold: Ints
    logit: Floats  # NaN where the starting weights had seen the road


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    created: datetime
    tags: dict[str, str]

    @property
    def ref(self) -> str:
        return f"models:/{self.name}/{self.number}"

    @property
    def metrics(self) -> dict[str, float]:
        return dict(json.loads(self.tags.get("metrics", "{}")))

    @property
    def decisions(self) -> list[dict[str, Any]]:
        """What the gate and rollbacks have recorded on this version, oldest first."""
        return [json.loads(value) for key, value in sorted(self.tags.items()) if key.startswith(_DECISION)]


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise UserError(f"{name!r} cannot name a model: use up to 100 letters, digits, '_', '.' and '-'")
    return name


class Registry:
    def __init__(self, name: str = DEFAULT_NAME, create: bool = False) -> None:
        self.name = check_name(name)
        self.client = connect(create)

    @reaching()
    def aliases(self) -> dict[str, int]:
        with unless(DOES_NOT_EXIST):
            return {alias: int(number) for alias, number in self.client.get_registered_model(self.name).aliases.items()}
        return {}

    @reaching()
    def other_names(self) -> list[str]:
        return [model.name for model in self.client.search_registered_models() if model.name != self.name]

    @reaching()
    def set_alias(self, alias: str, number: int | None) -> None:
        if number is None:
            self.client.delete_registered_model_alias(self.name, alias)
        else:
            self.client.set_registered_model_alias(self.name, alias, str(number))

    @reaching()
    def find(self, number: int) -> Version | None:
        with unless(DOES_NOT_EXIST):
            return _version(self.client.get_model_version(self.name, str(number)))
        return None

    def get(self, which: int | str) -> Version:
        """A version by its number, its alias or its `models:/` reference."""
        word = re.sub(rf"^(models:/{re.escape(self.name)}[/@]|@)", "", str(which))
        number = int(word) if re.fullmatch(r"[0-9]{1,9}", word) else self.aliases().get(word)
        if number is None or (version := self.find(number)) is None:
            raise UserError(f"{self.name} has no version or alias {word!r}; see `roadrank models list`")
        return version

    @reaching()
    def versions(self) -> list[Version]:
        found: list[ModelVersion] = []
        token = None
        while True:
            page = self.client.search_model_versions(f"name = '{self.name}'", max_results=1000, page_token=token)
            found += page
            if not (token := page.token):
                return sorted(map(_version, found), key=lambda version: version.number)

    @reaching()
    def register(
        self, run_id: str, model: bytes, lineage: dict[str, Any], metrics: dict[str, float], folds: OutOfFold | None
    ) -> Version:
        """Makes the run's model, already logged at MODEL_FILE, the next version and the challenger."""
        tags = {key: str(lineage[key]) for key in ("data", "origin", "split_by", "commit") if lineage.get(key)}
        tags |= {"network": lineage["config"]["model"]["_target_"].rpartition(".")[2], "metrics": json.dumps(metrics)}
        if folds:
            logits = [None if np.isnan(logit) else logit for logit in folds.logit.tolist()]
            columns = {"fold": folds.fold.tolist(), "logit": logits}
            self.client.log_text(run_id, json.dumps(columns), _OUT_OF_FOLD)
            tags["folds"] = str(folds.fold.max() + 1)
        with unless(ALREADY_EXISTS):
            self.client.create_registered_model(self.name)
        source = f"{self.client.get_run(run_id).info.artifact_uri}/{Path(MODEL_FILE).parent}"
        tags["sha256"] = hashlib.sha256(model).hexdigest()
        version = _version(self.client.create_model_version(self.name, source, run_id, tags))
        self.set_alias(CHALLENGER, version.number)
        return version

    def model_bytes(self, version: Version) -> bytes:
        model = self._artifact(version, MODEL_FILE)
        digest = hashlib.sha256(model).hexdigest()
        if version.tags.get("sha256", digest) != digest:
            raise UserError(f"the file of {version.ref} is corrupt: it is not the one that was registered")
        return model

    def out_of_fold(self, version: Version) -> OutOfFold | None:
        if "folds" not in version.tags:
            return None
        columns = json.loads(self._artifact(version, _OUT_OF_FOLD))
        return OutOfFold(np.array(columns["fold"]), np.array(columns["logit"], float))

    def _artifact(self, version: Version, path: str) -> bytes:
        try:
            with tempfile.TemporaryDirectory() as folder:
                return Path(self.client.download_artifacts(version.run_id, path, folder)).read_bytes()
        except (MlflowException, OSError) as error:
            with reaching():
                raise MlflowException(f"{path} of {version.ref} cannot be fetched: {error}") from error

    @reaching()
    def record(self, number: int, decision: dict[str, Any], key: str | None = None) -> str:
        """Returns the decision's key, under which it can be corrected."""
        time = datetime.now(UTC)
        key = key or f"{_DECISION}{time:%Y%m%dT%H%M%S.%f}"
        value = json.dumps({"time": time.isoformat(timespec="seconds")} | decision)
        self.client.set_model_version_tag(self.name, str(number), key, value)
        return key


def _version(stored: ModelVersion) -> Version:
    created = datetime.fromtimestamp(stored.creation_timestamp / 1000, UTC)
    return Version(stored.name, int(stored.version), stored.run_id or "", created, dict(stored.tags))
