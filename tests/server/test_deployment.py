import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue

import grpc
import numpy as np
import pytest
import services
from helpers import (
    Client,
    altered,
    backwards,
    cases,
    free_port,
    register,
    serve_command,
    server,
    set_champion,
    wait_until,
)

import roadrank
from roadrank.registry import ledger
from roadrank.registry.versions import Registry
from roadrank.server import follower
from roadrank.server.follower import Follower

pytestmark = pytest.mark.slow  # each test needs a registry or a process of its own


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr(follower, "POLL_S", 0.05)
    yield
    for thread in threading.enumerate():
        if thread.name == "follower":  # its last poll would read the next test's registry
            thread.join(60)


def test_the_server_follows_promotions_and_rollbacks(name, results):
    suite, held = cases(results.take(np.arange(50))), Queue()
    with server(None, model_name=name) as at:
        plain, with_history = Client(at), Client(at)
        shipped_order = plain.ask(suite)
        with_history.initialize(results.take(np.arange(100, 130)))
        for encoded in suite:
            held.put(encoded)
        in_flight = plain.start(iter(held.get, None))
        wait_until(held.empty)

        set_champion(register(backwards(), name).number, name)
        wait_until(lambda: plain.model() == f"models:/{name}/1")
        assert plain.ask(suite) != shipped_order and with_history.history_size() == 30
        held.put(None)
        assert (
            plain.finish(in_flight) == shipped_order
            and plain.trailers["roadrank-model"] == "shipped"
        )

        ledger.roll_back(Registry(name))
        wait_until(lambda: plain.model() == "shipped")


def test_a_corrupt_model_or_a_lost_registry_leaves_the_current_model_serving(caplog):
    set_champion(register(altered()).number)
    broken = register(backwards())
    next(Path(".roadrank").rglob(f"{broken.run_id}/**/model.onnx")).write_bytes(b"damaged")
    with server(None) as at:
        set_champion(2)
        cause = "the file of models:/roadrank/2 is corrupt"
        wait_until(lambda: f"Still serving models:/roadrank/1, because {cause}" in caplog.text)
        Path(".roadrank").rename("elsewhere")
        wait_until(lambda: "is gone" in caplog.text)
        assert Client(at).model() == "models:/roadrank/1"
        Path("elsewhere").rename(".roadrank")
        set_champion(register(altered()).number)
        wait_until(lambda: Client(at).model() == "models:/roadrank/3")


@pytest.mark.parametrize("step", ["resolve", "_prepare"])
def test_a_registry_that_goes_in_the_middle_of_a_poll_is_reported_as_gone(
    step, caplog, monkeypatch
):
    set_champion(register(altered()).number)
    following = Follower(None, "roadrank", "balanced")
    set_champion(register(backwards()).number)
    owner = follower if step == "resolve" else following
    original = getattr(owner, step)

    def after_moving(*arguments):
        Path(".roadrank").rename("elsewhere")
        return original(*arguments)

    monkeypatch.setattr(owner, step, after_moving)
    assert not following.poll() and not following.poll()
    assert (
        following.ranker.model.label == "models:/roadrank/1" and caplog.text.count("is gone") == 1
    )


def test_eight_clients_get_10000_valid_answers_through_20_champions_and_an_outage(
    mlflow_server, monkeypatch, results
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.url)
    for model in (altered(), backwards()):
        register(model, "soak")
    set_champion(1, "soak")
    encoded, ids, over = cases(results.take(np.arange(40))), results.ids[:40], Queue()

    def work(seed):
        client, rng, answers, models = Client(at), np.random.default_rng(seed), 0, set()
        client.initialize(results.take(np.arange(100, 110 + seed)))
        while answers < 1250 or over.empty():
            rows = rng.choice(40, 3, replace=False)
            assert sorted(client.ask([encoded[row] for row in rows])) == sorted(ids[rows])
            assert client.trailers["roadrank-history"] == str(10 + seed)
            answers, models = answers + 1, models | {client.trailers["roadrank-model"]}
            if answers > 1250:
                time.sleep(0.1)  # keeps asking, but leaves the cores to the registry
        return models

    with server(None, model_name="soak") as at, ThreadPoolExecutor(8) as clients:
        running = [clients.submit(work, seed) for seed in range(8)]
        try:
            for change in range(20):
                if change == 10:
                    mlflow_server.stop()
                    mlflow_server.start()
                set_champion(number := 2 - change % 2, "soak")
                wait_until(lambda number=number: Client(at).model() == f"models:/soak/{number}")
        finally:
            over.put(True)
        models = [future.result() for future in running]
    assert all(seen == {"models:/soak/1", "models:/soak/2"} for seen in models)


def test_a_registry_that_was_asked_for_and_cannot_be_read_is_an_error(cli, monkeypatch):
    assert (
        "there is no registry" in cli("serve", "--model", "models:/roadrank@champion", code=2).err
    )
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://user:secret@127.0.0.1:{free_port()}")
    error = cli("serve", code=2).err
    assert "the registry at http://127.0.0.1" in error and "secret" not in error


def test_the_command_serves_reports_refuses_a_used_port_and_drains(cli, results):
    metrics_port, held = free_port(), Queue()
    with serve_command("--metrics-port", metrics_port, stderr=subprocess.PIPE) as child:
        assert child.address.startswith("127.0.0.1:")
        assert "already in use" in cli("serve", "-p", child.address.split(":")[1], code=2).err
        client, suite = Client(child.address), cases(results.take(np.arange(5)))
        client.ask(suite)
        in_flight = client.start(iter(held.get, None))
        page = f"http://127.0.0.1:{metrics_port}/metrics"
        wait_until(lambda: b"roadrank_open_streams 1.0" in services.answers(page))
        assert b'roadrank_calls_total{call="Prioritize",status="OK"} 1.0' in services.answers(page)
        assert b'roadrank_model{model="shipped"} 1.0' in services.answers(page)

        child.send_signal(signal.SIGTERM)
        wait_until(lambda: "Stopping" in child.stderr.readline())
        for encoded in [*suite, None]:
            held.put(encoded)
        assert len(client.finish(in_flight)) == 5 and child.wait(30) == 0


def test_tls(cli):
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(request.split(), check=True, capture_output=True)
    with server(tls_certificate=Path("cert.pem"), tls_key=Path("key.pem")) as at:
        assert (
            Client(
                at, credentials=grpc.ssl_channel_credentials(Path("cert.pem").read_bytes())
            ).name()
            == "roadrank"
        )
        with pytest.raises(grpc.RpcError):
            Client(at).name()
    assert "needs both" in cli("serve", "--tls-key", "key.pem", code=2).err
    assert (
        "cannot serve TLS"
        in cli(
            "serve", "-p", 0, "--tls-key", "cert.pem", "--tls-certificate", "cert.pem", code=2
        ).err
    )


def test_serving_imports_no_training_library_and_turns_telemetry_off():
    program = (
        "import os, sys, roadrank.cli.app, roadrank.server.app; roadrank.load();"
        "heavy = {'torch', 'lightning', 'optuna', 'hydra', 'mlflow', 'pyarrow', 'scipy'};"
        "assert not heavy & set(sys.modules);"
        "assert os.environ['MLFLOW_DISABLE_TELEMETRY'] == 'true';"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    subprocess.run([sys.executable, "-c", program], check=True, env={})
    assert roadrank.load().model.label == "shipped" and not Path(".roadrank").exists()


def test_a_swapped_registry_is_followed_though_its_version_has_the_same_number(
    monkeypatch, results
):
    suite = results.take(np.arange(30))
    for folder, model in (("other", backwards()), (".roadrank", altered())):
        monkeypatch.setenv("ROADRANK_HOME", folder)
        set_champion(register(model).number)
    with serve_command() as child:
        before = Client(child.address).ask(cases(suite))
        time.sleep(1.5)  # a poll, after which a pooled connection would hold the old file
        Path(".roadrank").rename("old")
        Path("other").rename(".roadrank")
        after = roadrank.load().rank(suite).ids
        assert after != before
        wait_until(lambda: Client(child.address).ask(cases(suite)) == after, 30)


def test_serve_says_that_it_starts_a_new_name(caplog):
    with server(None, model_name="new") as at:
        assert Client(at).model() == "shipped" and "Starting a new model name" in caplog.text
        set_champion(register(altered(), "new").number, "new")
        wait_until(lambda: Client(at).model() == "models:/new/1")
