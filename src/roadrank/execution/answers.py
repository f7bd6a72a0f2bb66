"""How a run ended, from what its runner wrote and printed."""

import math
import re
from typing import NamedTuple

from roadrank.results.readers import json_tests
from roadrank.results.recorded import OUTPUT_CHARACTERS
from roadrank.results.result import FAILED, NO_RESULT, PASSED

VERDICTS = {"PASS": PASSED, "FAIL": FAILED, "ERROR": NO_RESULT}

# Of the output, in an error message. Set by judgement: the message should stay a few lines long.
_QUOTED_STDOUT_CHARACTERS = 80
_QUOTED_CAUSE_CHARACTERS = 280

# ECMA-48's control sequences, such as colours, and the choice of character set in `tput sgr0`
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([0-~])")


class RunnerAnswer(NamedTuple):
    """What is unknown is NaN or empty."""

    outcome: int  # NO_RESULT for an error
    duration_s: float = math.nan
    error: str = ""
    min_oob_distance_m: float = math.nan
    max_oob_share: float = math.nan
    trajectory: bytes = b""  # see results/trajectories.py
    simulated: bool = False  # a stand-in drove it, and no simulator
    output: str = ""
    was_stopped: bool = False  # the runner did not end the test by itself
    included_start: bool = False  # it was the first test of a runner that is kept alive

    @property
    def shows_pace(self) -> bool:
        """Whether the elapsed time is that of the test alone."""
        return not (self.was_stopped or self.included_start)

    @property
    def kept_output(self) -> str:
        """For the record and the report: nothing of a pass, and an error's cause at the end."""
        if self.outcome == PASSED:
            return ""
        return f"{self.output}\n{self.error}".strip("\n")[-OUTPUT_CHARACTERS:]


class Output(NamedTuple):
    """The end of what a runner printed during one test, as plain text."""

    stdout: str
    stderr: str

    def joined(self) -> str:
        """Within the record's limit. A long stream leaves at least half of it to the other."""
        stdout_room = max(OUTPUT_CHARACTERS // 2, OUTPUT_CHARACTERS - len(self.stderr) - 1)
        stdout = self.stdout[-stdout_room:]
        stderr_room = OUTPUT_CHARACTERS - len(stdout) - 1
        stderr = self.stderr[max(len(self.stderr) - stderr_room, 0) :]
        return f"{stdout}\n{stderr}".strip("\n")


def plain_text(printed: bytes) -> str:
    """Without colours, and with \\n for each kind of line end."""
    text = _TERMINAL_CODE.sub("", printed.decode("utf-8-sig", "replace"))
    return "\n".join(text.splitlines()).rstrip()


def last_line(text: str) -> str:
    return text.rpartition("\n")[2].strip()


def read_answer(written: bytes | None, output: Output, exit_code: int | None) -> RunnerAnswer:
    """The outcome that the runner wrote into the test's file, or else the one that it printed.

    `written` is None if it left the file as it was, and `exit_code` if it is still running.
    """
    log, _, printed = output.stdout.rpartition("\n")
    printed = printed.strip()
    verdict = VERDICTS.get(printed.upper())
    answer = RunnerAnswer(NO_RESULT, output=output.joined())

    if written is not None:
        try:
            run, has_verdict = json_tests.written_run(written)
        except ValueError as error:
            return answer._replace(error=str(error))
        if has_verdict:
            verdict = run.outcome
        answer = answer._replace(
            duration_s=run.duration_s,
            min_oob_distance_m=run.min_oob_distance_m,
            max_oob_share=run.max_oob_share,
            trajectory=run.trajectory,
            simulated=run.simulated,
        )
    if verdict in (PASSED, FAILED):
        return answer._replace(outcome=verdict)

    if verdict == NO_RESULT:
        problem = "the runner reported an error or an invalid test"
        cause = last_line(log) or last_line(output.stderr)
    else:
        quoted = printed[:_QUOTED_STDOUT_CHARACTERS]
        problem = "the runner printed no PASS or FAIL"
        if printed:
            problem = f"the runner's last line was {quoted!r}, and not PASS or FAIL"
        cause = last_line(output.stderr)
    parts = [problem]
    if exit_code:
        parts.append(f"exit code {exit_code}")
    if cause:
        parts.append(cause[:_QUOTED_CAUSE_CHARACTERS])
    return RunnerAnswer(NO_RESULT, error="; ".join(parts), output=answer.output)
