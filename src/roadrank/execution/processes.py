"""Starting the user's command with no shell, and ending it with all that it started."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from typing import IO

from roadrank.errors import UserError, require
from roadrank.execution.answers import plain_text
from roadrank.results.recorded import OUTPUT_CHARACTERS
from roadrank.text.escaping import split_words

# Both set by judgement. Neither affects an outcome.
POLL_S = 0.1  # how late a stop may be noticed
_GRACE_S = 2.0  # for a runner to close its simulator, between SIGTERM and SIGKILL

TAIL_BYTES = 4 * OUTPUT_CHARACTERS  # UTF-8 takes up to four bytes for a character

_PLACEHOLDER = re.compile(r"\{(id|path|folder|job)\}")
_BATCH_FILE_SYNTAX = re.compile(r'[&|<>^%!"()\r\n]')
# Without a terminal, Python would hold back a verdict, and on Windows misread a path's accents.
_FOR_PYTHON_RUNNERS = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}

# Ctrl-C must reach only us, or the runner's death would be recorded as its test's error.
if sys.platform == "win32":
    _CREATION_FLAGS = subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _CREATION_FLAGS = 0


class RunnerCommand:
    def __init__(self, text: str) -> None:
        self._words = split_words(text)
        require(bool(self._words), "--command is empty; give the program that runs a test")
        program = self._words[0]
        if "{job}" not in program and not shutil.which(program):
            raise UserError(
                f"--command starts with {program!r}, which is no program that can be run; "
                "check its path, and put a script's interpreter first, as in `python run.py`"
            )
        self.placeholders = {name for word in self._words for name in _PLACEHOLDER.findall(word)}

    def start(
        self, values: Mapping[str, str], stdin: int, stdout: int | IO[bytes], stderr: IO[bytes]
    ) -> "subprocess.Popen[bytes]":
        """`values` replace the placeholders."""
        return subprocess.Popen(
            self._arguments(values),
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env={**_FOR_PYTHON_RUNNERS, **os.environ},
            start_new_session=True,
            creationflags=_CREATION_FLAGS,
        )

    def _arguments(self, values: Mapping[str, str]) -> list[str]:
        arguments = [_PLACEHOLDER.sub(lambda match: values[match[1]], w) for w in self._words]
        program = shutil.which(arguments[0]) or arguments[0]
        is_batch_file = sys.platform == "win32" and program.lower().endswith((".bat", ".cmd"))
        if is_batch_file and "id" in self.placeholders and _BATCH_FILE_SYNTAX.search(values["id"]):
            raise ValueError(
                "Windows runs a batch file in a shell, which would take part of this id as code; "
                "use {path} in place of {id}"
            )
        return [program, *arguments[1:]]


def kill_process_tree(child: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
        child.kill()
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(_GRACE_S)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def take_end(file: IO[bytes]) -> str:
    """The end of what a process has printed into the file, which is left empty for what follows."""
    size = file.seek(0, os.SEEK_END)
    if not size:
        return ""
    file.seek(max(size - TAIL_BYTES, 0))
    printed = file.read(TAIL_BYTES)
    file.seek(0)
    file.truncate()
    return plain_text(printed)
