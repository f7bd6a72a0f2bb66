"""Orders self-driving car road tests so that failures show first."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roadrank.errors import UserError

if TYPE_CHECKING:
    from roadrank.evaluation.findings import Findings
    from roadrank.execution.execution import Execution
    from roadrank.ranking.ranker import Ranker
    from roadrank.results.testset import TestSet

__all__ = ["UserError", "compare", "create_execution", "load", "read"]

# The libraries read these when they are imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# With its own defaults, MLflow waits 4 minutes for a dead server.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")


def load(ref: str | int | Path | None = None, model_name: str = "roadrank") -> "Ranker":
    """The ranker that the server would use.

    `ref` is an ONNX path, `shipped`, a version number or alias of `model_name`,
    `models:/NAME@ALIAS` or `models:/NAME/VERSION`. Without it, the model is the champion of
    `model_name`, or else the shipped one.
    """
    from roadrank.ranking.model import Model
    from roadrank.ranking.ranker import Ranker
    from roadrank.registry.refs import resolve

    return Ranker.of(Model.load(resolve(str(ref) if isinstance(ref, int) else ref, model_name)))


def read(*sources: str | Path, trajectories: bool = True) -> "TestSet":
    """The tests in files, folders, globs or `results:/NAME`.

    Only training needs the `trajectories` of recorded runs, and a long record is quicker without.
    """
    from roadrank.results.files import read_tests

    return read_tests(sources, trajectories=trajectories)


def compare(results: "TestSet", **settings: Any) -> "Findings":
    """What `roadrank compare` does. See `roadrank.comparing.compare` for the settings."""
    from roadrank import comparing

    return comparing.compare(results, **settings)


def create_execution(
    suite: "TestSet",
    software: str = "",
    budget_s: float | None = None,
    max_tests: int | None = None,
    model: str | Path | None = None,
    model_name: str = "roadrank",
    risk_factor: float | None = None,
    max_speed_kmh: float | None = None,
    oob_tolerance: float | None = None,
    *,
    branch: str = "",
    set_up: str | None = None,
    params: Mapping[str, object] | None = None,
) -> "Execution":
    """What `roadrank execute` does, for a runner in Python.

    `ask` for a test, run it, and `tell` its result. `set_up` is `sensodat`, `scissor` or `cps`,
    and `params` is your own part of the set-up, such as `{"weather": "fog"}`.
    """
    from roadrank.execution.execution import Execution
    from roadrank.execution.scheduler import Scheduler
    from roadrank.ranking.model import Model
    from roadrank.registry.refs import resolve_or_start
    from roadrank.results.conditions import Software, requested_set_up

    scheduler = Scheduler(
        suite,
        set_up=requested_set_up(risk_factor, max_speed_kmh, oob_tolerance, set_up, params),
        software=Software(software, branch),
        model=Model.load(resolve_or_start(model, model_name)),
        model_name=model_name,
        budget_s=budget_s,
        max_tests=max_tests,
    )
    return Execution(scheduler)
