import json
import logging
import os
import secrets
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import services
from helpers import as_real, competition_tests, write_json
from hypothesis import settings

from roadrank.simulation.results import simulate

os.environ["OMP_NUM_THREADS"] = "1"  # the tests already run on every core
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (
        "MLFLOW_TRACKING_URI",
        "ROADRANK_HOME",
        "ROADRANK_PLUGINS",
        "ROADRANK_MODEL",
        "ROADRANK_TOOL_NAME",
        "ROADRANK_RESULTS_URI",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def simulated():
    return simulate(1500, seed=7)


@pytest.fixture(scope="session")
def results(simulated):
    return as_real(simulated)


@pytest.fixture(scope="session")
def results_file(results, tmp_path_factory):
    return write_json(
        tmp_path_factory.mktemp("data") / "results.json",
        competition_tests(results.take(np.arange(300))),
    )


@pytest.fixture(scope="session")
def trained(results):
    """The default recipe's model file for `results`."""
    pytest.importorskip("torch")
    from roadrank.training.data import Dataset
    from roadrank.training.fitting import Tracking
    from roadrank.training.pipeline import train
    from roadrank.training.recipe import recipe_for

    recipe = recipe_for(["trainer.folds=0"])
    return train(recipe, Dataset(results, "geometry"), Tracking("test")).onnx_bytes


@pytest.fixture
def cli(monkeypatch, capfd):
    """Runs the command line in this process, which saves importing torch each time."""
    from roadrank.cli.app import main

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["roadrank", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capfd.readouterr()
        assert (ended.value.code or 0) in (code if isinstance(code, tuple) else (code,)), out + err
        if code == 2:
            assert err.splitlines()[-1].startswith("error: ")
        return SimpleNamespace(
            out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None
        )

    yield run
    logger = logging.getLogger("roadrank")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(scope="session")
def new_database():
    with services.postgres() as make:
        yield make


@pytest.fixture(scope="session")
def mlflow_server(new_database, tmp_path_factory):
    server = services.MlflowServer(new_database("mlflow"), tmp_path_factory.mktemp("artifacts"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture(params=["sqlite", "server"])
def name(request, monkeypatch):
    """A new model name, in a local registry and on an MLflow server over PostgreSQL."""
    if request.param == "server":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue("mlflow_server").url)
    return f"model-{secrets.token_hex(4)}"
