"""What users of MLflow expect of a registered model and of the UI."""

import json
import os
import subprocess
import sys

import mlflow
import numpy as np
import pandas
import pytest
import requests
import services
from helpers import (
    COMMAND,
    altered,
    free_port,
    page_in_browser,
    process,
    register,
    risks,
    set_champion,
    wait_until,
)

import roadrank
from roadrank.registry import location
from roadrank.registry.versions import Registry

pytestmark = pytest.mark.slow

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
LOAD = """
import json, sys
import mlflow, pandas
# As on a machine where roadrank is not installed.
sys.path[:] = [place for place in sys.path if not place.endswith("src")]
model = mlflow.pyfunc.load_model("models:/roadrank@champion")
assert "roadrank.zip" in sys.modules["roadrank"].__file__
table = pandas.DataFrame(json.load(sys.stdin))
assert model.predict(table, params={"set_up": "cps"})["risk"].notna().any()
print(model.predict(table).to_json(orient="records"))
"""


@pytest.fixture
def suite(results):
    set_champion(register(altered()).number)
    tests = results.take(np.arange(5))
    table = [
        {"test_id": run.id, "road_points": [[p.real, p.imag] for p in run.road.tolist()]}
        for run in tests.records()
    ]
    return table, risks(roadrank.load(), tests)


def test_pyfunc_gives_each_tests_risk_without_roadrank_installed(suite):
    table, expected = suite
    table[1]["road_points"] = [{"x": x, "y": y} for x, y in table[1]["road_points"]]
    table.append({"test_id": "unusable", "road_points": [[0, 0]]})
    environment = os.environ | {"MLFLOW_TRACKING_URI": location.uri()}
    out = subprocess.check_output(
        [sys.executable, "-c", LOAD], input=json.dumps(table), env=environment, text=True
    )
    assert [row["test_id"] for row in json.loads(out)] == [row["test_id"] for row in table]
    assert [row["risk"] for row in json.loads(out)] == pytest.approx([*expected, None], abs=1e-6)


def test_the_model_has_a_signature_and_an_example_that_it_takes(suite):
    model = mlflow.pyfunc.load_model(
        Registry().client.get_model_version_download_uri("roadrank", "1")
    )
    assert model.metadata.get_input_schema().input_names() == ["test_id", "road_points"]
    straight, bend = model.predict(model.input_example)["risk"]
    assert straight < bend
    as_arrays = pandas.DataFrame(
        [row | {"road_points": np.array(row["road_points"])} for row in suite[0]]
    )
    assert model.predict(as_arrays)["risk"].tolist() == pytest.approx(suite[1])


def test_pyfunc_gives_nan_for_each_odd_road_and_takes_integer_ids(suite):
    table, expected = suite
    model = mlflow.pyfunc.load_model(
        Registry().client.get_model_version_download_uri("roadrank", "1")
    )
    ragged = [[0, 0], [50], [100, 0]]
    odd = [None, np.nan, [], ragged, [[0, 0], None], [{"x": 1}], [["a", "b"]], "[[0,", 7]
    for road in odd:
        for roads in ([road, table[0]["road_points"]], [table[0]["road_points"], road]):
            answer = model.predict(pandas.DataFrame({"test_id": [1, 2], "road_points": roads}))
            assert answer["test_id"].tolist() == [1, 2]
            wanted = [np.nan if each is road else expected[0] for each in roads]
            assert answer["risk"].tolist() == pytest.approx(wanted, nan_ok=True)


def test_pyfunc_takes_the_set_up_as_params(suite, results):
    table = pandas.DataFrame(suite[0])
    model = mlflow.pyfunc.load_model(
        Registry().client.get_model_version_download_uri("roadrank", "1")
    )
    expected = risks(roadrank.load().with_set_up(name="cps"), results.take(np.arange(5)))
    assert expected != pytest.approx(suite[1])
    by_numbers = {"risk_factor": 0.7, "max_speed_kmh": 70, "oob_tolerance": 0.95}
    for params in ({"set_up": "cps"}, by_numbers):
        assert model.predict(table, params=params)["risk"].tolist() == pytest.approx(expected)
    assert model.predict(table, params={"param": ["weather=fog"]})["risk"].notna().all()
    for params in ({"set_up": "moon"}, {"param": ["fog"]}, {"risk_factor": -1.0}):
        with pytest.raises(mlflow.MlflowException):
            model.predict(table, params=params)


def test_the_calls_of_a_loader_that_was_stored_by_an_earlier_release_still_work(suite):
    """Such a loader imports the installed roadrank, and cannot be changed."""
    from roadrank.ranking.model import Model
    from roadrank.ranking.ranker import Ranker
    from roadrank.roads.geometry import Roads

    table, expected = suite
    ranker = Ranker.of(Model(roadrank.load().model.onnx_bytes, "model.onnx"))
    roads = Roads.from_xy([row["road_points"] for row in table])
    assert ranker.predict(ranker.model.score(roads))[0] == pytest.approx(expected)


def test_mlflow_models_serve(suite):
    (table, expected), port = suite, free_port()
    serve = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        "models:/roadrank@champion",
        "-p",
        port,
    ]
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"  # noqa: PTH120
    with process(
        [*serve, "--env-manager=local"],
        env=os.environ | {"MLFLOW_TRACKING_URI": location.uri(), "PATH": path},
        **QUIET,
    ):
        wait_until(lambda: services.answers(f"http://127.0.0.1:{port}/version"), 120)
        request = {"dataframe_records": [*table, {"test_id": 7}], "params": {"max_speed_kmh": 120}}
        reply = requests.post(f"http://127.0.0.1:{port}/invocations", json=request).json()
    answered = [row["risk"] for row in reply["predictions"]]
    assert answered == pytest.approx([*expected, np.nan], nan_ok=True)


def test_the_ui_opens_on_the_runs_and_describes_a_version(cli, results_file):
    cli("train", f"data.path={results_file}", "trainer.max_epochs=1", "trainer.folds=0")
    cli("promote", 1, "--force", "<img src=x> *now*")
    with process(
        [*COMMAND, "ui", "-p", free_port()], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as ui:
        url = ui.stdout.readline().strip()
        wait_until(lambda: services.answers(url.partition("#")[0]), 120)
        runs = page_in_browser(url)
        version = page_in_browser(f"{url.partition('#')[0]}#/models/roadrank/versions/1")
    assert "default HazardNetwork seed 0" in runs and "results.json" in runs
    assert "trained by the default recipe with seed 0 on 300 real results" in version
    assert "The reason given: &lt;img src=x&gt; *now*" in version
