"""The versions of one registered model, with their files, tags and aliases."""

import hashlib
import json
import tempfile
from collections.abc import Mapping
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
    BAD_REQUEST,
    DOES_NOT_EXIST,
    Denied,
    as_user_error,
    connect,
    ignoring,
    registry_errors,
)
from roadrank.registry.description import describe
from roadrank.registry.location import CHALLENGER, DEFAULT_NAME
from roadrank.registry.users import current_user
from roadrank.system.places import check_name

# Paths among the artifacts of a version's run.
MODEL_FOLDER = "model"
MODEL_FILE = f"{MODEL_FOLDER}/model.onnx"
_OUT_OF_FOLD_FILE = "out-of-fold.json"

# The parts of a model's lineage that become tags of its version.
_LINEAGE_TAGS = ("experiment", "recipe", "data", "results", "origin", "split_by", "commit", "tool")
_DECISION_TAG_PREFIX = "decision."


@dataclass(frozen=True)
class Version:
    """One version of a registered model, as it was when it was read."""

    name: str
    number: int
    run_id: str
    created: datetime
    tags: dict[str, str]

    @classmethod
    def from_mlflow(cls, stored: ModelVersion) -> "Version":
        return cls(
            name=stored.name,
            number=int(stored.version),  # a string over HTTP
            run_id=stored.run_id or "",
            created=datetime.fromtimestamp(stored.creation_timestamp / 1000, UTC),
            tags=dict(stored.tags),
        )

    @property
    def ref(self) -> str:
        return location.version_uri(self.name, self.number)

    @property
    def digest(self) -> str:
        """Tells this version from one of the same number after the model is deleted and remade.

        It is the file's SHA-256, or the run's id for a version that was registered by hand.
        """
        return self.tags.get("sha256", self.run_id)

    @property
    def metrics(self) -> dict[str, float]:
        return dict(json.loads(self.tags.get("metrics", "{}")))

    @property
    def decisions(self) -> list[dict[str, Any]]:
        """What the gate and rollbacks have recorded on this version, oldest first."""
        keys = sorted(key for key in self.tags if key.startswith(_DECISION_TAG_PREFIX))
        return [json.loads(self.tags[key]) for key in keys]


class Registry:
    """The registered model of one name. `connect` explains `create` and `read_only`."""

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
        """The version number of each alias."""
        model = self.registered_model()
        if model is None:
            return {}
        return {alias: int(number) for alias, number in model.aliases.items()}

    @registry_errors()
    def has_versions(self) -> bool:
        return bool(self.client.search_model_versions(f"name = '{self.name}'", max_results=1))

    def check_writable(self) -> None:
        """Tries a harmless write, so that a user who lacks the permission is told before work."""
        if not location.team_uri():
            return
        try:
            # If two users add the tag at once, the server allows both and the database then
            # refuses one as a bad request.
            with registry_errors(), ignoring(BAD_REQUEST):
                if self.registered_model():
                    self.client.set_registered_model_tag(self.name, "tool", "roadrank")
        except Denied as error:
            raise Denied(
                f"this user may not change the model {self.name!r}; ask its owner for the EDIT "
                "permission, or train under a --model-name of your own"
            ) from error

    @registry_errors()
    def other_names(self) -> list[str]:
        """The names of the other registered models."""
        names = [model.name for model in self.client.search_registered_models()]
        return [name for name in names if name != self.name]

    @registry_errors()
    def set_alias(self, alias: str, number: int | None) -> None:
        """None removes the alias."""
        if number is None:
            self.client.delete_registered_model_alias(self.name, alias)
        else:
            self.client.set_registered_model_alias(self.name, alias, str(number))

    @registry_errors()
    def find(self, number: int) -> Version | None:
        with ignoring(DOES_NOT_EXIST):
            return Version.from_mlflow(self.client.get_model_version(self.name, str(number)))
        return None

    def get(self, number_or_alias: int | str) -> Version:
        """Like `find`, but it also takes an alias, and a missing version is an error."""
        if isinstance(number_or_alias, int):
            number: int | None = number_or_alias
        else:
            number = self.aliases().get(number_or_alias)
        version = None if number is None else self.find(number)
        if version is None:
            raise UserError(
                f"the model {self.name!r} has no version or alias '{number_or_alias}'; "
                f"see `roadrank models list{location.name_flag(self.name)}`"
            )
        return version

    @registry_errors()
    def versions(self) -> list[Version]:
        """Oldest first."""
        versions: list[Version] = []
        page_token = None
        while True:
            page = self.client.search_model_versions(f"name = '{self.name}'", page_token=page_token)
            versions += [Version.from_mlflow(stored) for stored in page]
            page_token = page.token
            if not page_token:
                return sorted(versions, key=lambda version: version.number)

    def version_of_file(self, model: bytes) -> Version | None:
        """The first version that has exactly this file."""
        sha256 = _sha256(model)
        return next((version for version in self.versions() if version.digest == sha256), None)

    @registry_errors()
    def create(self) -> RegisteredModel:
        """The registered model, which is made without versions if it does not exist."""
        if self.registered_model() is None:
            with ignoring(ALREADY_EXISTS):  # another process may have created it meanwhile
                self.client.create_registered_model(self.name)
        return self.client.get_registered_model(self.name)

    def register(
        self, run_id: str, model: bytes, lineage: dict[str, Any], metrics: dict[str, float]
    ) -> Version:
        """Makes a model that this user has trained the next version, and the challenger."""
        version = self.add_version(run_id, model, lineage, metrics, {"trained_by": current_user()})
        self.set_alias(CHALLENGER, version.number)
        return version

    @registry_errors()
    def add_version(
        self,
        run_id: str,
        model: bytes,
        lineage: dict[str, Any],
        metrics: dict[str, float],
        authorship: Mapping[str, str | None],
    ) -> Version:
        """Makes the model that the run has logged the next version.

        `authorship` has the tags that say who made it.
        """
        self.create()
        tags = _version_tags(model, lineage, metrics, authorship)
        artifact_uri = self.client.get_run(run_id).info.artifact_uri
        stored = self.client.create_model_version(
            self.name,
            source=f"{artifact_uri}/{MODEL_FOLDER}",
            run_id=run_id,
            tags=tags,
            description=describe(tags, decisions=[]),
        )
        return Version.from_mlflow(stored)

    @registry_errors()
    def delete(self, version: Version) -> None:
        """Deletes the version and its run."""
        self.client.delete_model_version(self.name, str(version.number))
        self.client.delete_run(version.run_id)

    def model_bytes(self, version: Version) -> bytes:
        """The version's ONNX file, checked against the SHA-256 that it was registered with."""
        model = self._read_artifact(version, MODEL_FILE)
        registered_sha256 = version.tags.get("sha256")
        if registered_sha256 is not None and registered_sha256 != _sha256(model):
            raise UserError(
                f"the file of {version.ref} is corrupt: it is not the one that was registered; "
                "restore it from a backup, or use another version"
            )
        return model

    def out_of_fold_logit(self, version: Version) -> Floats:
        """One for each result of the version's data set.

        Only a version with the tag `folds` has them. Its file is of model format 1, and later
        formats hold these scores in the file itself.
        """
        stored = json.loads(self._read_artifact(version, _OUT_OF_FOLD_FILE))
        return np.array(stored["logit"], float)

    @registry_errors()
    def record(self, number: int, decision: dict[str, Any], key: str | None = None) -> str:
        """Stores a decision as a tag of the version, and updates the version's description.

        Returns the tag's key. Pass that as `key` to replace the decision.
        """
        now = datetime.now(UTC)
        key = key or f"{_DECISION_TAG_PREFIX}{now:%Y%m%dT%H%M%S.%f}"
        signed = {"time": now.isoformat(timespec="seconds"), "user": current_user()} | decision
        self.client.set_model_version_tag(self.name, str(number), key, json.dumps(signed))
        version = self.get(number)
        description = describe(version.tags, version.decisions)
        self.client.update_model_version(self.name, str(number), description)
        return key

    def _read_artifact(self, version: Version, path: str) -> bytes:
        # MLflow would look for the files of a moved, read-only store where it used to be.
        local_file = location.local_artifacts() / version.run_id / "artifacts" / path
        if not location.team_uri() and local_file.is_file():
            return local_file.read_bytes()
        try:
            with tempfile.TemporaryDirectory() as folder:
                downloaded = self.client.download_artifacts(version.run_id, path, folder)
                return Path(downloaded).read_bytes()
        except (MlflowException, OSError) as error:
            cause = OSError(f"{path} of {version.ref} cannot be fetched: {error}")
            raise as_user_error(cause) from error


def _version_tags(
    model: bytes,
    lineage: dict[str, Any],
    metrics: dict[str, float],
    authorship: Mapping[str, str | None],
) -> dict[str, str]:
    values = {key: lineage.get(key) for key in _LINEAGE_TAGS} | dict(authorship)
    values["network"] = lineage.get("tool")
    if "config" in lineage:
        config = lineage["config"]
        values["network"] = config["model"]["_target_"].rpartition(".")[-1]  # the class's name
        values["seed"] = config["seed"]
    values["metrics"] = json.dumps(metrics)
    values["sha256"] = _sha256(model)
    return {key: str(value) for key, value in values.items() if value is not None}


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
