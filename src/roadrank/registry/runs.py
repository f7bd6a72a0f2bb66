"""MLflow runs, without MLflow's global state."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from roadrank.errors import UserError
from roadrank.registry.connection import DOES_NOT_EXIST, experiment_id, reaching, unless


@dataclass(frozen=True)
class Run:
    client: MlflowClient
    id: str

    @classmethod
    @reaching()
    def start(cls, client: MlflowClient, name: str, parent: str | None = None) -> "Run":
        tags = {"mlflow.parentRunId": parent} if parent else {}
        return cls(client, client.create_run(experiment_id(client), tags=tags, run_name=name).info.run_id)

    @classmethod
    @reaching()
    def resume(cls, client: MlflowClient, run_id: str | None) -> "Run | None":
        """The run, RUNNING again, unless this registry does not have it."""
        with unless(DOES_NOT_EXIST):
            if run_id and client.get_run(run_id).info.lifecycle_stage == "active":
                client.update_run(run_id, "RUNNING")
                return cls(client, run_id)
        return None

    @reaching()
    def set_status(self, status: str) -> None:
        self.client.set_terminated(self.id, status)

    @reaching()
    def log_params(self, params: Mapping[str, object]) -> None:
        self.client.log_batch(self.id, params=[Param(key, str(value)[:6000]) for key, value in params.items()])

    @reaching()
    def set_tags(self, tags: Mapping[str, str]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(key, value) for key, value in tags.items()])

    @reaching()
    def log_metrics(self, by_step: Mapping[int, Mapping[str, float]]) -> None:
        now_ms = int(time.time() * 1000)
        values = [(key, value, step) for step, metrics in by_step.items() for key, value in metrics.items()]
        self.client.log_batch(self.id, [Metric(key, v, now_ms, step) for key, v, step in values if math.isfinite(v)])

    @reaching()
    def log_yaml(self, name: str, content: dict[str, Any]) -> None:
        self.client.log_dict(self.id, content, name)

    @reaching()
    def log_folder(self, folder: Path) -> None:
        self.client.log_artifacts(self.id, str(folder))

    @contextlib.contextmanager
    def running(self) -> Iterator["Run"]:
        """Ends the run with the status that the block earns."""
        try:
            yield self
        except BaseException as error:
            with contextlib.suppress(UserError):  # the registry itself may be what failed
                self.set_status("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        self.set_status("FINISHED")
