"""A runner that stays alive: it reads a path a line, and ends each test with a verdict's line."""

import contextlib
import os
import queue
import subprocess
import tempfile
import threading
from pathlib import Path

from roadrank.errors import require
from roadrank.execution.answers import (
    VERDICTS,
    Output,
    RunnerAnswer,
    last_line,
    plain_text,
    read_answer,
)
from roadrank.execution.processes import (
    POLL_S,
    TAIL_BYTES,
    RunnerCommand,
    kill_process_tree,
    take_end,
)
from roadrank.execution.runner import Runner, TestFile

# For a runner to close its simulator once its stdin has ended. Set by judgement: the CPS pipeline
# sleeps for 2 s as it closes BeamNG.
_CLOSING_S = 10.0


class KeepAliveRunner(Runner):
    """Its process is started again for the next test if it has died or had to be stopped."""

    def __init__(self, command: RunnerCommand, job: int) -> None:
        require(
            command.placeholders <= {"job"},
            "with --keep-alive, the command reads each test's path from stdin, "
            "so it cannot take {id}, {path} or {folder}",
        )
        super().__init__(command, job)
        self._process: _Process | None = None

    def _run_file(self, file: TestFile, stop: threading.Event) -> RunnerAnswer:
        self.is_starting = self._process is None
        if self._process is None:
            self._process = _Process(self._command, self.job)
        process = self._process

        output = process.ask(file.path, stop)
        if output is not None:
            answer = read_answer(file.written(), output, exit_code=None)
            return answer._replace(included_start=self.is_starting)

        exit_code = process.child.poll()
        try:
            answer = read_answer(file.written(), process.unfinished_output(), exit_code)
        finally:
            self._process = None
            was_path_read = process.kill()
        if not (was_path_read or self.is_starting or stop.is_set()):
            return self._run_file(file, stop)  # it died after the test before, and not of this one
        return answer._replace(was_stopped=exit_code is None, included_start=self.is_starting)

    def close(self) -> None:
        if self._process is not None:
            self._process.kill(after_s=_CLOSING_S)
            self._process = None


class _Process:
    """A thread reads its stdout, since Windows cannot wait on a pipe with a time-out."""

    def __init__(self, command: RunnerCommand, job: int) -> None:
        with contextlib.ExitStack() as files:
            # We keep the runner's end of its stdin too, to see afterwards what it left unread.
            read_end, write_end = os.pipe()
            self._unread = files.enter_context(os.fdopen(read_end, "rb", buffering=0))
            self._stdin = files.enter_context(os.fdopen(write_end, "wb", buffering=0))
            self._stderr = files.enter_context(tempfile.TemporaryFile(buffering=0))
            self.child = command.start({"job": str(job)}, read_end, subprocess.PIPE, self._stderr)
            self._files = files.pop_all()

        self._log = b""  # the end of its stdout since the last verdict
        self._finished_logs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._read_stdout, daemon=True).start()

    def ask(self, path: Path, stop: threading.Event) -> Output | None:
        """Its output up to the verdict. None if it died or `stop` was set before there was one."""
        while not self._finished_logs.empty():  # a verdict that it repeated is not this test's
            self._finished_logs.get()
        self._stdin.write(os.fsencode(path) + b"\n")
        while True:
            # After its death there is one more wait, for lines that are still in the pipe.
            is_over = self.child.poll() is not None or stop.is_set()
            with contextlib.suppress(queue.Empty):
                log = self._finished_logs.get(timeout=POLL_S)
                return Output(plain_text(log), take_end(self._stderr))
            if is_over:
                return None

    def unfinished_output(self) -> Output:
        return Output(plain_text(self._log), take_end(self._stderr))

    def kill(self, after_s: float = 0) -> bool:
        """Ends it and all that it started. Gives whether it had read every path."""
        with self._files:
            self._stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.child.wait(after_s)
            kill_process_tree(self.child)
            return not self._unread.read()

    def _read_stdout(self) -> None:
        assert self.child.stdout is not None
        with self.child.stdout as stdout:
            while line := stdout.readline(TAIL_BYTES):
                self._log = (self._log + line)[-TAIL_BYTES:]
                if last_line(plain_text(line)) in VERDICTS:
                    finished_log = self._log
                    self._log = b""
                    self._finished_logs.put(finished_log)
