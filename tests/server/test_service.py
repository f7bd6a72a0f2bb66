import json
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from queue import Queue

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from helpers import (
    SENSODAT,
    SHARED,
    Client,
    case,
    cases,
    needs_shared,
    posix_only,
    serve_command,
    server,
    wait_until,
    wavy,
)
from hypothesis import given
from hypothesis import strategies as st

import roadrank
from roadrank.protocol import messages
from roadrank.server.limits import Limits

points = st.one_of(st.complex_numbers(max_magnitude=300), st.complex_numbers(width=64))
roads = st.lists(points, max_size=12).map(lambda road: np.array(road, complex))
PLAIN = case("plain", wavy())


@pytest.fixture(scope="module")
def address():
    with server() as at:
        yield at


@pytest.fixture(scope="module")
def suite(results):
    return results.take(np.arange(1400, 1500))


def refusal(client, encoded):
    with pytest.raises(grpc.RpcError) as raised:
        client.ask(encoded)
    return f"{raised.value.code().name}: {raised.value.details()}"


def is_healthy(client):
    reply = health_pb2_grpc.HealthStub(client.channel).Check(
        health_pb2.HealthCheckRequest(service="CompetitionTool"), 10
    )
    return reply.status == reply.SERVING


def stalled(client):
    """A stream that has sent one test, and the queue that holds it open until it gets None."""
    queue = Queue()
    queue.put(PLAIN)
    return client.start(iter(queue.get, None)), queue


def test_the_server_orders_as_the_python_ranker_does(address, suite, results):
    client, ranker, history = (
        Client(address),
        roadrank.load("shipped"),
        results.take(np.arange(150)),
    )
    assert client.name() == "roadrank" and client.trailers == {
        "roadrank-model": "shipped",
        "roadrank-history": "0",
    }
    assert client.ask(cases(suite)) == client.ask(cases(suite)[::-1]) == ranker.rank(suite).ids
    client.initialize(history)
    adapted = ranker.with_history(replace(history, duration_s=history.duration_s * np.nan)).rank(
        suite
    )
    assert client.ask(cases(suite)) == adapted.ids != ranker.rank(suite).ids
    assert client.trailers["roadrank-history"] == "150"
    assert (
        client.ask(cases(suite), "Select") == adapted.selected()
        and 0 < len(adapted.selected()) < 100
    )


@pytest.mark.slow
@given(st.dictionaries(st.text(max_size=40), roads, max_size=40))
def test_any_suite_gets_each_id_once_and_a_selection(address, tests):
    client, encoded = Client(address), [case(test_id, road) for test_id, road in tests.items()]
    order, selected = client.ask(encoded), client.ask(encoded, "Select")
    assert sorted(order) == sorted(tests) and client.ask(encoded) == order
    assert set(selected) <= set(tests) and bool(selected) == bool(tests)


def test_bad_requests_get_a_status_that_names_the_cause(address):
    client = Client(address)
    assert (
        refusal(client, [PLAIN, PLAIN])
        == "INVALID_ARGUMENT: the id 'plain' stands for more than one test"
    )
    assert refusal(client, [case("x" * 2000, wavy())]).endswith("longer than 1,024 bytes")
    assert refusal(client, [b"\xff\xff"]).startswith(
        "INVALID_ARGUMENT: a message is not what Prioritize"
    )
    assert refusal(client, [b"\x00" * (17 * 2**20)]).startswith("RESOURCE_EXHAUSTED")
    assert (
        client.ask(
            [
                case("too long", np.array([1, 2e5 + 0j])),
                b"\n\x04many" + b"\x12\x00" * 200_001,
                PLAIN,
            ]
        )[0]
        == "plain"
    )


def test_history_belongs_to_a_connection_or_a_key(address, results):
    first, second, keyed = Client(address), Client(address), Client(address, "team")
    first.initialize(results.take(np.arange(30)))
    keyed.initialize(results.take(np.arange(20)))
    assert [
        c.history_size() for c in (first, second, Client(address, "team"), Client(address, "other"))
    ] == [
        30,
        0,
        20,
        0,
    ]
    first.initialize(results.take(np.arange(5)))
    assert first.history_size() == 5


def test_a_later_connection_from_the_same_port_inherits_nothing(address, results):
    def through_port(port):
        """A client whose connection reaches the server from this port, and the relay's socket."""
        outward, listener = socket.socket(), socket.create_server(("127.0.0.1", 0))
        outward.setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0"
        )  # frees the port at once
        outward.bind(("127.0.0.1", port))
        outward.connect(("127.0.0.1", int(address.split(":")[1])))

        def relay():
            with listener, listener.accept()[0] as inward, outward:
                while data := (source := select.select([inward, outward], [], [])[0][0]).recv(
                    65536
                ):
                    (outward if source is inward else inward).sendall(data)

        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        return Client(f"127.0.0.1:{listener.getsockname()[1]}"), outward.getsockname()[1], thread

    first, port, relay = through_port(0)
    first.initialize(results.take(np.arange(30)))
    assert first.history_size() == 30
    first.channel.close()
    relay.join(30)
    assert through_port(port)[0].history_size() == 0


def test_a_starting_history_holds_until_initialize(results):
    with server(history=results.take(np.arange(40)), name="ours") as at:
        client = Client(at)
        assert (client.name(), client.history_size()) == ("ours", 40)
        client.initialize(results.take(np.arange(7)))
        assert (client.history_size(), Client(at).history_size()) == (7, 40)


def test_history_memory_is_bounded(results):
    with server(limits=Limits(history_bytes=100_000)) as at:
        clients = [Client(at, key) for key in "abc"]
        for client in clients:
            client.initialize(results.take(np.arange(25)))
        assert [client.history_size() for client in clients] == [0, 25, 25]
        with pytest.raises(grpc.RpcError, match="pass the limit of 100,000 bytes"):
            clients[1].initialize(results.take(np.arange(100)))
        assert clients[1].history_size() == 25


def test_stream_limits(suite):
    with server(limits=Limits(tests_per_stream=90, stream_bytes=250_000)) as at:
        assert "at most 90 tests" in refusal(Client(at), [case(str(n), wavy(5)) for n in range(91)])
        assert "at most 250,000 bytes" in refusal(Client(at), cases(suite)[:89])
        assert len(Client(at).ask(cases(suite)[:80])) == 80


def test_stalled_streams_hold_up_nobody_and_cancelled_ones_free_their_place():
    with server(limits=Limits(open_streams=40, open_streams_per_connection=30)) as at:
        hog, second, other = Client(at), Client(at), Client(at)
        streams = [stalled(hog) for _ in range(31)]
        refused = wait_until(lambda: [stream for stream, _ in streams if stream.done()])
        assert [stream.details() for stream in refused] == [
            "a connection may have at most 30 open streams"
        ]
        assert other.ask([PLAIN]) == ["plain"] and is_healthy(other)
        streams += [stalled(second) for _ in range(11)]
        wait_until(lambda: sum(stream.done() for stream, _ in streams) == 2)
        assert "40 open streams already" in refusal(other, [PLAIN]) and is_healthy(other)
        for stream, queue in streams:
            stream.cancel()
            queue.put(None)
        wait_until(lambda: hog.start([]).code() == grpc.StatusCode.OK)


def test_an_idle_stream_is_ended():
    with server(limits=Limits(idle_s=0.3)) as at:
        stream, queue = stalled(Client(at))
        assert (stream.code(), stream.details()) == (
            grpc.StatusCode.DEADLINE_EXCEEDED,
            "the stream was idle for 0.3 s",
        )
        queue.put(None)


def test_reflection_describes_the_service(address):
    client = Client(address)
    database = ProtoReflectionDescriptorDatabase(client.channel)
    assert {"CompetitionTool", "grpc.health.v1.Health"} <= set(database.get_services())
    methods = database.FindFileContainingSymbol("CompetitionTool").service[0].method
    assert [method.name for method in methods] == ["Name", "Initialize", "Prioritize", "Select"]


@needs_shared
@pytest.mark.slow
def test_the_outside_probe_finds_no_fault(address):
    probe = [
        sys.executable,
        SHARED / "check" / "probe.py",
        "conform",
        address.split(":")[1],
        *SENSODAT,
    ]
    checks = json.loads(subprocess.run(probe, capture_output=True, text=True).stdout)
    assert len(checks) == 22 and all(checks.values()), checks


@posix_only
@pytest.mark.parametrize("abort", ["cancel", "close"])
@pytest.mark.slow
def test_an_aborted_initialize_leaves_the_history_as_it_was(abort, results):
    fragment = messages.Oracle(
        testCase=messages.SDCTestCase.FromString(PLAIN), hasFailed=True
    ).SerializeToString()
    with serve_command("--model", "shipped") as child:
        owner = Client(child.address, "team")
        owner.initialize(results.take(np.arange(20)))
        for turn in range(120):
            client, held = Client(child.address, "team"), Queue()
            client.name()
            for _ in range(turn % 3 // 2):
                held.put(fragment)
            call = client.channel.stream_unary("/CompetitionTool/Initialize")
            sending = call.future(iter(held.get, None), 30, client.metadata)
            if turn % 2:
                child.send_signal(
                    signal.SIGSTOP
                )  # so that the stream and its abort arrive together
            time.sleep(0.003)
            sending.cancel() if abort == "cancel" else client.channel.close()
            child.send_signal(signal.SIGCONT)
            held.put(None)
            time.sleep(0.01)
            assert owner.history_size() == 20, turn
