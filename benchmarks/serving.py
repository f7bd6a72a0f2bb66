"""Prioritize time over an echo server's, for any tools on any addresses.

    python benchmarks/serving.py HOST:PORT... [--data FILE...] [--sizes N...]
    python benchmarks/serving.py --shadow REF [--data FILE...] [--sizes N...]

Each tool first gets one Initialize with 200 results. Then each round sends every tool and the echo
server the same suite of roads never sent before, in a rotating order. A figure is the median over
rounds of the tool's time over the echo's. The last column is the tests a second that 8 client
processes get at once, in suites of 100, over what they get from the echo server.

With --shadow it starts two servers of the shipped model, and gives the time of the one with that
shadow over that of the one without. In interleaved calls, the shadow's own process competes with
both for the cores, so that ratio is the cost within the server. In turns of a few seconds of calls
without a break, only the server with the shadow meets that competition.
"""

import argparse
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np

import roadrank
from roadrank.cli.output import print_table
from roadrank.evaluation.client import Client
from roadrank.protocol.encoding import EncodedRoads, encode_road
from roadrank.simulation.results import simulate

CLIENTS = 8
LOAD_S = 2  # how long the clients keep asking, in each round
LOAD_ROUNDS = 3
LOAD_SUITE_SIZE = 100
HISTORY_SIZE = 200
TIMEOUT_S = 900
SHADOW_START_S = 10  # for its process to import and load everything
SHADOW_REPEATS = 3  # of the usual rounds, since the difference is small
INITIALIZE_ROUNDS = 30
TURN_S = 3
TURN_ROUNDS = 4
CATCH_UP_S = 2  # after a turn, for the shadow to finish its calls


def serve_echo(ports):
    """The least that a Python tool can do: read every test, then send each id back."""

    def prioritize(cases, _context):
        # A test starts with a tag, the length of its id, and the id, which make a whole reply.
        yield from [case[: 2 + case[1]] for case in cases]

    calls = {"Prioritize": grpc.stream_stream_rpc_method_handler(prioritize)}
    handler = grpc.method_handlers_generic_handler("CompetitionTool", calls)
    server = grpc.server(ThreadPoolExecutor(CLIENTS), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    ports.put(port)
    server.wait_for_termination()


def start_echo():
    """Starts the echo server in a process of its own, and returns its address."""
    context = multiprocessing.get_context("spawn")
    ports = context.Queue()
    context.Process(target=serve_echo, args=(ports,), daemon=True).start()
    return f"127.0.0.1:{ports.get(timeout=60)}"


def new_suite(results, size, rng):
    """Each road is scaled at random, so that no tool can answer from a cache."""
    rows = rng.integers(len(results), size=size)
    return [encode_road(results.roads[row] * rng.uniform(0.9, 1.1)) for row in rows]


def prioritize_seconds(clients, results, size, rng):
    """[rounds, clients], after a round that warms up."""
    rounds = np.clip(6000 // size, 3, 100)
    took_s = np.zeros((1 + rounds, len(clients)))
    for round_number in range(len(took_s)):
        suite = new_suite(results, size, rng)
        for index in np.roll(np.arange(len(clients)), round_number):
            took_s[round_number, index] = clients[index].prioritize(suite).took_s
    return took_s[1:]


def count_ordered(address, suite, start_s):
    """How many tests one client gets ordered in the LOAD_S from that time on."""
    client = Client(address, TIMEOUT_S)
    client.prioritize(suite)
    time.sleep(max(start_s - time.time(), 0))
    count = 0
    while time.time() < start_s + LOAD_S:
        client.prioritize(suite)
        count += len(suite)
    return count


def tests_a_second(addresses, suites):
    """[rounds, addresses], after a round that starts the processes."""
    counts = np.zeros((1 + LOAD_ROUNDS, len(addresses)))
    with multiprocessing.get_context("spawn").Pool(CLIENTS) as pool:
        for round_number in range(len(counts)):
            for index, address in enumerate(addresses):
                start_s = time.time() + 1
                jobs = [(address, suite, start_s) for suite in suites]
                counts[round_number, index] = sum(pool.starmap(count_ordered, jobs, chunksize=1))
    return counts[1:] / LOAD_S


def medians(figures):
    """For each server, its median ratio to the last one, and its own median."""
    ratios = figures / figures[:, -1:]
    return zip(np.median(ratios, axis=0), np.median(figures, axis=0), strict=True)


def start_server(stack, *options):
    command = [sys.executable, "-m", "roadrank", "serve", "-p", "0", "--model", "shipped", *options]
    server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(server.terminate)
    return Client(server.stdout.readline().strip(), TIMEOUT_S)


def turn_seconds(clients, suite):
    """[rounds, clients]: the mean time of a call in a turn."""
    mean_s = np.zeros((TURN_ROUNDS, len(clients)))
    for round_number in range(TURN_ROUNDS):
        for index in np.roll(np.arange(len(clients)), round_number):
            time.sleep(CATCH_UP_S)
            end_s = time.time() + TURN_S
            took_s = []
            while time.time() < end_s:
                took_s.append(clients[index].prioritize(suite).took_s)
            mean_s[round_number, index] = np.mean(took_s)
    return mean_s


def initialize_seconds(clients, results, rng):
    """[rounds, clients], after a round that warms up."""
    took_s = np.zeros((1 + INITIALIZE_ROUNDS, len(clients)))
    for round_number in range(len(took_s)):
        history = rng.permutation(len(results))[:HISTORY_SIZE]
        encoded = EncodedRoads(results.roads)[history]
        for index in np.roll(np.arange(len(clients)), round_number):
            took_s[round_number, index] = clients[index].initialize(
                encoded, results.failed[history]
            )
    return took_s[1:]


def measure_shadow(shadow, results, sizes, rng):
    def cell(seconds):
        (ratio, took_s), _ = medians(seconds)
        return f"{ratio:.3f}x ({1000 * took_s:.1f} ms)"

    with ExitStack() as stack:
        shadowed = start_server(stack, "--metrics-port", "0", "--shadow", shadow)
        clients = [shadowed, start_server(stack, "--metrics-port", "0")]
        time.sleep(SHADOW_START_S)
        rows = [["Initialize", cell(initialize_seconds(clients, results, rng)), ""]]
        for size in sizes:
            parts = [prioritize_seconds(clients, results, size, rng) for _ in range(SHADOW_REPEATS)]
            in_turns = turn_seconds(clients, new_suite(results, size, rng))
            rows.append([f"{size} tests", cell(np.concatenate(parts)), cell(in_turns)])
    print_table(["call", "interleaved", "in turns"], rows)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("addresses", nargs="*")
    parser.add_argument("--shadow", metavar="REF", help="measure what this shadow adds to a call")
    parser.add_argument(
        "--data", nargs="+", help="results to take roads from; by default, simulated ones"
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[10, 100, 1000])
    arguments = parser.parse_args()
    if bool(arguments.addresses) == bool(arguments.shadow):
        parser.error("give either addresses or --shadow")
    return arguments


def main():
    arguments = parse_arguments()
    rng = np.random.default_rng(0)
    if arguments.data:
        results = roadrank.read(*arguments.data).results()
    else:
        results = simulate(1000, seed=99)
    if arguments.shadow:
        measure_shadow(arguments.shadow, results, arguments.sizes, rng)
        return
    addresses = [*arguments.addresses, start_echo()]
    clients = [Client(address, TIMEOUT_S) for address in addresses]
    tools = clients[:-1]

    history = rng.permutation(len(results))[:HISTORY_SIZE]
    encoded = EncodedRoads(results.roads)[history]
    columns = {"tool": [tool.name() for tool in tools] + ["echo"]}
    initialize_s = [tool.initialize(encoded, results.failed[history]) for tool in tools]
    columns["Initialize"] = [f"{1000 * took_s:.0f} ms" for took_s in initialize_s] + [""]

    for size in arguments.sizes:
        seconds = prioritize_seconds(clients, results, size, rng)
        columns[f"{size} tests"] = [
            f"{ratio:.2f}x ({1000 * took_s:.1f} ms)" for ratio, took_s in medians(seconds)
        ]

    suites = [new_suite(results, LOAD_SUITE_SIZE, rng) for _ in range(CLIENTS)]
    rates = tests_a_second(addresses, suites)
    columns[f"{CLIENTS} clients"] = [
        f"{ratio:.2f} ({rate:,.0f} a second)" for ratio, rate in medians(rates)
    ]
    print_table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


if __name__ == "__main__":
    main()
