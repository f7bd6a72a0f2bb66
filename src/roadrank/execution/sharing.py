"""One execution's share of a suite that others may be running under the same condition."""

import atexit
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from roadrank.arrays import Bools
from roadrank.errors import UserError
from roadrank.results.claims import Worker, claim_key
from roadrank.results.conditions import Condition
from roadrank.results.recorded import Prediction
from roadrank.results.result import Result

_CLOSING_WAIT_S = 2.0  # by judgement: far longer than one transaction takes


class SuiteShare:
    """It joins the condition's pool at its first claim, and leaves when it is closed or dropped."""

    def __init__(self, model_name: str, condition: Condition, tests: Sequence[Result]) -> None:
        self._model_name = model_name
        self._condition = condition
        self._keys = [claim_key(test) for test in tests]
        self._worker: Worker | None = None
        # These have a row for each test, and are as of the last `refresh`.
        self.claimed = np.zeros(len(tests), bool)
        self.running_elsewhere = np.zeros(len(tests), bool)
        self._finished_elsewhere = np.zeros(len(tests), bool)

    @property
    def taken_by_others(self) -> Bools:
        return self._finished_elsewhere | self.running_elsewhere

    def claim(self, row: int) -> bool:
        """Whether the test is ours to run. One that we have run stays ours, for a rerun."""
        if self.claimed[row] or self._joined().claim(self._keys[row]):
            self.claimed[row] = True
            return True
        self.refresh()
        return False

    def record(self, row: int, run: Result, prediction: Prediction, output: str) -> None:
        self._joined().record(self._keys[row], run, prediction, output)

    def refresh(self) -> None:
        """Learns what the others have taken, and what a dead one has given back."""
        if self._worker is None:
            return
        taken = self._worker.taken()
        self._finished_elsewhere |= self._unclaimed_among(taken.finished)
        self.running_elsewhere = self._unclaimed_among(taken.running)

    def close(self) -> None:
        if self._worker is None:
            return
        with suppress(UserError):  # a report is wanted even if the record has failed
            self.refresh()
        self._worker.close()
        self._worker = None

    def _unclaimed_among(self, keys: set[str]) -> Bools:
        return np.array([key in keys for key in self._keys]) & ~self.claimed

    def _joined(self) -> Worker:
        if self._worker is None:
            self._worker = Worker(self._model_name, self._condition)
            weakref.finalize(self, _close_dropped, self._worker).atexit = False
            atexit.register(self._worker.close)
        return self._worker


def _close_dropped(worker: Worker) -> None:
    """On another thread, since garbage may be collected while this one has the record locked."""
    atexit.unregister(worker.close)
    closing = threading.Thread(target=worker.close, daemon=True)
    closing.start()
    closing.join(_CLOSING_WAIT_S)
