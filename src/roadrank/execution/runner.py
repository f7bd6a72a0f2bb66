"""Running one test through the user's command, with no shell."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, NamedTuple

from roadrank.errors import UserError, require
from roadrank.execution.execution import Test
from roadrank.results.readers import json_tests
from roadrank.results.testset import FAILED, NO_RESULT
from roadrank.text.escaping import split_words

# All set by judgement. None of them affects an outcome.
_POLL_S = 0.1  # how late a stop or a time-out may be noticed
_GRACE_S = 2.0  # for a runner to close its simulator, between SIGTERM and SIGKILL
_TAIL_BYTES = 4096  # of the output, in which its last line is looked for
_QUOTED_STDOUT_CHARACTERS = 80  # in an error message, which should stay a few lines long
_QUOTED_STDERR_CHARACTERS = 280

_PLACEHOLDER = re.compile(r"\{(id|path|folder|job)\}")
_BATCH_FILE_SYNTAX = re.compile(r'[&|<>^%!"()\r\n]')


class RunnerAnswer(NamedTuple):
    failed: bool | None  # None for an error
    duration_s: float | None = None
    error: str = ""


class Runner:
    def __init__(self, command: str, timeout_s: float) -> None:
        self._words = split_words(command)
        require(bool(self._words), "--command is empty")
        program = self._words[0]
        if "{job}" not in program and not shutil.which(program):
            raise UserError(
                f"--command starts with {program!r}, which is no program that can be run"
            )
        self._timeout_s = timeout_s
        self.stopping = threading.Event()

    def run(self, test: Test, job: int) -> RunnerAnswer | None:
        """None if `stopping` was set before the run ended. Safe to call from several threads."""
        with tempfile.TemporaryDirectory(prefix="roadrank-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, "test.json")  # SDC-Scissor loads only files with "test" in the name
            contents = {"test_id": test.id, "road_points": test.road_points}
            path.write_text(json.dumps(contents), encoding="ascii")
            values = {"id": test.id, "path": str(path), "folder": folder, "job": str(job)}
            try:
                return self._run_command(self._arguments(values), path)
            except (OSError, ValueError) as error:
                return RunnerAnswer(None, error=str(error))

    def _arguments(self, values: dict[str, str]) -> list[str]:
        arguments = [_PLACEHOLDER.sub(lambda match: values[match[1]], w) for w in self._words]
        program = shutil.which(arguments[0]) or arguments[0]
        is_batch_file = sys.platform == "win32" and program.lower().endswith((".bat", ".cmd"))
        takes_id = any("{id}" in word for word in self._words)
        if is_batch_file and takes_id and _BATCH_FILE_SYNTAX.search(values["id"]):
            raise ValueError(
                "Windows runs a batch file in a shell, which would take part of this id as code"
            )
        return [program, *arguments[1:]]

    def _run_command(self, arguments: list[str], test_file: Path) -> RunnerAnswer | None:
        # Files, not pipes: a pipe would stay open as long as a simulator that the runner started.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            with subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            ) as child:
                if not self._ends_in_time(child):
                    _kill_process_tree(child)
                    if self.stopping.is_set():
                        return None
                    return RunnerAnswer(None, error=f"no end after {self._timeout_s:g} s")
            complaint = _last_line(stderr)[:_QUOTED_STDERR_CHARACTERS]
            how_it_ended = f"exit code {child.returncode}; {complaint}".removesuffix("; ")
            return _read_answer(test_file, _last_line(stdout), how_it_ended)

    def _ends_in_time(self, child: "subprocess.Popen[bytes]") -> bool:
        deadline_s = time.monotonic() + self._timeout_s
        while not self.stopping.is_set() and time.monotonic() < deadline_s:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(min(_POLL_S, self._timeout_s))
                return True
        return False


def _kill_process_tree(child: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
        child.kill()
        return
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(child.pid, signal.SIGTERM)
        child.wait(_GRACE_S)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)


def _read_answer(test_file: Path, last_line: str, how_it_ended: str) -> RunnerAnswer:
    """The outcome that the runner wrote into the test's file, or else the one that it printed."""
    outcome = duration_s = None
    if test_file.exists():
        outcome, duration_s = json_tests.result_in(test_file.read_bytes())
    if outcome == NO_RESULT:
        problem = "the runner wrote that the test has no result"
    elif outcome is not None:
        return RunnerAnswer(outcome == FAILED, duration_s)
    elif last_line.upper() in ("PASS", "FAIL"):
        return RunnerAnswer(last_line.upper() == "FAIL", duration_s)
    else:
        printed = last_line[:_QUOTED_STDOUT_CHARACTERS]
        problem = f"no outcome in its file, and the last line printed is {printed!r}"
    return RunnerAnswer(None, error=f"{problem} ({how_it_ended})")


def _last_line(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - _TAIL_BYTES, 0))
    lines = file.read().decode("utf-8-sig", "replace").strip().splitlines()
    return lines[-1].strip() if lines else ""
