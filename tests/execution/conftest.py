import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import competition_tests, is_running, wait_until, write_json


class Scripted:
    """A suite of the tests t0, t1 and so on, and scripted_runner.py to run it."""

    def __init__(self, cli, results):
        self._cli = cli
        self._results = results
        self.write_suite(12)
        self.plan({})

    def write_suite(self, count):
        self.ids = [f"t{number}" for number in range(count)]
        self.tests = replace(self._results.take(np.arange(count)), ids=np.array(self.ids, object))
        write_json("suite.json", competition_tests(self.tests))

    def plan(self, steps_of_id):
        write_json("plan.json", steps_of_id)

    def arguments(self, keep_alive=True):
        script = Path(__file__).with_name("scripted_runner.py")
        command = shlex.join([sys.executable, "-S", str(script)])
        if keep_alive:
            return ["execute", "suite.json", "--json", "--command", command, "--keep-alive"]
        return ["execute", "suite.json", "--json", "--command", f"{command} {{path}}"]

    def night(self, *options, keep_alive=True, code=0):
        """The report, with its tests by id as `test`."""
        for name in ("ran", "starts"):
            Path(name).unlink(missing_ok=True)
        ended = self._cli(*self.arguments(keep_alive), *options, code=code)
        tests = {test["id"]: test for test in ended.json["tests"]}
        return ended.json | {"test": tests, "stderr": ended.err}

    def order(self):
        """Of a first night in which all pass."""
        self.night("--model-name", "rehearsal")
        return self.lines("ran")

    def lines(self, name):
        return Path(name).read_text().splitlines() if Path(name).exists() else []

    def assert_all_ended(self):
        pids = self.lines("starts") + self.lines("simulators")
        wait_until(lambda: not any(map(is_running, pids)), seconds=10)


@pytest.fixture
def scripted(cli, results):
    return Scripted(cli, results)
