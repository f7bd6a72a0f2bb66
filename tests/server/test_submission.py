import hashlib
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import services
from helpers import (
    ROOT,
    Client,
    altered,
    backwards,
    cases,
    competition_tests,
    free_port,
    posix_only,
    serve_command,
    wait_until,
    write_files,
    write_json,
)
from packaging.requirements import Requirement

import roadrank
from roadrank.server.submission import LEFT_OUT
from roadrank.system.places import PACKAGE, SHIPPED_MODEL

FEATURES = """
{statement}
from roadrank.features.curvature import Curvature

class Own(Curvature):
    pass
"""


def lines_of(lock):
    return Path(lock).read_text().splitlines()[1:]


def required_files(lock):
    """The installed files of the packages in a lock, by their path within site-packages."""
    files = {}
    for line in lines_of(lock):
        for file in distribution(Requirement(line).name).files:
            if ".." not in file.parts and file.suffix != ".pyc":
                files[Path(file)] = Path(file.locate())
    return files


@posix_only
def test_a_submission_needs_at_most_350_mb_of_the_base_installs_packages(cli):
    cli("models", "export", "tool")
    lock = Path("tool/serving/requirements.txt")
    assert set(lines_of(lock)) < set(lines_of(ROOT / "serving" / "requirements.txt"))
    assert not any(name in lock.read_text() for name in ("mlflow", "pyarrow", "matplotlib"))
    assert 'ARG BYTECODE="--no-compile"' in Path("tool/Dockerfile").read_text()
    assert sum(file.stat().st_size for file in required_files(lock).values()) < 350e6


@posix_only
@pytest.mark.slow
def test_a_submission_serves_with_nothing_but_its_requirements(cli, results, tmp_path):
    Path("champion.onnx").write_bytes(backwards())
    cli("models", "export", "tool", "--model", "champion.onnx")
    assert Path("tool/models/champion.onnx").read_bytes() == SHIPPED_MODEL.read_bytes()
    for place, file in required_files("tool/serving/requirements.txt").items():
        Path("packages", place).parent.mkdir(parents=True, exist_ok=True)
        Path("packages", place).symlink_to(file)
    python = [sys.executable, "-S"]  # without its site-packages
    environment = {"PYTHONPATH": f"src:{tmp_path / 'packages'}"}
    as_in_the_image = {"cwd": "tool", "env": environment}
    assert subprocess.run([*python, "-c", "import mlflow"], **as_in_the_image).returncode == 1

    suite = results.take(np.arange(30))
    history = results.take(np.arange(100, 200))
    port = free_port()
    options = ["--model", "models/our-champion.onnx", "--shadow", "shipped", "--metrics-port", port]
    options += ["--history", write_json(tmp_path / "history.json", competition_tests(history))]
    with serve_command(*options, command=[*python, "-m", "roadrank"], **as_in_the_image) as child:
        client = Client(child.address)
        ranker = roadrank.load("champion.onnx").with_history(roadrank.read("history.json"))
        assert client.ask(cases(suite)) == ranker.rank(suite).ids
        client.initialize(history)
        assert client.history_size() == 100 and client.ask(cases(suite), "Select")
        page = f"http://127.0.0.1:{port}/metrics"
        wait_until(lambda: b"roadrank_shadow_agreement_count 2.0" in services.answers(page), 180)
        assert b"roadrank_initialize_auc" in services.answers(page)


def test_a_submission_leaves_out_just_what_training_needs(cli):
    cli("models", "export", "tool")
    assert all((PACKAGE / part).exists() for part in LEFT_OUT)
    assert not any(Path("tool/src/roadrank", part).exists() for part in LEFT_OUT)
    libraries = ("torch", "lightning", "hydra", "omegaconf", "optuna")
    imports = tuple(f"{word} {library}" for word in ("import", "from") for library in libraries)
    for file in Path("tool/src").rglob("*.py"):
        lines = file.read_text(encoding="utf-8").splitlines()
        assert not any(line.startswith(imports) for line in lines), file


@pytest.mark.slow
def test_the_readme_describes_the_model_and_keeps_its_text_as_text(cli):
    model = altered(
        lineage={"results": 1200, "origin": "simulated"},
        metrics={"validation_auc": 0.8125},
        network={"_target_": "own.Line", "note": "<img src=x>|"},
    )
    Path("model.onnx").write_bytes(model)
    cli("models", "export", "tool", "--model", "model.onnx", "--name", "My Tool")
    readme = Path("tool/README.md").read_text()
    assert readme.startswith("# My Tool") and hashlib.sha256(model).hexdigest() in readme
    assert "| 1,200 simulated results |" in readme and "| Validation AUC | 0.812 |" in readme
    assert "| Line (note=" in readme and "<img" not in readme and "120 km/h" in readme


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "refused"),
    [
        ("from scipy import signal; import os.path; from roadrank import roads", None),
        ("import pyarrow", "pyarrow"),
        ("from roadrank import workflow", "roadrank.workflow"),
        ("import roadrank.registry.versions", "roadrank.registry.versions"),
    ],
)
def test_features_that_import_what_the_tool_lacks_are_refused(statement, refused, cli):
    module = f"own_{(refused or 'fine').replace('.', '_')}"
    write_files("plugins", {f"{module}.py": FEATURES.format(statement=f"def _(): {statement}")})
    features = roadrank.load().model.card.features | {"_target_": f"{module}.Own"}
    Path("model.onnx").write_bytes(altered(features=features))
    ended = cli("models", "export", "tool", "--model", "model.onnx", code=2 if refused else 0)
    if refused:
        assert f"imports {refused}," in ended.err and not Path("tool").exists()
    else:
        assert Path("tool/models", f"{module}.py").exists()
