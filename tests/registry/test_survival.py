"""What must outlast races, kills, moves and full disks."""

import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import alembic.command
import alembic.config
import mlflow.onnx
import pytest
from helpers import COMMAND, ROOT, Client, altered, backwards, register, serve_command, set_champion

import roadrank
from roadrank import UserError
from roadrank.registry import ledger
from roadrank.registry.versions import Registry

pytestmark = pytest.mark.slow

# Imports, trains, registers and promotes in a fork, again and again. The Nth fork is killed just
# before its Nth write.
KILLED_AT_EACH_WRITE = """
import itertools, os, pathlib, signal, sys
import numpy as np
from mlflow import MlflowClient
import roadrank
from helpers import altered
from roadrank.gate import promotion
from roadrank.gate.thresholds import read_thresholds
from roadrank.registry import ledger
from roadrank.registry.versions import Registry
from roadrank.training import pipeline
from roadrank import workflow
from roadrank.training.recipe import recipe_for

name, data = sys.argv[1:]
quick = ["trainer.max_epochs=1", "trainer.folds=0"]
recipe = recipe_for([f"data.path={data}", f"model_name={name}", *quick])
dataset, model = workflow.prepare(recipe.config), altered()
# Exporting writes nothing, and takes seconds.
pipeline.export = lambda network, card: pipeline.with_card(model, card)

def work():
    version = workflow.train(recipe, dataset)
    too_few = dataset.results.take(np.arange(9))  # so that no server needs starting
    promotion.promote(Registry(name), version, read_thresholds(), too_few, force_reason="test")

def check():
    if roadrank.registry.location.exists() and Registry(name).has_versions():
        roadrank.load(model_name=name)
        registry = Registry(name)
        champion = ledger.current(registry).champion
        assert champion is None or registry.get(champion).decisions
        assert all(registry.model_bytes(version) for version in registry.versions())

def dying(function):
    def write(*arguments, **options):
        if next(writes) == last:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **options)
    return write

def in_fork(function):
    if not (child := os.fork()):
        function()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def doomed():
    pathlib.Path.replace = dying(pathlib.Path.replace)
    for method in dir(MlflowClient):
        if method.startswith(("create_", "set_", "log_artifacts")):
            setattr(MlflowClient, method, dying(getattr(MlflowClient, method)))
    work()

for last in itertools.count():
    writes = itertools.count()
    code = in_fork(doomed)
    assert code in (0, -9) and in_fork(check) == 0
    if code == 0:
        break
print(last)
"""


def test_kill_9_before_any_write_leaves_a_registry_that_serves(name, results_file):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    command = [sys.executable, "-c", KILLED_AT_EACH_WRITE, name, results_file]
    assert (
        int(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)
        >= 8
    )
    assert ledger.current(Registry(name)).status == "forced"


def test_first_runs_at_once_share_one_sound_store():
    program = "from roadrank.registry import connection, runs\n"
    program += "runs.Run.start(connection.connect(create=True), 'first')"
    racers = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(3)]
    assert [racer.wait(120) for racer in racers] == [0, 0, 0]
    assert register(altered()).number == 1


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_uses_its_own_files(transfer, monkeypatch):
    monkeypatch.setenv("ROADRANK_HOME", "old")
    set_champion(register(altered()).number)
    transfer("old", "new place é")
    monkeypatch.setenv("ROADRANK_HOME", "new place é")
    register(altered())
    assert len(list(Path("new place é").rglob("model.onnx"))) == 2
    shutil.rmtree("old", ignore_errors=True)
    assert roadrank.load().model.label == "models:/roadrank/1"
    with closing(sqlite3.connect("new place é/mlflow/mlflow.db")) as store:
        # This fails if MLflow comes to keep a path in a column that migration.py does not know.
        assert not [line for line in store.iterdump() if "/old/mlflow" in line]
    assert mlflow.onnx.load_model(
        Registry().client.get_model_version_download_uri("roadrank", "1")
    ).graph.node


@pytest.mark.parametrize("folder", ["a%2Fb", "my%20work", "what?", "run #2"])
def test_any_folder_holds_the_whole_registry(folder, tmp_path, monkeypatch):
    Path(folder).mkdir()
    monkeypatch.chdir(folder)
    set_champion(register(altered()).number)
    assert roadrank.load().model.label == "models:/roadrank/1"
    assert [path.name for path in tmp_path.iterdir()] == [folder] and len(
        list(tmp_path.rglob("*.db"))
    ) == 1
    assert list(Path(".roadrank/mlflow/artifacts").rglob("model.onnx"))


def test_a_read_only_registry_that_was_moved_is_served():
    set_champion(register(altered()).number)
    shutil.move(".roadrank", "moved")
    subprocess.run(["chmod", "-R", "a-w", "moved"], check=True)
    # Root may write anywhere, unless it gives that up.
    limited = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    assert subprocess.run([*limited, "touch", "moved/file"], capture_output=True).returncode
    with serve_command(
        command=[*limited, *COMMAND], env=os.environ | {"ROADRANK_HOME": "moved"}
    ) as child:
        assert Client(child.address).model() == "models:/roadrank/1"


def test_a_deleted_models_champions_are_not_those_of_a_new_one(name):
    for _ in range(2):
        set_champion(register(altered(), name).number, name)
    Registry(name).client.delete_registered_model(name)
    assert register(backwards(), name).number == 1
    with pytest.raises(UserError, match="no earlier champion"):
        ledger.roll_back(Registry(name))
    set_champion(register(altered(), name).number, name)
    assert ledger.roll_back(Registry(name)).after is None


@pytest.mark.parametrize("command", [["data", "import"], ["train", "trainer.max_epochs=0"]])
def test_a_full_disk_is_one_clear_line(command, results_file):
    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    set_champion(register(altered()).number)
    data = results_file if command[0] == "data" else f"data.path={results_file}"
    ended = subprocess.run(
        [*COMMAND, *command, data], preexec_fn=no_room, capture_output=True, text=True
    )
    assert (
        ended.returncode == 2
        and len(ended.stderr.splitlines()) == 1
        and ended.stderr.startswith("error: ")
    )
    assert (
        not list(Path(".roadrank/data").glob("*"))
        and roadrank.load().model.label == "models:/roadrank/1"
    )


def test_only_a_command_that_writes_migrates_an_older_mlflows_store(cli, monkeypatch):
    set_champion(register(altered()).number)
    database, config = Path(".roadrank/mlflow/mlflow.db").resolve(), alembic.config.Config()
    config.set_main_option("script_location", str(files("mlflow.store.db_migrations")))
    config.set_main_option("sqlalchemy.url", f"sqlite:///{database}")
    alembic.command.downgrade(config, "-1")
    before = database.read_bytes()
    assert (
        roadrank.load().model.label == "models:/roadrank/1" and cli("models", "list", "--json").json
    )
    assert database.read_bytes() == before
    assert (
        "Migrating"
        in subprocess.run([*COMMAND, "rollback"], check=True, capture_output=True, text=True).stderr
    )
    with closing(sqlite3.connect(database)) as store, store:
        store.execute("UPDATE alembic_version SET version_num = 'future'")
    assert "upgrade MLflow" in cli("models", "list", code=2).err
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "sqlite:///elsewhere.db")
    assert "unset MLFLOW_REGISTRY_URI" in cli("models", "list", code=2).err
