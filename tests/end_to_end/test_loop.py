import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from helpers import ROOT, SENSODAT, needs_shared, write_files

import roadrank
from roadrank.config.composing import compose_config, flattened


@pytest.mark.slow
@needs_shared
def test_the_loop_on_sensodat(cli):
    report = cli("run", *SENSODAT, "--trials", 2, "--json").json
    # The shipped model learned from these same results, so the new one is no better.
    assert report["test_auc"] >= 0.85 and report["champion"] == "shipped"
    checks = {check["name"]: check["passed"] for check in report["verdict"]["checks"]}
    assert checks["roads"] and not checks["gain"]
    _, ours, random, _ = report["evaluation"]["tools"]
    assert ours["valid_share"] == 1 and ours["trained_on"] == 0
    assert ours["metrics"]["apfd"]["mean"] > random["metrics"]["apfd"]["mean"] + 0.2


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel, installed outside the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT], check=True
    )
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--target",
        folder / "site",
        *folder.glob("*.whl"),
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return folder / "site"


def shell(site, command):
    path = os.pathsep.join(
        [str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    identity = {
        f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    environment = os.environ | identity | {"PYTHONPATH": str(site), "PATH": path}
    return subprocess.run(
        shlex.split(command), env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@pytest.mark.slow
def test_an_installed_wheel_runs_the_demo_from_another_folder(site):
    assert shell(
        site, "python -c 'import roadrank.system.places as p; print(p.SHIPPED_MODEL)'"
    ).startswith(str(site))
    out = shell(site, "roadrank run data.simulated_tests=1500 --trials 1")
    assert (
        "models:/roadrank-simulated/1 was promoted" in out
        and "random order" in out
        and "simulated results" in out
    )
    assert out.endswith("roadrank serve --model-name roadrank-simulated\n")
    assert roadrank.load().model.label == "shipped"  # the demo displaces no real champion
    assert Path(
        shell(site, "roadrank models export tool").strip(), "models", "shipped.onnx"
    ).exists()


@pytest.mark.slow
def test_a_project_of_ones_own_under_dvc(site, results_file, monkeypatch):
    def stages(command="dvc repro"):
        lines = shell(site, command).splitlines()
        return [line.split("'")[1] for line in lines if line.startswith("Running stage")][
            1:
        ]  # after `resolve`

    def edit(**groups):
        params = yaml.safe_load(Path("params.yaml").read_text())
        Path("params.yaml").write_text(
            yaml.safe_dump(params | {g: params[g] | new for g, new in groups.items()})
        )

    site = shutil.copytree(site, Path("site").resolve())  # to edit its source
    monkeypatch.chdir(shell(site, "roadrank init 'my proj'").strip())
    assert Path("dvc.yaml").read_bytes() == (ROOT / "dvc.yaml").read_bytes()
    edit(data={"simulated_tests": 100}, sweep={"trials": 1}, trainer={"max_epochs": 1, "folds": 0})
    assert (
        stages("dvc repro prepare") == ["prepare"]
        and roadrank.read("outputs/results.parquet").origin == "simulated"
    )

    shutil.copy(results_file, "data")
    assert stages() == ["prepare", "sweep", "train", "evaluate", "promote"]
    shown = shell(site, "dvc metrics show")
    assert "apfd" in shown and "real" in shown
    plot = unquote(shell(site, "dvc plots show").split("file://")[1].strip())
    assert "share of failures found" in Path(plot).read_text()
    if "promoted" in shown:
        shell(site, "roadrank rollback")
    edit(gate={"max_seconds_per_100_tests": 1e-9})
    assert (
        stages() == ["promote"]
        and json.loads(Path("outputs/verdict.json").read_text())["latency"] is False
    )

    shell(site, "dvc exp run --temp -S trainer.max_epochs=2 --name temporary")
    shell(site, "dvc exp run --queue -S trainer.max_epochs=3 --name queued")
    shell(site, "dvc exp run --run-all")
    rows = {
        row["Experiment"]: row
        for row in csv.DictReader(shell(site, "dvc exp show --csv").splitlines())
    }
    assert [rows[name]["trainer.max_epochs"] for name in ("temporary", "queued")] == ["2", "3"]
    assert {rows[name]["outputs/train.json:origin"] for name in ("temporary", "queued")} == {"real"}
    epochs = [
        roadrank.load(n).model.card.lineage["config"]["trainer"]["max_epochs"] for n in (1, 2, 3)
    ]
    assert epochs == [1, 2, 3]

    assert stages() == []
    monkeypatch.setenv(
        "MLFLOW_TRACKING_URI", f"sqlite:///{Path('../team.db').resolve().as_posix()}"
    )
    assert stages() == ["sweep", "train", "evaluate", "promote"]
    assert roadrank.load("challenger").model.label == "models:/roadrank/1"

    for code in ("plugins/mine.py", site / "roadrank" / "networks" / "hazard.py"):
        before = Path("outputs/inputs/train.json").read_text()
        write_files(
            ".", {code: (Path(code).read_text() if Path(code).exists() else "") + "EDITED = True\n"}
        )
        stages("dvc repro resolve")
        assert Path("outputs/inputs/train.json").read_text() != before and "train:" in shell(
            site, "dvc status"
        )


def test_init_says_if_dvc_is_missing(cli, monkeypatch):
    assert "needs DVC" not in cli("init", "proj").err
    monkeypatch.setitem(sys.modules, "dvc", None)
    assert "needs DVC" in cli("init", "proj").err


def test_init_keeps_what_is_there(cli):
    write_files("proj", {"params.yaml": "seed: 3\n", ".gitignore": "mine\n"})
    for _ in range(2):
        assert "Kept" in cli("init", "proj").err
    assert Path("proj/params.yaml").read_text() == "seed: 3\n"
    assert Path("proj/.gitignore").read_text().split()[:2] == ["mine", ".roadrank/"]
    write_files("other", {"dvc.yaml": "stages: {}"})
    assert "another pipeline" in cli("init", "other", code=2).err


def test_every_entry_of_params_yaml_is_a_setting():
    settings, params = (
        flattened(compose_config([])),
        flattened(yaml.safe_load((ROOT / "params.yaml").read_text())),
    )
    assert params.keys() - settings.keys() == {
        "experiment",
        "features",
        "loss",
        "model.name",
        "overrides",
    }
