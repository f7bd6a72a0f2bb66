"""MLflow runs, without MLflow's global state."""

import contextlib
import getpass
import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from roadrank.results.testset import TestSet


@dataclass(frozen=True)
class Run:
    client: MlflowClient
    id: str

    @classmethod
    @registry_errors()
    def start(cls, client: MlflowClient, name: str, parent: str | None = None) -> "Run":
        tags = {"mlflow.parentRunId": parent} if parent else {}
        shared = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
        # On a server with logins, an experiment takes runs only from its maker and those whom they allow.
        with contextlib.suppress(Denied), registry_errors():
            return cls(
                client,
                client.create_run(
                    experiment_id(client, shared), tags=tags, run_name=name
                ).info.run_id,
            )
        own = experiment_id(
            client, f"{shared}/{os.environ.get('MLFLOW_TRACKING_USERNAME') or getpass.getuser()}"
        )
        return cls(client, client.create_run(own, tags=tags, run_name=name).info.run_id)

    @classmethod
    @registry_errors()
    def find(cls, client: MlflowClient, run_id: str | None) -> "Run | None":
        with ignoring(DOES_NOT_EXIST):
            if run_id and client.get_run(run_id).info.lifecycle_stage == "active":
                return cls(client, run_id)
        return None

    @classmethod
    @registry_errors()
    def named(cls, client: MlflowClient, name: str) -> "Run | None":
        """The latest run of this name, which must hold no quotation mark."""
        experiment = experiment_id(client, os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT)
        found = client.search_runs([experiment], f"run_name = '{name}'", max_results=1)
        return cls(client, found[0].info.run_id) if found else None

    @registry_errors()
    def set_status(self, status: str) -> None:
        (self.client.update_run if status == "RUNNING" else self.client.set_terminated)(
            self.id, status
        )

    @registry_errors()
    def params(self) -> dict[str, str]:
        return dict(self.client.get_run(self.id).data.params)

    @registry_errors()
    def log_data(self, results: "TestSet", context: str) -> None:
        """As the run's data set, named after the file or folder that it was read from."""
        places = {PurePath(source) for source in set(results.source) if source}
        while len(places) > 1 and places != (parents := {place.parent for place in places}):
            places = parents
        name = (
            "+".join(sorted(place.name for place in places if place.name))[:200] or results.origin
        )
        profile = json.dumps(
            {
                "results": len(results),
                "failures": int(results.failed.sum()),
                "origin": results.origin,
            }
        )
        source = json.dumps({"uri": f"data/{results.fingerprint}.parquet"})
        data = Dataset(name, results.fingerprint, "local", source, profile=profile)
        self.client.log_inputs(
            self.id, [DatasetInput(data, [InputTag("mlflow.data.context", context)])]
        )
        self.set_tags({"data": results.fingerprint, "origin": results.origin})

    @registry_errors()
    def log_final_metrics(self, metrics: Mapping[str, float]) -> None:
        """After every step of the same metrics, since MLflow shows the latest."""
        steps = [
            metric.step
            for key in metrics
            for metric in self.client.get_metric_history(self.id, key)
        ]
        self.log_metrics({max(steps, default=-1) + 1: metrics})

    @registry_errors()
    def log_params(self, params: Mapping[str, object]) -> None:
        self.client.log_batch(
            self.id, params=[Param(key, str(value)[:6000]) for key, value in params.items()]
        )

    @registry_errors()
    def set_tags(self, tags: Mapping[str, str]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(key, value) for key, value in tags.items()])

    @registry_errors()
    def log_metrics(self, by_step: Mapping[int, Mapping[str, float]]) -> None:
        now_ms = int(time.time() * 1000)
        values = [
            (key, value, step)
            for step, metrics in by_step.items()
            for key, value in metrics.items()
        ]
        self.client.log_batch(
            self.id, [Metric(key, v, now_ms, step) for key, v, step in values if math.isfinite(v)]
        )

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
        """Ends the run with the status that the block earns."""
        try:
            self.set_status("RUNNING")
            yield self
        except BaseException as error:
            with contextlib.suppress(UserError):  # the registry itself may be what failed
                self.set_status("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        self.set_status("FINISHED")
