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

from roadrank.errors import require
from roadrank.execution.execution import Test
from roadrank.results.readers import json_tests
from roadrank.results.testset import FAILED, NO_RESULT
from roadrank.text.escaping import split_words

_POLL_S = 0.1
_TAIL_BYTES = 4096


class Result(NamedTuple):
    failed: bool | None  # None for an error
    duration_s: float | None = None
    error: str = ""


class Runner:
    def __init__(self, command: str, timeout_s: float) -> None:
        self._words = split_words(command)
        require(bool(self._words), "--command is empty")
        found = "{job}" in self._words[0] or shutil.which(self._words[0])
        require(
            bool(found),
            f"--command starts with {self._words[0]!r}, which is no program that can be run",
        )
        self._timeout_s = timeout_s
        self.stopping = threading.Event()

    def run(self, test: Test, job: int) -> Result | None:
        """None if `stopping` was set first. Safe to call from several threads."""
        with (
            tempfile.TemporaryDirectory(prefix="roadrank-", ignore_cleanup_errors=True) as folder,
            tempfile.TemporaryFile() as out,  # a pipe would stay open while a simulator that the runner started does
            tempfile.TemporaryFile() as err,
        ):
            path = Path(
                folder, "test.json"
            )  # SDC-Scissor loads only files with "test" in their name
            path.write_text(
                json.dumps({"test_id": test.id, "road_points": test.road_points}), encoding="ascii"
            )
            try:
                arguments = self._arguments(
                    {"id": test.id, "path": str(path), "folder": folder, "job": str(job)}
                )
                with subprocess.Popen(
                    arguments,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,
                ) as child:
                    if not self._finishes(child):
                        _end(child)
                        return (
                            None
                            if self.stopping.is_set()
                            else Result(None, error=f"no end after {self._timeout_s:g} s")
                        )
                return _result(
                    path,
                    _last_line(out),
                    f"exit code {child.returncode}; {_last_line(err)}"[:300].strip("; "),
                )
            except (OSError, ValueError) as error:
                return Result(None, error=str(error))

    def _arguments(self, values: dict[str, str]) -> list[str]:
        arguments = [
            re.sub(r"\{(id|path|folder|job)\}", lambda match: values[match[1]], word)
            for word in self._words
        ]
        arguments[0] = shutil.which(arguments[0]) or arguments[0]
        is_batch_file = sys.platform == "win32" and arguments[0].lower().endswith((".bat", ".cmd"))
        if (
            is_batch_file
            and any("{id}" in word for word in self._words)
            and re.search(r'[&|<>^%!"()\r\n]', values["id"])
        ):
            raise ValueError(
                "Windows runs a batch file in a shell, which would take part of this id as code"
            )
        return arguments

    def _finishes(self, child: "subprocess.Popen[bytes]") -> bool:
        deadline_s = time.monotonic() + self._timeout_s
        while not self.stopping.is_set() and time.monotonic() < deadline_s:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(min(_POLL_S, self._timeout_s))
                return True
        return False


def _end(child: "subprocess.Popen[bytes]") -> None:
    """With all that it has started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
        child.kill()
        return
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(child.pid, signal.SIGTERM)
        child.wait(2)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)


def _result(path: Path, last_line: str, ending: str) -> Result:
    outcome, duration_s = json_tests.result_in(path.read_bytes()) if path.exists() else (None, None)
    if outcome == NO_RESULT:
        return Result(None, error=f"the runner wrote that the test has no result ({ending})")
    if outcome is not None:
        return Result(outcome == FAILED, duration_s)
    if last_line.upper() in ("PASS", "FAIL"):
        return Result(last_line.upper() == "FAIL", duration_s)
    return Result(
        None,
        error=f"no outcome in its file, and the last line printed is {last_line[:80]!r} ({ending})",
    )


def _last_line(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return (file.read().decode("utf-8-sig", "replace").strip().splitlines() or [""])[-1].strip()
