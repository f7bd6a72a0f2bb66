"""Prioritize time over an echo server's, for any tools on any addresses.

    python benchmarks/serving.py HOST:PORT... [--data FILE...] [--sizes N...]

Each round sends every tool and the echo server the same suite of roads never sent before, in a rotating order, after
one Initialize with 200 results. A figure is the median over rounds of the tool's time over the echo's.
"""

import argparse
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

import roadrank
from roadrank.cli.output import print_table
from roadrank.evaluation.client import Tool
from roadrank.protocol.encoding import EncodedRoads, encode_road
from roadrank.simulation.results import simulate


def serve_echo(ports):
    """The least that a Python tool can do: read every test, then send each id back."""

    def prioritize(cases, _context):
        yield from [case[: 2 + case[1]] for case in cases]

    calls = {"Prioritize": grpc.stream_stream_rpc_method_handler(prioritize)}
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("CompetitionTool", calls)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    ports.put(port)
    server.wait_for_termination()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("addresses", nargs="+")
    parser.add_argument("--data", nargs="+", help="results to take roads from; by default, simulated ones")
    parser.add_argument("--sizes", nargs="+", type=int, default=[10, 100, 1000])
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    pool = roadrank.read(*arguments.data).results() if arguments.data else simulate(1000, seed=99)

    context = multiprocessing.get_context("spawn")
    ports = context.Queue()
    context.Process(target=serve_echo, args=(ports,), daemon=True).start()
    tools, history = [Tool(address, 900) for address in arguments.addresses], rng.permutation(len(pool))[:200]
    oracles = EncodedRoads(pool.roads)[history], pool.failed[history]
    rows = [[tool.name(), f"{1000 * tool.initialize(*oracles):.0f} ms"] for tool in tools] + [["echo", ""]]
    tools.append(Tool(f"127.0.0.1:{ports.get(timeout=60)}", 900))
    for size in arguments.sizes:
        took_s = np.zeros((1 + min(max(6000 // size, 3), 100), len(tools)))
        for number, times in enumerate(took_s):
            suite = [encode_road(pool.roads[row] * rng.uniform(0.9, 1.1)) for row in rng.integers(len(pool), size=size)]
            for which in np.roll(np.arange(len(tools)), number):
                times[which] = tools[which].prioritize(suite).took_s
        for row, column in zip(rows, took_s[1:].T, strict=True):  # the first round warms up
            row.append(f"{np.median(column / took_s[1:, -1]):.2f}x ({1000 * np.median(column):.1f} ms)")
    print_table(["tool", "Initialize", *(f"{size} tests" for size in arguments.sizes)], rows)


if __name__ == "__main__":
    main()
