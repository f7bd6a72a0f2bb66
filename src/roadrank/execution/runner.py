"""Running tests through the user's command, which is started anew for each."""

import contextlib
import json
import subprocess
import tempfile
import threading
from abc import ABC, abstractmethod
from pathlib import Path

from roadrank.execution.answers import Output, RunnerAnswer, read_answer
from roadrank.execution.processes import POLL_S, RunnerCommand, kill_process_tree, take_end
from roadrank.execution.scheduler import Test
from roadrank.results.result import NO_RESULT


class TestFile:
    """The file that a runner reads its test from, and may write its result into."""

    __test__ = False  # not a class for pytest to collect

    def __init__(self, folder: str, test: Test) -> None:
        self.test_id = test.id
        self.path = Path(folder, "test.json")  # SDC-Scissor loads only names with "test" in them
        self._contents = json.dumps({"test_id": test.id, "road_points": test.road_points}).encode()
        self.path.write_bytes(self._contents)

    def written(self) -> bytes | None:
        """None if the runner has left the file as it was, or removed it."""
        contents = self.path.read_bytes() if self.path.exists() else None
        return None if contents == self._contents else contents


class Runner(ABC):
    """One job's simulator. It runs one test at a time, on any thread."""

    def __init__(self, command: RunnerCommand, job: int) -> None:
        self._command = command
        self.job = job
        self.is_starting = False  # whether this run includes a start that later runs are spared

    def run(self, test: Test, stop: threading.Event) -> RunnerAnswer:
        """Setting `stop` ends the runner. A verdict that it had given by then still counts."""
        with tempfile.TemporaryDirectory(prefix="roadrank-", ignore_cleanup_errors=True) as folder:
            file = TestFile(folder, test)  # a full disk is no error of the test's
            try:
                return self._run_file(file, stop)
            except (OSError, ValueError) as error:
                return RunnerAnswer(NO_RESULT, error=str(error))

    @abstractmethod
    def _run_file(self, file: TestFile, stop: threading.Event) -> RunnerAnswer: ...

    @abstractmethod
    def close(self) -> None:
        """Ends any process that is left."""


class OneTestRunner(Runner):
    def _run_file(self, file: TestFile, stop: threading.Event) -> RunnerAnswer:
        values = {
            "id": file.test_id,
            "path": str(file.path),
            "folder": str(file.path.parent),
            "job": str(self.job),
        }
        # Files, not pipes: a pipe would stay open as long as a simulator that the runner started.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            child = self._command.start(values, subprocess.DEVNULL, stdout, stderr)
            try:
                while child.returncode is None and not stop.is_set():
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        child.wait(POLL_S)
                # Before the kill, since what a runner says as it is killed is no verdict.
                output = Output(take_end(stdout), take_end(stderr))
                answer = read_answer(file.written(), output, child.returncode)
                return answer._replace(was_stopped=child.returncode is None)
            finally:
                if child.returncode is None:
                    kill_process_tree(child)

    def close(self) -> None:
        """No process outlasts its test."""
