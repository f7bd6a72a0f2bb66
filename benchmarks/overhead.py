"""What `execute --keep-alive` itself costs for each test, with a runner that answers at once.

    python benchmarks/overhead.py [TESTS]

The whole command is timed, with its start, on a first night and on the night after a new version.
The record is a new SQLite file, or the database that ROADRANK_RESULTS_URI names.
"""

import json
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from roadrank.cli.output import print_table
from roadrank.results import store
from roadrank.simulation.results import simulate

TESTS = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
# One test in five fails, and the same ones on both nights.
RUNNER = """
import sys, zlib
for line in sys.stdin:
    with open(line.strip(), "rb") as file:
        print("PASS" if zlib.crc32(file.read(64)) % 5 else "FAIL")
"""


def processor_s():
    """Of the commands that have ended, runners included. Windows does not report it."""
    times = os.times()
    return times.children_user + times.children_system


def night(folder, model_name, software):
    command = [sys.executable, "-m", "roadrank", "execute", "suite.parquet", "--keep-alive"]
    command += ["--command", shlex.join([sys.executable, "-c", RUNNER]), "--json"]
    command += ["--software", software, "--model-name", model_name, "--model", "shipped"]
    started_s = time.perf_counter()
    processor_before_s = processor_s()
    ended = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    elapsed_s = time.perf_counter() - started_s
    used_s = processor_s() - processor_before_s
    if ended.returncode not in (0, 1):
        sys.exit(ended.stderr.decode()[-1000:])
    runs = json.loads(ended.stdout)["runs"]
    return [software, f"{runs:,}", f"{1000 * elapsed_s / runs:.1f}", f"{1000 * used_s / runs:.1f}"]


def main():
    model_name = f"overhead-{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory() as folder:
        store.write(simulate(TESTS, seed=0), Path(folder, "suite.parquet"))
        rows = [night(folder, model_name, software) for software in ("v1", "v2")]
    print_table(["Version", "Runs", "Elapsed ms a test", "Processor ms a test"], rows)


if __name__ == "__main__":
    main()
