"""An MLflow server with logins, where everyone may read and only a model's owner may change it."""

import pytest
import requests
import services
from helpers import altered, register, set_champion
from mlflow import MlflowClient

from roadrank.registry import ledger
from roadrank.registry.connection import Denied
from roadrank.registry.versions import Registry

pytestmark = pytest.mark.slow

PASSWORD = "only-for-this-test"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logins")
    secrets = {"MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD, "MLFLOW_AUTH_ADMIN_PASSWORD": PASSWORD}
    server = services.MlflowServer(
        f"sqlite:///{folder}/mlflow.db", folder, "--app-name=basic-auth", **secrets
    )
    try:
        server.start()
        for user in ("owner", "reader"):
            login = {"username": user, "password": PASSWORD}
            requests.post(
                f"{server.url}/api/2.0/mlflow/users/create", json=login, auth=("admin", PASSWORD)
            ).raise_for_status()
        yield server.url
    finally:
        server.stop()


def test_a_reader_changes_nothing_and_trains_under_a_name_of_their_own(
    url, cli, results_file, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "owner")
    set_champion(register(altered()).number)
    register(altered())
    experiments = len(MlflowClient().search_experiments())

    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "reader")
    train = ["train", f"data.path={results_file}", "trainer.max_epochs=1", "trainer.folds=0"]
    for command in (["promote", 2, "--force", "mine"], ["rollback"], train):
        assert "permission" in cli(*command, code=2).err
    with pytest.raises(Denied):
        set_champion(2)
    assert len(MlflowClient().search_experiments()) == experiments
    assert "Starting the new model name mine" in cli(*train, "--model-name", "mine").err
    cli("promote", 1, "--model-name", "mine", "--force", "my own")

    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "owner")
    assert [version["standing"] for version in cli("models", "list", "--json").json] == [
        "forced",
        None,
    ]
    assert ledger.current(Registry("mine")).champion == 1
    set_champion(2)
    assert ledger.roll_back(Registry()).after == 1
