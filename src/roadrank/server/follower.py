"""Keeps the server on the model that its reference stands for, as champions come and go."""

import logging
import os
import re
import threading
from collections.abc import Callable

from roadrank.errors import UserError
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.registry import location
from roadrank.registry.refs import (
    SHIPPED,
    Registered,
    ResolvedModel,
    UnknownName,
    parse,
    resolve,
    resolve_or_start,
)
from roadrank.results.conditions import UNKNOWN, SetUp
from roadrank.results.selection import choose_set_up
from roadrank.results.testset import TestSet

log = logging.getLogger(__name__)

# Set by judgement: a promotion or rollback shows at once to a person, and a poll is a few queries.
POLL_S = 1.0


def reason_of(error: Exception) -> str:
    """Without the address of any object, which would make each repeat of an error look new."""
    return re.sub(r" at 0x\w+", "", str(error)) or type(error).__name__


class Follower:
    """`ranker` is the model to serve, under the set-up and with the starting history."""

    def __init__(
        self,
        ref: str | None,
        model_name: str,
        objective: str,
        history: TestSet | None = None,
        set_up: SetUp = UNKNOWN,
        software: str = "",
        branch: str = "",
    ) -> None:
        """Loads the first model. A failure is an error here, and only a warning later.

        `set_up`, `software` and `branch` are what the user stated. They decide which results of
        the history count.
        """
        self._ref = ref
        self._model_name = model_name
        self._objective = objective
        self._history = history.results() if history else None
        self._set_up = choose_set_up(set_up, history=self._history, branch=branch)
        self._software = software
        self._branch = branch
        self._had_registry = location.exists()
        # A pooled connection would go on reading a SQLite file that has been replaced.
        os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
        self._is_in_registry = ref is None or isinstance(parse(ref, model_name), Registered)
        self._source = resolve_or_start(ref, model_name)
        self.ranker = self._prepare(self._source)
        self.last_error: str | None = None  # why the last poll failed, if it did

    def start(self, switch_to: Callable[[Ranker], None]) -> threading.Event:
        """Starts the thread that passes on each new ranker. The event ends that thread."""
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(POLL_S):
                if self.poll():
                    switch_to(self.ranker)

        if self._is_in_registry:
            threading.Thread(target=follow, name="follower", daemon=True).start()
        return stop

    def poll(self) -> bool:
        """Reads the registry once. True if `ranker` is now a new one, checked and warmed up."""
        old_label = self._source.label
        try:
            source = self._resolve()
            has_changed = source != self._source
            if has_changed:
                self.ranker = self._prepare(source)
                self._source = source
        except Exception as error:  # whatever the registry does, the current model goes on serving
            self._warn_once(error)
            return False
        if has_changed:
            replaced = "another file of that name" if source.label == old_label else old_label
            log.info("Now serving %s, in place of %s", self.ranker.title, replaced)
        elif self.last_error:
            log.info("The registry can be read again; still serving %s", old_label)
        self.last_error = None
        return has_changed

    def _warn_once(self, error: Exception) -> None:
        message = reason_of(error)
        if message != self.last_error:
            log.warning("Still serving %s, because %s", self._source.label, message)
        self.last_error = message

    def _resolve(self) -> ResolvedModel:
        """Checks the registry before and after, since it can be removed at any moment.

        Without a registry the reference would resolve to the shipped model, in silence.
        """
        self._check_registry()
        try:
            return resolve(self._ref, self._model_name)
        except UnknownName:  # nothing has been registered under this name yet
            return resolve(SHIPPED)
        finally:
            self._check_registry()

    def _check_registry(self) -> None:
        if location.exists():
            self._had_registry = True
        elif self._had_registry:
            raise UserError(f"the registry at {location.uri()} is gone")

    def _prepare(self, source: ResolvedModel) -> Ranker:
        ranker = Ranker.of(Model.load(source)).with_objective(self._objective)
        ranker = ranker.under(self._set_up)
        if self._history is None:
            return ranker
        return ranker.with_history(self._history, self._software, self._branch)
