"""`models register`, and what `models show` says of who made a model, why, and from what."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import altered, register, set_champion

from roadrank.config.composing import compose_config
from roadrank.config.defaults import changed_settings
from roadrank.registry import location
from roadrank.registry.provenance import describe_data
from roadrank.registry.versions import Registry
from roadrank.reports.lineage import data_tables
from roadrank.system.places import SHIPPED_MODEL


@pytest.mark.slow
def test_a_file_keeps_its_sha256_and_lineage_and_is_registered_once(cli, name):
    def registered(ref):
        return cli("models", "register", ref, "--model-name", name, "--json").json

    Path("other.onnx").write_bytes(altered(metrics={"test_auc": 0.6}))
    first = registered("shipped")
    assert first["sha256"] == hashlib.sha256(SHIPPED_MODEL.read_bytes()).hexdigest()
    assert registered("other.onnx")["challenger"] == f"models:/{name}/2"
    for ref in (SHIPPED_MODEL, 1):
        assert registered(ref) == first | {"new": False}
    assert Registry(name).aliases() == {"challenger": 1} and len(Registry(name).versions()) == 2

    shown = cli("models", "show", first["challenger"], "--json").json
    assert shown["config"] == cli("models", "show", "shipped", "--json").json["config"]
    assert (shown["trained_by"], shown["registered_from"]) == (None, "shipped")


@pytest.mark.slow
def test_two_registrations_of_one_file_at_once_leave_one_version(name, monkeypatch):
    from roadrank.registry import registering

    existing = registering.read_existing("shipped", name)
    log_model = registering.log_model
    of_rival = []

    def log_model_while_a_rival_registers(run, model):
        monkeypatch.setattr(registering, "log_model", log_model)
        of_rival.extend(registering.register_existing(existing, name))
        log_model(run, model)

    monkeypatch.setattr(registering, "log_model", log_model_while_a_rival_registers)
    version, is_new = registering.register_existing(existing, name)
    assert of_rival == [version, True] and not is_new
    assert Registry(name).versions() == [version]
    assert Registry(name).aliases() == {"challenger": version.number}


@pytest.mark.slow
def test_a_simulated_model_cannot_be_registered_beside_real_ones(cli):
    Path("demo.onnx").write_bytes(altered(lineage={"origin": "simulated"}))
    assert "models:/roadrank-simulated/1" in cli("models", "register", "demo.onnx").out
    assert "not a registry's URI" in cli("models", "register", "shipped", "--to", "x", code=2).err


@pytest.mark.slow
def test_a_laptops_model_reaches_the_server_with_its_story(
    cli, results_file, mlflow_server, monkeypatch
):
    name = ["--model-name", "from-a-laptop"]
    monkeypatch.setenv("LOGNAME", "trainer")
    quick = ["trainer.max_epochs=1", "trainer.folds=0", "model_name=from-a-laptop"]
    cli("train", f"data.path={results_file}", *quick)
    at_home = cli("models", "show", 1, *name, "--json").json
    assert Registry().client.get_run(at_home["run"]).info.user_id == "trainer"
    model_file = Registry(name[1]).model_bytes(Registry(name[1]).get(1))
    assert b"results.json" not in model_file and b'"trained_by"' not in model_file

    monkeypatch.setenv("LOGNAME", "copier")
    cli("models", "register", "challenger", *name, "--to", mlflow_server.url)
    assert location.team_uri() is None

    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.url)
    monkeypatch.setenv("ROADRANK_HOME", "another-machine")
    copied = cli("models", "show", "challenger", *name, "--json").json
    assert (copied["trained_by"], copied["registered_by"]) == ("trainer", "copier")
    assert copied["sha256"] == at_home["sha256"] and copied["run"] != at_home["run"]
    (file,) = copied["learned_from"]["files"]
    assert file["name"].endswith("/results.json") and file["results"] == 300
    text = cli("models", "show", "challenger", *name).out
    assert text.endswith("default:\n  trainer.max_epochs=1\n  trainer.folds=0\n")
    assert "300 real results" in text and "results.json" in text


@pytest.mark.slow
def test_a_rollback_records_who_and_why_on_both_versions(cli, monkeypatch):
    for _ in range(2):
        set_champion(register(altered()).number)
    monkeypatch.setenv("LOGNAME", "on-call")
    for reason in (" ", "--json", "x" * 501):
        cli("rollback", f"--reason={reason}", code=2)
    cli("rollback", "--reason", "misses <hairpins>")
    for number, outcome in ((2, "rolled back"), (1, "restored")):
        text = cli("models", "show", number).out
        assert all(fact in text for fact in (outcome, "on-call", "misses <hairpins>"))


def test_data_is_described_by_folder_where_files_are_many(results, tmp_path):
    tests = results.take(np.arange(100))
    sources = [str(tmp_path / f"data/night{row % 2}/test.{row}.json") for row in range(99)]
    tests = replace(
        tests,
        source=np.array([*sources, str(tmp_path / "data/old.json")], object),
        software=np.array([f"v{row // 2}" for row in range(100)], object),
        run_at=np.arange(100.0)[::-1],
    )
    described = describe_data(tests)
    files = {part["name"]: part["results"] for part in described["files"]}
    assert files == {"data/night0": 50, "data/night1": 49, "data/old.json": 1}
    assert described["files"][1]["failures"] == tests.failed[1:99:2].sum()
    _, _, software = data_tables(described)
    assert software.rows[0][:2] == ["31 others", "62"] and software.rows[-1][:2] == ["v0", "2"]


def test_only_settings_that_differ_from_the_default_are_listed():
    assert changed_settings(compose_config([])) == {}
    changed = changed_settings(compose_config(["seed=3", "~callbacks.checkpoint"]))
    assert changed == {"seed": 3, "callbacks.checkpoint": None}
