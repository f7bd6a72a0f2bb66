"""The example runners. docs/runners.md says how to run them against the real tools."""

import ast
import os
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, wavy, write_json

from roadrank.results import recorded, trajectories
from roadrank.results.conditions import CPS, SCISSOR

RUNNERS = {"scissor": "sdc_scissor_runner.py", "cps": "cps_runner.py"}
SET_UPS = {"scissor": SCISSOR, "cps": CPS}


def variable(name):
    if not os.environ.get(name):
        pytest.skip(f"{name} is not set")
    return os.environ[name]


@pytest.mark.parametrize("tool", RUNNERS)
def test_a_runner_needs_nothing_of_ours_and_its_documented_set_up_is_the_one_it_drives(tool):
    script = ROOT / "examples" / RUNNERS[tool]
    tree = ast.parse(script.read_text(), feature_version=(3, 8))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not any("roadrank" in ast.unparse(node) for node in imports)

    parser = runpy.run_path(str(script))["argument_parser"]()
    defaults = [parser.get_default(name) for name in ("risk_factor", "max_speed", "oob_tolerance")]
    assert defaults == list(SET_UPS[tool].numbers.values())

    manual = (ROOT / "docs" / "runners.md").read_text()
    (command,) = re.findall(f"^roadrank execute .*{script.name}.*$", manual, re.MULTILINE)
    words = shlex.split(command)
    assert "--keep-alive" in words
    assert words[words.index("--set-up") + 1] == tool
    assert parser.parse_args(shlex.split(words[words.index("--command") + 1])[2:]).home


@pytest.mark.slow
@pytest.mark.parametrize("tool", RUNNERS)
def test_a_runner_drives_the_real_tool_over_a_mock_simulator(cli, monkeypatch, tool):
    python = variable(f"ROADRANK_TEST_{tool.upper()}_PYTHON")
    command = [python, Path(__file__).with_name("mock_beamng.py")]
    command += [ROOT / "examples" / RUNNERS[tool], "--home", "beamng", "--user", "user"]
    if tool == "cps":
        command += ["--pipeline", variable("ROADRANK_TEST_CPS_PIPELINE")]
    monkeypatch.setenv("USERPROFILE", str(Path.cwd()))
    monkeypatch.setenv("MOCK_BEAMNG_LOG", str(Path("calls").resolve()))
    monkeypatch.delenv("PYTHONPATH", raising=False)

    straight = np.linspace(30 + 40j, 130 + 40j, 101)
    loop = np.linspace(-1.5, 1.5, 200)
    roads = {
        "straight": straight,
        "off the map": wavy(90, spacing_m=0.1, swing=0.005) - 500,
        "bend": wavy(120, swing=0.6) + 40j,
        "crash": straight + 26j,
        "crossing": 60 + 100j + 40 * (loop**2 + 1j * (loop**3 - loop)),
    }
    tests = [
        {"test_id": name, "road_points": np.column_stack([road.real, road.imag]).tolist()}
        for name, road in roads.items()
    ]
    options = ["--command", shlex.join(map(str, command)), "--keep-alive", "--set-up", tool]
    report = cli("execute", write_json("suite.json", tests), *options, "--json", code=1).json

    assert sorted(report["passed"]) == ["off the map", "straight"]
    assert report["new_failures"] == ["bend"]
    assert sorted(report["errors"]) == ["crash", "crossing"]
    outputs = {test["id"]: test["output"] for test in report["tests"]}
    assert "the mock simulator crashed" in outputs["crash"]
    assert re.search("crosses itself|self-intersecting", outputs["crossing"])

    runs = {run.id: run for run in recorded.read("roadrank").records()}
    assert runs["bend"].min_oob_distance_m < 1 < runs["straight"].min_oob_distance_m
    moved = runs["off the map"]
    offset_m, _ = trajectories.along(moved.road, moved.trajectory, np.array([20.0, 70.0])).T
    # The road swings left, by 0.1 m times 1 - cos(distance / 20 m), and the car goes straight.
    np.testing.assert_allclose(offset_m, [-0.046, -0.194], atol=0.03)

    calls = Path("calls").read_text().splitlines()
    assert f"ai_set_aggression {SET_UPS[tool].risk_factor}" in calls
    speed_m_s = next(float(call.split()[1]) for call in calls if call.startswith("ai_set_speed"))
    assert 3.6 * speed_m_s == pytest.approx(SET_UPS[tool].max_speed_kmh, abs=0.01)
    assert calls.count("open") == calls.count("close")
    if tool == "scissor":
        assert calls.count("open") <= 2  # at the start, and after the crash


@pytest.mark.slow
def test_the_stand_in_runner_gives_the_same_verdicts_alive_as_started_for_each_test(cli):
    suite = ROOT / "examples" / "suite.json"
    command = shlex.join([sys.executable, str(ROOT / "examples" / "runner.py"), "--limit", "0.3"])
    options = ["execute", suite, "--max-tests", 1, "--json", "--command"]
    alive = cli(*options, command, "--keep-alive", code=1).json
    once = cli(*options, f"{command} {{path}}", "--model-name", "other", code=1).json
    assert alive["new_failures"] == once["new_failures"] != []
    assert alive["simulated"] and recorded.read("roadrank").origin == "simulated"
