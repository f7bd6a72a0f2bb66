import contextlib
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pytest
import yaml
from helpers import COMMAND, is_running, process, risks, stored, wait_until, write_files
from services import dask_cluster

import roadrank
from roadrank import UserError, workflow
from roadrank.registry.connection import connect, experiment_id
from roadrank.roads.splits import split
from roadrank.training.data import Dataset
from roadrank.training.recipe import recipe_for
from roadrank.tuning.sweep import _check_space

pytestmark = pytest.mark.slow

STORAGE = "sqlite:///.roadrank/studies/study/study.db"

# A network that misbehaves on request, and that tells which process is training it.
PLUGIN = """
import os, pathlib, time
import torch
from roadrank.networks.base import Network


class Moody(Network):
    def __init__(self, features, mood):
        super().__init__()
        self.mood, self.weight = mood, torch.nn.Parameter(torch.ones(1))

    def forward(self, steps, places):
        if self.training:
            if self.mood == "hungry":
                torch.empty(2**60)
            if self.mood == "killed":
                os.kill(os.getpid(), 9)
            if (hold := pathlib.Path(self.mood)).is_dir():
                (hold / str(os.getpid())).touch()
            while (hold / "wait").exists():
                time.sleep(0.05)
        scale = {"diverging": torch.nan, "backwards": -1}.get(self.mood, 1)
        return {"logit": steps[0][places].sum(1) / 50 * self.weight * scale}
"""


@pytest.fixture
def quick(results_file):
    return [
        f"data.path={results_file}",
        "trainer.max_epochs=1",
        "trainer.folds=0",
        "sweep.folds=0",
        "sweep.name=study",
    ]


@pytest.fixture
def moody(quick, tmp_path):
    """The plug-in's trials leave their process id in hold/, and wait while hold/wait exists."""
    write_files(
        "plugins",
        {
            "moody.py": PLUGIN,
            "model/moody.yaml": f"_target_: moody.Moody\nmood: {tmp_path / 'hold'}",
        },
    )
    Path("hold").mkdir()
    sys.modules.pop("moody", None)
    return [*quick, "model=moody"]


def trials(storage=STORAGE):
    return optuna.load_study(study_name="study", storage=storage).trials


def trial_runs(study="study"):
    client = connect()
    parent = client.search_runs([experiment_id(client)], f"run_name = '{study}'")[0].info.run_id
    runs = client.search_runs([experiment_id(client)], f"tags.mlflow.parentRunId = '{parent}'")
    return {run.info.run_name: run for run in runs}


def held():
    return [int(path.name) for path in Path("hold").iterdir() if path.name.isdigit()]


def test_a_sweep_prunes_logs_registers_and_goes_on_only_as_it_began(cli, quick):
    sweep = ["sweep", *quick, "trainer.max_epochs=4", "sweep.workers=1", "--json"]
    sweep.append("sweep.untuned_first=false")
    first = cli(*sweep, "sweep.trials=10").json
    assert sum(first["trials"].values()) == 10 and first["trials"]["pruned"] > 0
    runs, status = trial_runs(), {"COMPLETE": "FINISHED", "PRUNED": "KILLED"}
    assert [runs[f"trial {t.number}"].info.status for t in trials()] == [
        status[t.state.name] for t in trials()
    ]
    best = max((t for t in trials() if t.state.name == "COMPLETE"), key=lambda t: t.value)
    saved = yaml.safe_load(Path(first["findings"], "best.yaml").read_text())
    assert saved["config"]["trainer"]["learning_rate"] == best.params["trainer.learning_rate"]
    assert first["validation_auc"] == pytest.approx(best.value)
    assert all(
        Path(first["findings"], plot).read_bytes().startswith(b"\x89PNG")
        for plot in ("history.png", "importance.png")
    )
    assert roadrank.load("models:/roadrank@challenger").model.label == first["model"]

    client = connect()
    (parent,) = client.search_runs([experiment_id(client)], "run_name = 'study'")
    assert (
        parent.data.metrics["validation_auc"] == best.value
        and parent.inputs.dataset_inputs[0].dataset.name
    )

    assert cli(*sweep, "sweep.trials=10").json == first
    assert "other settings (sweep.folds)" in cli(*sweep, "sweep.folds=2", code=2).err
    assert "began with other settings (seed)" in cli(*sweep, "seed=1", code=2).err
    assert cli(*sweep, "sweep.trials=50", "sweep.minutes=0.001").json["trials"] == first["trials"]
    assert (
        "began with other data"
        in cli(*sweep, "+data.where.campaign=simulated-frenetic", code=2).err
    )
    assert "began with other search space" in cli(*sweep, "trainer.weight_decay=0.01", code=2).err


def search_moods(results, untuned, others):
    """On these results the longer roads fail, which the plug-in predicts unless it is backwards."""
    some = results.take(np.arange(200))
    is_long = some.length_m > np.median(some.length_m)
    path = stored(replace(some, outcome=is_long.astype(some.outcome.dtype)))
    write_files("plugins", {"model/moody.yaml": f"_target_: moody.Moody\nmood: {untuned}"})
    space = f"sweep.space.model.mood.choices=[{others}]"
    return [f"data.path={path}", space, "sweep.folds=null", "sweep.workers=1"]


def test_a_redirected_sweep_tells_of_each_trial_and_of_a_winner_beyond_noise(cli, moody, results):
    printed = cli("sweep", *moody, *search_moods(results, "backwards", "calm"), "sweep.trials=3")
    lines = [line for line in printed.err.splitlines() if line.startswith("[")]
    assert [line[:25] for line in lines] == [f"[{n + 1}/3] Trial {n} scored AUC " for n in range(3)]
    assert lines[0].endswith("with the untuned recipe") and "model.mood=calm" in lines[1]
    untuned, winner, _ = trials()
    assert printed.out.startswith("The best trials, scored by 3-fold cross-validation on ")
    assert (
        f"Trial 1 wins with AUC {winner.value:.3f}, where the untuned recipe has "
        f"{untuned.value:.3f}. That lead is beyond noise"
    ) in printed.out
    assert "Importance" not in printed.out
    assert roadrank.load("challenger").model.card.network["mood"] == "calm"


def test_the_untuned_recipe_is_kept_if_no_trial_beats_it_and_poor_ones_end_after_a_fold(
    cli, moody, results
):
    sweep = ["sweep", *moody, *search_moods(results, "calm", "quiet,backwards"), "--json"]
    cli(*sweep, "sweep.trials=1")
    study = optuna.load_study(study_name="study", storage=STORAGE)
    for mood in ["quiet", "quiet", "quiet", "backwards"]:
        study.enqueue_trial({"model.mood": mood})
    swept = cli(*sweep, "sweep.trials=5").json
    assert swept["best"] == [""] and swept["sweep"]["kept_untuned"]
    assert swept["version"] == 1  # the untuned recipe was trained by the first command
    assert swept["trials"] == {"complete": 4, "pruned": 1}
    assert list(trials()[-1].intermediate_values) == [1]


def test_results_with_margins_and_no_failure_are_swept_by_rank_correlation(cli, quick, results):
    passes = results.take(np.flatnonzero(~results.failed)[:200])
    margin_m = 1 - risks(roadrank.load("shipped"), passes)
    path = stored(replace(passes, min_oob_distance_m=margin_m))
    overrides = [*quick, f"data.path={path}", "sweep.folds=2", "sweep.workers=1"]
    printed = cli("run", *overrides, "--trials", 2)
    assert "Trial 1 scored rank correlation 0." in printed.err
    assert "the model has rank correlation 0." in printed.out
    assert "AUC" not in printed.out + printed.err


@pytest.mark.parametrize("layout", [1, 2])
def test_a_study_of_an_earlier_release_keeps_its_space_and_scoring(cli, layout):
    shutil.unpack_archive(
        Path(__file__).parents[1] / f"formats/home-{layout}.tar.xz", filter="data"
    )
    (data,) = Path(".roadrank/data").glob("*.parquet")
    network = ["init=null", "model.width=4", "model.dilations=[1,2]", "trainer.max_epochs=30"]
    overrides = [f"data.path={data}", *network, "sweep.name=nightly", "sweep.trials=3"]
    study = optuna.load_study(study_name="nightly", storage=STORAGE.replace("/study/", "/nightly/"))
    first = study.trials[0]
    study.enqueue_trial(first.params)

    swept = workflow.sweep(overrides, workflow.prepare(recipe_for(overrides).config))
    again = study.trials[2]
    assert again.distributions == first.distributions
    assert swept.summary.basis.startswith("the validation split") and swept.summary.untuned is None
    assert swept.summary.winner.score == max(trial.value for trial in study.trials)
    if layout == 2:  # training itself has changed since layout 1
        assert again.value == pytest.approx(first.value, abs=0.01)


def test_two_objectives_and_an_ensemble_of_the_best_trials(cli, quick):
    swept = cli(
        "sweep",
        *quick,
        "sweep.trials=3",
        "sweep.workers=1",
        "sweep.inference_time=true",
        "sweep.ensemble=2",
        "--json",
    ).json
    assert all(len(trial.values) == 2 and trial.values[1] > 0 for trial in trials())
    assert (
        len(roadrank.load(swept["model"]).model.card.network["members"]) == len(swept["best"]) == 2
    )


def test_an_ensemble_logs_its_members_epochs_and_is_pruned(cli, quick):
    ensemble = [
        "model=ensemble",
        "model.members=['model=hazard','model=hazard']",
        "trainer.max_epochs=3",
    ]
    swept = cli("sweep", *quick, *ensemble, "sweep.trials=9", "sweep.workers=1", "--json").json
    assert swept["trials"]["pruned"] > 0
    assert list(trials()[0].intermediate_values) == [1, 2, 3, 4, 5, 6]
    runs, client = trial_runs(), connect()
    assert len(client.get_metric_history(runs["trial 0"].info.run_id, "train_loss")) == 6
    assert {"member_1-train_loss", "member_2-validation_auc"} <= runs[
        "default Ensemble seed 0"
    ].data.metrics.keys()


def test_edited_code_starts_a_new_study_or_resumes_a_named_one_and_trains_again(cli, moody):
    unnamed = ["sweep", *moody, "sweep.trials=1", "--json", "sweep.name=null"]
    first, first_named = cli(*unnamed).json, cli(*unnamed[:-1]).json
    with Path("plugins/moody.py").open("a") as file:
        file.write("EDITED = True\n")
    resumed = cli(*unnamed[:-1])
    assert "The code has changed" in resumed.err and resumed.json["trials"] == {"complete": 1}
    assert resumed.json["version"] > max(first["version"], first_named["version"])
    assert cli(*unnamed).json["study"] != first["study"]


def test_a_sweep_never_sees_the_test_split(results):
    few, values = results.take(np.arange(200)), []
    for name, outcome in (("plain", few.outcome), ("flipped", few.outcome ^ split(few).test)):
        overrides = ["sweep.trials=1", "trainer.max_epochs=1", f"sweep.name={name}"]
        values.append(
            workflow.sweep(overrides, Dataset(replace(few, outcome=outcome), "geometry")).scores
        )
    assert values[0] == values[1]


def test_a_space_is_refused_only_if_no_trial_can_be_built():
    def check(heads):
        _check_space({"model.heads": {"choices": heads}}, ["model=transformer"])

    check([4, 7])
    check([7, 4])  # in one of the two, the first random trial has 7 heads
    with pytest.raises(UserError, match="divide among"):
        check([3, 7])


def test_a_trial_that_diverges_runs_out_of_memory_or_cannot_be_built_fails_alone(cli, moody):
    Path("plugins/sweep").mkdir()
    Path("plugins/sweep/moody.yaml").write_text(
        "space: {model.mood: {choices: [calm, diverging, hungry, killed, not=valid]}}"
    )
    moods = ["diverging", "hungry", "killed", "not=valid", "calm"]
    sweep = ["sweep", *moody, "sweep.workers=1", "--json"]
    cli(*sweep, "sweep.trials=1")  # starts the study
    study = optuna.load_study(study_name="study", storage=STORAGE)
    for mood in moods:
        study.enqueue_trial({"model.mood": mood})
    cli(*sweep, "sweep.trials=6")
    assert [(t.params["model.mood"], t.state.name) for t in trials()[1:]] == list(
        zip(moods, ["FAIL"] * 4 + ["COMPLETE"], strict=True)
    )
    for number, cause in enumerate(["diverged", "RuntimeError", "worker was lost", "KEY=VALUE"], 1):
        run = trial_runs()[f"trial {number}"]
        assert run.info.status == "FAILED" and cause in run.data.tags["error"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill -9", "ctrl-c"])
def test_a_stopped_sweep_goes_on_with_no_trial_lost_or_repeated(stop, cli, moody):
    sweep = ["sweep", *moody, "sweep.trials=40", "sweep.workers=1", "sweep.prune=false"]
    with process([*COMMAND, *sweep], stderr=subprocess.DEVNULL) as command:
        wait_until(lambda: held() and len(trials()) > 2, 120)
        Path("hold/wait").touch()
        (worker,) = held()
        Path("hold", str(worker)).unlink()
        wait_until(held)
        assert "being run by another command" in cli(*sweep, code=2).err
        before = trials()
        os.kill(command.pid, stop)
        assert command.wait(60) != 0
        wait_until(lambda: not is_running(worker))
    Path("hold/wait").unlink()
    cli(*sweep, f"sweep.trials={len(before) + 3}")
    after = trials()
    assert before[-1].state.name == "RUNNING" and after[: len(before) - 1] == before[:-1]
    assert after[len(before) - 1].params == before[-1].params
    assert [trial.state.name for trial in after] == ["COMPLETE"] * (len(before) + 3)
    assert len({str(trial.params) for trial in after}) == len(after)
    assert [run.info.status for run in trial_runs().values()] == ["FINISHED"] * (len(after) + 1)


def test_a_dask_cluster_without_a_shared_disk_outlives_a_killed_worker(
    moody, mlflow_server, new_database, monkeypatch, tmp_path_factory
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.url)
    storage = new_database("optuna")
    Path("hold/wait").touch()
    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(
            dask_cluster([tmp_path_factory.mktemp("elsewhere") for _ in range(2)])
        )
        places = [f"sweep.storage={storage}", f"sweep.scheduler={scheduler}", "model_name=cluster"]
        command = stack.enter_context(
            process([*COMMAND, "sweep", *moody, "sweep.trials=5", *places])
        )
        os.kill(wait_until(lambda: len(held()) == 2 and held(), 180)[0], signal.SIGKILL)
        Path("hold/wait").unlink()
        assert command.wait(180) == 0
    assert [trial.state.name for trial in trials(storage)] == ["COMPLETE"] * 5
    assert [run.info.status for run in trial_runs().values()] == ["FINISHED"] * 6
    assert (
        roadrank.load("models:/cluster@challenger").model.card.network["_target_"] == "moody.Moody"
    )
