import os
import shutil
import subprocess
import sys
from pathlib import Path

from helpers import ROOT, SENSODAT, needs_shared

import roadrank


@needs_shared
def test_the_loop_on_sensodat(cli):
    report = cli("run", *SENSODAT, "--trials", 2, "--json").json
    assert report["test_auc"] >= 0.85 and report["champion"] == "models:/roadrank/1"
    assert "against random order" in report["verdict"]["basis"]
    ours, random, _ = report["evaluation"]["tools"]
    assert ours["valid_share"] == 1 and ours["trained_on"] == 0
    assert ours["metrics"]["apfd"]["mean"] > random["metrics"]["apfd"]["mean"] + 0.2


def test_an_installed_wheel_runs_the_demo_from_another_folder(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", ROOT], check=True)
    install = ["install", "--quiet", "--no-deps", "--no-index", "--target", "site", *Path("dist").glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    def installed(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(
            [sys.executable, *arguments], env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    assert installed("-c", "import roadrank.places as p; print(p.SHIPPED_MODEL)").startswith(str(tmp_path / "site"))
    out = installed("site/bin/roadrank", "run", "data.simulated_tests=1500", "--trials", "1")
    assert "models:/roadrank-simulated/1: promoted" in out and "random order" in out and "simulated results" in out
    assert out.endswith("roadrank serve --model-name roadrank-simulated\n")
    assert roadrank.load().model.label == "shipped"  # the demo displaces no real champion
    assert Path(installed("site/bin/roadrank", "models", "export", "tool").strip(), "models", "shipped.onnx").exists()


def test_dvc_reruns_only_what_a_change_touches(results_file):
    for part in ("conf", "models", "data", ".dvc"):
        shutil.copytree(
            ROOT / part, part, ignore=shutil.ignore_patterns("cache", "tmp", "*.json", "*.parquet", "*.zip")
        )
    for part in ("dvc.yaml", ".gitignore", ".dvcignore"):
        shutil.copy(ROOT / part, part)
    Path("params.yaml").write_text(
        "data: data\nsimulated_tests: 300\noverrides: sweep.trials=1 trainer.max_epochs=0 trainer.folds=0"
    )
    subprocess.run(["git", "init", "--quiet"], check=True)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def dvc(*arguments):
        return subprocess.run(
            ["dvc", *arguments], env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def stages(*arguments):
        return [
            line.split("'")[1] for line in dvc("repro", *arguments).splitlines() if line.startswith("Running stage")
        ]

    assert stages() == ["prepare", "sweep", "train", "evaluate", "promote"]
    shown = dvc("metrics", "show")
    assert "apfd" in shown and "refused" in shown and "simulated" in shown
    assert "share of failures found" in Path(dvc("plots", "show").split("file://")[1].strip()).read_text()
    with Path("conf/gate/default.yaml").open("a") as file:
        file.write("# changed\n")
    assert stages() == ["promote"]
    with Path("conf/sweep/hazard.yaml").open("a") as file:
        file.write("# changed\n")
    assert stages("--dry") == ["sweep"]
    shutil.copy(results_file, "data")
    assert stages("prepare") == ["prepare"] and roadrank.read("outputs/results.parquet").origin == "real"
