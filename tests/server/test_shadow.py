import contextlib
import itertools
import subprocess
from functools import partial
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
    case,
    cases,
    free_port,
    is_running,
    posix_only,
    register,
    risks,
    serve_command,
    server,
    wait_until,
    write_files,
)
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

import roadrank
from roadrank.evaluation.metrics import auc
from roadrank.roads.identity import signatures_of
from roadrank.server.follower import Follower
from roadrank.server.limits import Limits
from roadrank.server.shadow import supervisor
from roadrank.server.shadow.worker import ShadowSettings, agreement

# The shipped features, which misbehave on any suite of seven roads.
FAULTY_FEATURES = """
import os, pathlib, signal
from roadrank.features.curvature import Curvature

class Faulty(Curvature):
    def __call__(self, traced):
        steps = super().__call__(traced)
        if len(traced.length_m) == 7:
            {fault}
        return steps
"""
HANG = "pathlib.Path('pid').write_text(str(os.getpid())); os.kill(os.getpid(), signal.SIGSTOP)"


@pytest.fixture(autouse=True)
def _quick_batches(monkeypatch):
    monkeypatch.setattr(supervisor, "BATCH_EVERY_S", 0.05)
    monkeypatch.setattr(supervisor, "RESTART_AFTER_S", 0.05)


@pytest.fixture(scope="module")
def suite(results):
    return results.take(np.arange(1400, 1470))


class Metrics:
    def __init__(self):
        self.port = free_port()

    def __call__(self, name, **labels):
        """The value of `roadrank_shadow_NAME`, or None."""
        page = services.answers(f"http://127.0.0.1:{self.port}/metrics").decode()
        for family in text_string_to_metric_families(page):
            for sample in family.samples:
                if sample.name == f"roadrank_shadow_{name}" and sample.labels == labels:
                    return sample.value
        return None

    def wait_for(self, name, value, **labels):
        wait_until(lambda: self(name, **labels) == value, 180)


@contextlib.contextmanager
def shadowed(ref, champion="shipped", **limits):
    """A client, and the metrics. The shadow keeps its priority, as other tests fill the cores."""
    metrics = Metrics()
    shadow = ShadowSettings(partial(Follower, ref, "roadrank", "balanced"), auc, niceness=0)
    with server(champion, shadow=shadow, metrics_port=metrics.port, limits=Limits(**limits)) as at:
        yield Client(at), metrics


def saved(model, path="shadow.onnx"):
    Path(path).write_bytes(model)
    return path


def faulty(fault):
    write_files("plugins", {"faulty.py": FAULTY_FEATURES.format(fault=fault)})
    features = roadrank.load("shipped").model.card.features
    return saved(altered(features=features | {"_target_": "faulty.Faulty"}))


def shipped_order(tests):
    return roadrank.load("shipped").rank(tests).ids


@given(st.permutations(range(6)), st.permutations(range(6)))
def test_agreement_is_the_share_of_pairs_in_the_same_order(first, second):
    shared_pairs = set(itertools.combinations(first, 2)) & set(itertools.combinations(second, 2))
    assert agreement(np.array(first), np.array(second)) == pytest.approx(len(shared_pairs) / 15)


@pytest.mark.slow
def test_the_shadow_follows_an_alias_that_starts_out_missing(suite, results, caplog):
    history = results.take(np.arange(150))
    with shadowed("challenger") as (client, metrics):
        client.initialize(history)
        order = client.ask(cases(suite))
        metrics.wait_for("errors_total", 2)
        assert metrics("stale") == 1 and caplog.text.count("The shadow is stale") == 1

        # The same weights agree fully, which they would not without the client's history.
        register(altered())
        metrics.wait_for("model", 1, model="models:/roadrank/1")
        assert client.ask(cases(suite)) == order != shipped_order(suite)
        metrics.wait_for("seconds_count", 1, call="Prioritize")
        assert metrics("agreement_sum") == pytest.approx(1) and metrics("stale") == 0

        register(backwards())
        metrics.wait_for("model", 1, model="models:/roadrank/2")
        client.initialize(history)
        metrics.wait_for("seconds_count", 1, call="Initialize")
        expected = auc(history.failed, risks(roadrank.load("shipped"), history))
        assert metrics("initialize_auc", role="champion") == pytest.approx(expected)
        assert metrics("initialize_auc", role="shadow") == pytest.approx(1 - expected)
        assert client.ask(cases(suite)) == order and metrics("errors_total") == 2


@pytest.mark.slow
def test_both_aucs_leave_out_the_roads_that_either_model_learned_from(results):
    history = results.take(np.arange(100))

    def trained_on(rows):
        learned = history.take(rows)
        return altered(
            seen_signatures=signatures_of(learned.roads),
            seen_failed=learned.failed,
            seen_head=np.zeros(len(learned), int),
            seen_out_of_fold=None,
        )

    champion = saved(trained_on(np.arange(20)), "champion.onnx")
    with shadowed(saved(trained_on(np.arange(10, 40))), champion) as (client, metrics):
        client.initialize(history)
        metrics.wait_for("initialize_results", 60)
        rest = history.take(np.arange(40, 100))
        expected = pytest.approx(auc(rest.failed, risks(roadrank.load("shipped"), rest)))
        assert metrics("initialize_auc", role="champion") == expected
        assert metrics("initialize_auc", role="shadow") == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "warning"),
    [
        ("raise RuntimeError('no luck')", "no luck"),
        ("steps.values[:] = float('nan')", "not finite"),
        ("os._exit(1)", "its process failed"),
    ],
)
def test_a_broken_shadow_changes_no_answer_and_recovers(fault, warning, suite, caplog):
    seven = suite.take(np.arange(7))
    with shadowed(faulty(fault)) as (client, metrics):
        assert client.ask(cases(seven)) == shipped_order(seven)
        metrics.wait_for("errors_total", 1)
        wait_until(lambda: warning in caplog.text)
        assert client.ask(cases(suite)) == shipped_order(suite)
        metrics.wait_for("agreement_count", 1)
        assert metrics("errors_total") == 1 and metrics("backlog_bytes") == 0


@posix_only
@pytest.mark.slow
def test_calls_beyond_a_hung_shadows_backlog_are_answered_dropped_and_counted(suite):
    encoded = cases(suite)
    order = shipped_order(suite)
    room_for_two = int(2.5 * sum(map(len, encoded)))
    with shadowed(faulty(HANG), shadow_bytes=room_for_two) as (client, metrics):
        client.ask(encoded[:7])
        pid = wait_until(lambda: Path("pid").exists() and Path("pid").read_text(), 180)
        assert all(client.ask(encoded) == order for _ in range(10))
        metrics.wait_for("dropped_total", 8)
        assert 0 < metrics("backlog_bytes") <= room_for_two
    wait_until(lambda: not is_running(pid))


@posix_only
@pytest.mark.slow
def test_a_hung_shadow_is_replaced(suite, caplog):
    with shadowed(faulty(HANG), shadow_s=10) as (client, metrics):
        client.ask(cases(suite)[:7])
        pid = wait_until(lambda: Path("pid").exists() and Path("pid").read_text(), 180)
        wait_until(lambda: not is_running(pid))
        client.ask(cases(suite))
        metrics.wait_for("agreement_count", 1)
        assert metrics("errors_total") == 1 and "no answer in 10 s" in caplog.text


@pytest.mark.slow
def test_odd_and_unanswered_calls_leave_nothing_in_the_backlog(suite, results):
    encoded = cases(suite)
    with shadowed("shipped", shadow_bytes=2 * sum(map(len, encoded))) as (client, metrics):
        with pytest.raises(grpc.RpcError):
            client.ask([*encoded, encoded[0]])
        held = Queue()
        for message in encoded:
            held.put(message)
        stream = client.start(iter(held.get, None))
        wait_until(lambda: metrics("backlog_bytes") > 0)
        stream.cancel()
        held.put(None)
        metrics.wait_for("backlog_bytes", 0)

        client.initialize(results.take(np.arange(0)))
        for odd_suite in ([], encoded[:1], [case("no road", np.zeros(0, complex)), *encoded[:2]]):
            client.ask(odd_suite, "Select")
        metrics.wait_for("seconds_count", 3, call="Select")
        assert metrics("errors_total") == metrics("dropped_total") == 0

        # A history that is too large is dropped, and so is each call that used it.
        client.initialize(results.take(np.arange(300)))
        client.ask(encoded)
        metrics.wait_for("dropped_total", 2)
        assert metrics("errors_total") == 0


@posix_only
@pytest.mark.slow
def test_the_command_reports_a_shadow_and_stops_cleanly(cli, suite):
    assert "there is no model file" in cli("serve", "--shadow", "typo.onnx", code=2).err
    metrics = Metrics()
    arguments = ("--shadow", saved(backwards()), "--metrics-port", metrics.port)
    with serve_command(*arguments, stderr=subprocess.PIPE) as child:
        assert Client(child.address).ask(cases(suite)) == shipped_order(suite)
        metrics.wait_for("agreement_count", 1)
        assert metrics("agreement_sum") < 0.2
        child.terminate()
        _, log = child.communicate(timeout=120)
    assert child.returncode == 0 and "The shadow is now shadow.onnx" in log
    assert log.splitlines()[-1].startswith("Stopping")
