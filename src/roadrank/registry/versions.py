"""The versions of one registered model."""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from roadrank.arrays import Floats
from roadrank.errors import UserError
from roadrank.registry import location
from roadrank.registry.connection import (
    ALREADY_EXISTS,
    DOES_NOT_EXIST,
    Denied,
    connect,
    ignoring,
    registry_errors,
)
from roadrank.registry.description import describe
from roadrank.registry.location import CHALLENGER, DEFAULT_NAME
from roadrank.system.places import check_name

MODEL_FILE = "model/model.onnx"
_OUT_OF_FOLD = "out-of-fold.json"
_TAGGED = (
    "experiment",
    "recipe",
    "network",
    "seed",
    "data",
    "results",
    "origin",
    "split_by",
    "commit",
)
_DECISION = "decision."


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
    def digest(self) -> str:
        """What tells it from a later version of the same number. One that was registered by hand has only its run."""
        return self.tags.get("sha256", self.run_id)

    @property
    def metrics(self) -> dict[str, float]:
        return dict(json.loads(self.tags.get("metrics", "{}")))

    @property
    def decisions(self) -> list[dict[str, Any]]:
        """What the gate and rollbacks have recorded on this version, oldest first."""
        return [
            json.loads(value)
            for key, value in sorted(self.tags.items())
            if key.startswith(_DECISION)
        ]


class Registry:
    def __init__(
        self, name: str = DEFAULT_NAME, create: bool = False, read_only: bool = False
    ) -> None:
        self.name = check_name(name)
        self.client = connect(create, read_only)

    @registry_errors()
    def registered_model(self) -> RegisteredModel | None:
        with ignoring(DOES_NOT_EXIST):
            return self.client.get_registered_model(self.name)
        return None

    def aliases(self) -> dict[str, int]:
        model = self.registered_model()
        return {alias: int(number) for alias, number in model.aliases.items()} if model else {}

    @registry_errors()
    def has_versions(self) -> bool:
        return bool(self.client.search_model_versions(f"name = '{self.name}'", max_results=1))

    def check_writable(self) -> None:
        """So that a user without the permission hears of it before the work, and leaves nothing behind."""
        try:
            # Where two users add the tag at once, the database refuses one, after the server has allowed both.
            with registry_errors(), ignoring("BAD_REQUEST"):
                if location.team_uri() and self.registered_model():
                    self.client.set_registered_model_tag(self.name, "tool", "roadrank")
        except Denied as error:
            raise Denied(
                f"this user may not change the model {self.name!r}; ask its owner for the EDIT permission, "
                "or train under a --model-name of your own"
            ) from error

    @registry_errors()
    def other_names(self) -> list[str]:
        return [
            model.name
            for model in self.client.search_registered_models()
            if model.name != self.name
        ]

    @registry_errors()
    def set_alias(self, alias: str, number: int | None) -> None:
        if number is None:
            self.client.delete_registered_model_alias(self.name, alias)
        else:
            self.client.set_registered_model_alias(self.name, alias, str(number))

    @registry_errors()
    def find(self, number: int) -> Version | None:
        with ignoring(DOES_NOT_EXIST):
            return _version(self.client.get_model_version(self.name, str(number)))
        return None

    def get(self, which: int | str) -> Version:
        """A version by its number or its alias."""
        number = which if isinstance(which, int) else self.aliases().get(which)
        if number is None or (version := self.find(number)) is None:
            raise UserError(
                f"{self.name} has no version or alias '{which}'; see `roadrank models list`"
            )
        return version

    @registry_errors()
    def versions(self) -> list[Version]:
        found: list[ModelVersion] = []
        token = None
        while True:
            page = self.client.search_model_versions(
                f"name = '{self.name}'", max_results=1000, page_token=token
            )
            found += page
            if not (token := page.token):
                return sorted(map(_version, found), key=lambda version: version.number)

    @registry_errors()
    def register(
        self, run_id: str, model: bytes, lineage: dict[str, Any], metrics: dict[str, float]
    ) -> Version:
        """Makes the run's model, already logged at MODEL_FILE, the next version and the challenger."""
        config = lineage["config"]
        facts = lineage | {
            "network": config["model"]["_target_"].rpartition(".")[2],
            "seed": config["seed"],
        }
        tags = {key: str(facts[key]) for key in _TAGGED if facts.get(key) is not None} | {
            "metrics": json.dumps(metrics)
        }
        with ignoring(ALREADY_EXISTS):
            self.client.create_registered_model(self.name)
        source = f"{self.client.get_run(run_id).info.artifact_uri}/{Path(MODEL_FILE).parent}"
        tags["sha256"] = hashlib.sha256(model).hexdigest()
        version = _version(
            self.client.create_model_version(
                self.name, source, run_id, tags, None, describe(tags, [])
            )
        )
        self.set_alias(CHALLENGER, version.number)
        return version

    def model_bytes(self, version: Version) -> bytes:
        model = self._artifact(version, MODEL_FILE)
        digest = hashlib.sha256(model).hexdigest()
        if version.tags.get("sha256", digest) != digest:
            raise UserError(
                f"the file of {version.ref} is corrupt: it is not the one that was registered"
            )
        return model

    def out_of_fold_logit(self, version: Version) -> Floats:
        """For a version with the tag `folds`, which holds a file of model format 1."""
        return np.array(json.loads(self._artifact(version, _OUT_OF_FOLD))["logit"], float)

    def _artifact(self, version: Version, path: str) -> bytes:
        # A read-only registry that was moved still names the place where it was.
        local = location.local_artifacts() / version.run_id / "artifacts" / path
        if not location.team_uri() and local.is_file():
            return local.read_bytes()
        try:
            with tempfile.TemporaryDirectory() as folder:
                return Path(
                    self.client.download_artifacts(version.run_id, path, folder)
                ).read_bytes()
        except (MlflowException, OSError) as error:
            with registry_errors():
                raise MlflowException(
                    f"{path} of {version.ref} cannot be fetched: {error}"
                ) from error

    @registry_errors()
    def record(self, number: int, decision: dict[str, Any], key: str | None = None) -> str:
        """Returns the decision's key, under which it can be corrected."""
        time = datetime.now(UTC)
        key = key or f"{_DECISION}{time:%Y%m%dT%H%M%S.%f}"
        value = json.dumps({"time": time.isoformat(timespec="seconds")} | decision)
        self.client.set_model_version_tag(self.name, str(number), key, value)
        version = self.get(number)
        self.client.update_model_version(
            self.name, str(number), describe(version.tags, version.decisions)
        )
        return key


def _version(stored: ModelVersion) -> Version:
    created = datetime.fromtimestamp(stored.creation_timestamp / 1000, UTC)
    return Version(
        stored.name, int(stored.version), stored.run_id or "", created, dict(stored.tags)
    )
