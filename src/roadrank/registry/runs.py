"""MLflow runs through a client object, so that no global "active run" is needed."""

import contextlib
import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from roadrank.errors import UserError
from roadrank.registry.connection import (
    DOES_NOT_EXIST,
    EXPERIMENT,
    Denied,
    experiment_id,
    ignoring,
    registry_errors,
)
from roadrank.registry.provenance import describe_data
from roadrank.registry.users import current_user
from roadrank.results.testset import TestSet

# MLflow's limit on the value of a parameter.
_MAX_PARAM_LENGTH = 6000
# Set by judgement, well within the 500 characters that MLflow allows for a data set's name.
_MAX_DATASET_NAME_LENGTH = 200


@dataclass(frozen=True)
class Run:
    """One MLflow run. Every method reports a failing registry as a UserError."""

    client: MlflowClient
    id: str

    @classmethod
    def start(cls, client: MlflowClient, name: str, parent: str | None = None) -> "Run":
        """`parent` is the id of the run to nest this one under."""
        user = current_user()
        tags = {"mlflow.user": user}
        if parent:
            tags["mlflow.parentRunId"] = parent
        try:
            run_id = _create_run(client, _shared_experiment(), name, tags)
        except Denied:
            # On a server with logins, an experiment takes runs only from users whom its owner
            # allows. Anyone else gets an experiment of their own.
            run_id = _create_run(client, f"{_shared_experiment()}/{user}", name, tags)
        return cls(client, run_id)

    @classmethod
    @registry_errors()
    def find(cls, client: MlflowClient, run_id: str | None) -> "Run | None":
        """None if the run does not exist or was deleted."""
        with ignoring(DOES_NOT_EXIST):
            if run_id and client.get_run(run_id).info.lifecycle_stage == "active":
                return cls(client, run_id)
        return None

    @classmethod
    @registry_errors()
    def named(cls, client: MlflowClient, name: str) -> "Run | None":
        """The latest run of this name, which must hold no quotation mark."""
        experiment = experiment_id(client, _shared_experiment())
        matches = client.search_runs([experiment], f"run_name = '{name}'", max_results=1)
        return cls(client, matches[0].info.run_id) if matches else None

    @registry_errors()
    def set_status(self, status: str) -> None:
        if status == "RUNNING":
            self.client.update_run(self.id, status)
        else:
            self.client.set_terminated(self.id, status)

    @registry_errors()
    def params(self) -> dict[str, str]:
        return dict(self.client.get_run(self.id).data.params)

    @registry_errors()
    def log_data(self, results: TestSet, context: str) -> None:
        """Logs the results as the run's data set. `context` is their use, such as "training"."""
        dataset = Dataset(
            name=_dataset_name(results),
            digest=results.fingerprint,
            source_type="local",
            source=json.dumps({"uri": f"data/{results.fingerprint}.parquet"}),
            profile=json.dumps(describe_data(results)),
        )
        context_tag = InputTag("mlflow.data.context", context)
        self.log_datasets([DatasetInput(dataset, [context_tag])])
        self.set_tags({"data": results.fingerprint, "origin": results.origin})

    @registry_errors()
    def log_datasets(self, datasets: list[DatasetInput]) -> None:
        self.client.log_inputs(self.id, datasets)

    @registry_errors()
    def datasets(self) -> list[DatasetInput]:
        inputs = self.client.get_run(self.id).inputs
        return list(inputs.dataset_inputs) if inputs else []

    def data_description(self) -> dict[str, Any] | None:
        """What `log_data` stored of the data set. Release 0.2.0 stored only its totals."""
        profiles = [json.loads(each.dataset.profile or "{}") for each in self.datasets()]
        return next((profile for profile in profiles if "files" in profile), None)

    @registry_errors()
    def log_final_metrics(self, metrics: Mapping[str, float]) -> None:
        """Logs them one step after their last logged values, since MLflow shows the latest step."""
        logged_steps = [
            metric.step
            for key in metrics
            for metric in self.client.get_metric_history(self.id, key)
        ]
        next_step = max(logged_steps, default=-1) + 1
        self.log_metrics({next_step: metrics})

    @registry_errors()
    def log_params(self, params: Mapping[str, object]) -> None:
        batch = [Param(key, str(value)[:_MAX_PARAM_LENGTH]) for key, value in params.items()]
        self.client.log_batch(self.id, params=batch)

    @registry_errors()
    def set_tags(self, tags: Mapping[str, str]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(key, value) for key, value in tags.items()])

    @registry_errors()
    def log_metrics(self, by_step: Mapping[int, Mapping[str, float]]) -> None:
        """Leaves out values that are not finite."""
        now_ms = int(time.time() * 1000)
        batch = [
            Metric(key, value, now_ms, step)
            for step, metrics in by_step.items()
            for key, value in metrics.items()
            if math.isfinite(value)
        ]
        self.client.log_batch(self.id, metrics=batch)

    @registry_errors()
    def log_yaml(self, name: str, content: dict[str, Any]) -> None:
        self.client.log_dict(self.id, content, name)

    @registry_errors()
    def log_folder(self, folder: Path) -> None:
        self.client.log_artifacts(self.id, str(folder))

    @registry_errors()
    def log_file(self, path: Path) -> None:
        self.client.log_artifact(self.id, str(path))

    @contextlib.contextmanager
    def running(self) -> Iterator["Run"]:
        """Ends the run as FINISHED, as FAILED after an exception, or as KILLED after Ctrl+C."""
        try:
            self.set_status("RUNNING")
            yield self
        except BaseException as error:
            with contextlib.suppress(UserError):  # the registry itself may be what failed
                self.set_status("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        self.set_status("FINISHED")


def _shared_experiment() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT


@registry_errors()
def _create_run(client: MlflowClient, experiment: str, name: str, tags: dict[str, str]) -> str:
    run = client.create_run(experiment_id(client, experiment), tags=tags, run_name=name)
    return str(run.info.run_id)


def _dataset_name(results: TestSet) -> str:
    """The name of the file that the results were read from, or of the folder that holds all."""
    paths = {PurePath(source) for source in set(results.source) if source}
    while len(paths) > 1:
        parents = {path.parent for path in paths}
        if parents == paths:  # different roots have no folder in common
            break
        paths = parents
    names = sorted(path.name for path in paths if path.name)
    return "+".join(names)[:_MAX_DATASET_NAME_LENGTH] or results.origin
