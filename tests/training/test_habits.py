"""What users of Lightning and Hydra expect to work."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml
from helpers import altered, write_files

import roadrank
from roadrank import UserError
from roadrank.config.composing import compose_config
from roadrank.registry.versions import Registry
from roadrank.training import hardware
from roadrank.training.recipe import recipe_for
from roadrank.tuning.sweep import base_recipe

INSTALLED = """
import pathlib
import lightning, torch


class Net(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, steps, places):
        return {"logit": steps[3][places].abs().amax(1) * self.weight}


class Note(lightning.Callback):
    def on_validation_end(self, trainer, pl_module):
        logs = isinstance(trainer.logger, lightning.pytorch.loggers.MLFlowLogger)
        pathlib.Path("noted").write_text(f"{logs} {sorted(trainer.callback_metrics)}")
"""
LOSS = """
class Hinge:
    def __call__(self, logit, failed):
        return (1 - logit * (2 * failed - 1)).relu().mean()
"""


@pytest.fixture
def quick(results_file):
    return ["train", f"data.path={results_file}", "trainer.max_epochs=1", "trainer.folds=0"]


@pytest.mark.slow
def test_any_trainer_argument_passes(cli, quick, caplog):
    assert (
        "nothing is registered" in cli(*quick, "+trainer.fast_dev_run=true").out
        and not Path(".roadrank").exists()
    )
    others = [
        "+trainer.limit_train_batches=0.5",
        "+trainer.accumulate_grad_batches=2",
        "+trainer.gradient_clip_val=0.1",
    ]
    assert "has no argument 'profilr'" in cli(*quick, "+trainer.profilr=simple", code=2).err
    cli(
        *quick,
        "+trainer.profiler={_target_:lightning.pytorch.profilers.SimpleProfiler,dirpath:.,filename:p}",
        *others,
    )
    calls = [
        line.split("|")[3]
        for line in Path("fit-p.txt").read_text().splitlines()
        if "training_step" in line
    ]
    assert int(calls[0]) == 3  # half of the 7 batches
    assert "not a valid duration" in cli(*quick, "+trainer.max_time=soon", code=2).err


@pytest.mark.slow
def test_a_network_loss_and_callback_can_be_any_installed_class_or_plug_in(cli, quick, monkeypatch):
    write_files("site", {"lab/__init__.py": "", "lab/parts.py": INSTALLED})
    monkeypatch.syspath_prepend("site")
    write_files("plugins", {"hinge.py": LOSS, "loss/hinge.yaml": "_target_: hinge.Hinge"})
    write_files("my conf", {"model/lab.yaml": "_target_: lab.parts.Net"})
    own = ["--config-dir", "my conf", "model=lab", "+callbacks.note._target_=lab.parts.Note"]
    cli(*quick, *own, "loss=hinge")
    assert (
        Path("noted").read_text().startswith("True")
        and "validation_auc" in Path("noted").read_text()
    )
    assert roadrank.load("challenger").model.card.network == {"_target_": "lab.parts.Net"}

    def digest():
        return recipe_for(
            ["hydra.searchpath=['file://my conf']", "model=lab", "loss._target_=torch.nn.MSELoss"]
        ).digest

    before = digest()
    Path("site/lab/parts.py").write_text(INSTALLED + "EDITED = True")
    assert digest() != before


def test_a_model_file_names_no_code_outside_the_plug_in_folder(monkeypatch):
    write_files("site", {"outside.py": "raise SystemExit"})
    monkeypatch.syspath_prepend("site")
    nested = {
        "_target_": "roadrank.networks.ensemble.Ensemble",
        "members": [{"_target_": "outside.Net"}],
    }
    Path("sent.onnx").write_bytes(altered(network=nested))
    with pytest.raises(UserError, match="needs the plug-in"):
        recipe_for(["model=ensemble", "model.members=[sent.onnx]"])
    assert "outside" not in sys.modules


def test_cfg_job_prints_the_composed_config_and_runs_nothing(cli):
    storage = "sweep.storage=postgresql://user:secret@host/optuna"
    printed = cli("sweep", "experiment=roadfury", "model.layers=1,2", storage, "--cfg", "job").out
    config = yaml.safe_load(printed)
    assert config["model"]["width"] == 128 and config["sweep"]["space"]["model.layers"] == {
        "choices": [1, 2]
    }
    assert "secret" not in printed and not Path(".roadrank").exists()


@pytest.mark.slow
def test_multirun_trains_each_combination_under_a_telling_name(cli, quick):
    jobs = cli(*quick, "--multirun", "seed=3,4", "--json").json
    assert [(job["job"], job["version"]) for job in jobs] == [("seed=3", 1), ("seed=4", 2)]
    listed = cli("models", "list").out.splitlines()
    assert listed[0].split()[2:6] == ["experiment", "network", "seed", "data"]
    assert listed[1].split()[1:4] == ["default", "HazardNetwork", "3"]
    run = Registry().client.get_run(Registry().get(2).run_id)
    assert run.info.run_name == "default HazardNetwork seed 4"
    assert run.inputs.dataset_inputs[0].dataset.name == "results.json"


@pytest.mark.parametrize(
    "path",
    [
        "données",
        "results (1)",
        "run #2",
        r"C:\Users\Zoë",
        r"\\server\share",
        "2024",
        "1e3",
        "it's",
        "*.json",
    ],
)
def test_data_path_takes_a_path_as_it_is_typed(path):
    assert compose_config([f"data.path={path}"])["data"]["path"] == path
    if "'" not in path:
        assert compose_config([f"data.path=[{path}, b]"])["data"]["path"] == [path, "b"]


@pytest.mark.parametrize("path", ["a, b", "[old] results", "null"])
def test_a_path_that_exists_is_never_a_list_or_null(path, results_file):
    Path(path).mkdir()
    shutil.copy(results_file, path)
    assert recipe_for([f"data.path={path}"]).config.data.paths == [path]


@pytest.mark.parametrize("typed, value", [("2.10", "2.10"), ("[2.10,010]", ["2.10", "010"])])
def test_a_filter_is_taken_as_typed(typed, value):
    assert recipe_for([f"+data.where.software={typed}"]).config.data.where == {"software": value}


@pytest.mark.parametrize(
    ("override", "key", "entry"),
    [
        ("sweep.space.trainer.max_epochs.high=50", "trainer.max_epochs", {"low": 8, "high": 50}),
        (
            "sweep.space.trainer.max_epochs={choices:[2,4]}",
            "trainer.max_epochs",
            {"choices": [2, 4]},
        ),
        ("+sweep.space.loss.choices=[bce,focal]", "loss", {"choices": ["bce", "focal"]}),
        ("~sweep.space.trainer.weight_decay", "trainer.weight_decay", None),
        (
            "trainer.learning_rate=tag(log,interval(0.001,0.01))",
            "trainer.learning_rate",
            {"low": 0.001, "high": 0.01, "log": True},
        ),
        ("trainer.batch_size=range(16,49,16)", "trainer.batch_size", {"choices": [16, 32, 48]}),
    ],
)
def test_a_search_space_entry_can_be_overridden(override, key, entry):
    assert base_recipe([override]).config.sweep.space[key] == entry


@pytest.mark.parametrize("override", ["experiment=scratch", "init=null", "model.width=48"])
def test_random_weights_are_not_searched_in_the_ranges_of_fine_tuning(override):
    ours, fine_tuning = (
        recipe_for(own).config.sweep.space["trainer.max_epochs"] for own in ([override], [])
    )
    assert ours["low"] > fine_tuning["high"]


@pytest.mark.slow
def test_dropping_the_pre_trained_weights_is_said(cli, quick):
    assert (
        "Starting from random weights"
        in cli(*quick, "model.width=48", "+trainer.fast_dev_run=true").err
    )
    assert recipe_for([]).note is recipe_for(["model=lstm"]).note is None


@pytest.mark.slow
def test_a_gpu_that_torch_counts_but_cannot_use_leaves_training_on_the_cpu(cli, quick, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    hardware._say_why_no_gpu.cache_clear()
    assert hardware.device(recipe_for([]).trainer).type == "cpu"
    assert "driver cannot run this torch" in cli(*quick, "trainer.accelerator=cuda", code=2).err
