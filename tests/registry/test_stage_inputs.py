"""What makes DVC train again, where the registry is concerned."""

import shutil

import pytest

from roadrank.project.inputs import stage_inputs
from roadrank.registry.versions import Registry

pytestmark = pytest.mark.slow


def test_training_depends_on_which_registry_it_is(results_file, monkeypatch):
    def inputs():
        return stage_inputs([f"data.path={results_file}"])

    first = inputs()
    shutil.copytree(".roadrank", "moved")
    monkeypatch.setenv("ROADRANK_HOME", "moved")
    assert inputs() == first

    Registry().client.delete_registered_model("roadrank")
    after_deletion = inputs()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///team.db")
    in_another = inputs()
    for stage in ("sweep", "train"):
        assert first[stage] != after_deletion[stage] != in_another[stage] != first[stage]
    assert in_another["prepare"] == first["prepare"]
