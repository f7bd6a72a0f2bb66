"""Prioritize time over an echo server's, for any tools on any addresses.

    python benchmarks/serving.py HOST:PORT... [--data FILE...] [--sizes N...]

Each round sends every tool and the echo server the same suite of roads never sent before, in a rotating order, after
one Initialize with 200 results. A figure is the median over rounds of the tool's time over the echo's. The last
column is the tests a second that 8 client processes get at once, in suites of 100, over what they get from echo.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

import roadrank
from roadrank.cli.output import print_table
from roadrank.evaluation.client import Client
from roadrank.protocol.encoding import EncodedRoads, encode_road
from roadrank.simulation.results import simulate

CLIENTS, SECONDS = 8, 2


def serve_echo(ports):
    """The least that a Python tool can do: read every test, then send each id back."""

    def prioritize(cases, _context):
        yield from [case[: 2 + case[1]] for case in cases]

    calls = {"Prioritize": grpc.stream_stream_rpc_method_handler(prioritize)}
    server = grpc.server(
        ThreadPoolExecutor(CLIENTS),
        [grpc.method_handlers_generic_handler("CompetitionTool", calls)],
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    ports.put(port)
    server.wait_for_termination()


def ordered_until(address, suite, start_s):
    """How many tests one client gets ordered, from that time on."""
    client, count = Client(address, 900), 0
    client.prioritize(suite)
    time.sleep(max(start_s - time.time(), 0))
    while time.time() < start_s + SECONDS:
        count += len(client.prioritize(suite).places)
    return count


def tests_a_second(addresses, suites):
    """[rounds, addresses], after a round that starts the processes."""
    with multiprocessing.get_context("spawn").Pool(CLIENTS) as clients:
        jobs = (
            [(address, suite, time.time() + 1) for suite in suites]
            for _ in range(4)
            for address in addresses
        )
        counts = [sum(clients.starmap(ordered_until, job, 1)) for job in jobs]
    return np.reshape(counts, (-1, len(addresses)))[1:] / SECONDS


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("addresses", nargs="+")
    parser.add_argument(
        "--data", nargs="+", help="results to take roads from; by default, simulated ones"
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[10, 100, 1000])
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    pool = roadrank.read(*arguments.data).results() if arguments.data else simulate(1000, seed=99)

    context = multiprocessing.get_context("spawn")
    ports = context.Queue()
    context.Process(target=serve_echo, args=(ports,), daemon=True).start()
    tools, history = (
        [Client(address, 900) for address in arguments.addresses],
        rng.permutation(len(pool))[:200],
    )
    oracles = EncodedRoads(pool.roads)[history], pool.failed[history]
    rows = [[tool.name(), f"{1000 * tool.initialize(*oracles):.0f} ms"] for tool in tools] + [
        ["echo", ""]
    ]
    tools.append(Client(echo := f"127.0.0.1:{ports.get(timeout=60)}", 900))

    def new_suite(size):
        return [
            encode_road(pool.roads[row] * rng.uniform(0.9, 1.1))
            for row in rng.integers(len(pool), size=size)
        ]

    for size in arguments.sizes:
        took_s = np.zeros((1 + min(max(6000 // size, 3), 100), len(tools)))
        for number, times in enumerate(took_s):
            suite = new_suite(size)
            for which in np.roll(np.arange(len(tools)), number):
                times[which] = tools[which].prioritize(suite).took_s
        for row, column in zip(rows, took_s[1:].T, strict=True):  # the first round warms up
            row.append(
                f"{np.median(column / took_s[1:, -1]):.2f}x ({1000 * np.median(column):.1f} ms)"
            )
    rates = tests_a_second([*arguments.addresses, echo], [new_suite(100) for _ in range(CLIENTS)])
    for row, column in zip(rows, rates.T, strict=True):
        row.append(f"{np.median(column / rates[:, -1]):.2f} ({np.median(column):,.0f} a second)")
    print_table(
        [
            "tool",
            "Initialize",
            *(f"{size} tests" for size in arguments.sizes),
            f"{CLIENTS} clients",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
