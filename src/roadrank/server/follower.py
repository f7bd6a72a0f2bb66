"""Keeps the server on the model that its reference stands for."""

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
    Source,
    UnknownName,
    parse,
    resolve,
    resolve_or_start,
)
from roadrank.results.conditions import UNKNOWN, SetUp
from roadrank.results.testset import TestSet

log = logging.getLogger(__name__)

POLL_S = 1.0


class Follower:
    def __init__(
        self,
        ref: str | None,
        model_name: str,
        objective: str,
        history: TestSet | None = None,
        set_up: SetUp = UNKNOWN,
    ) -> None:
        """Loads the first model. Unlike later on, any trouble here is an error."""
        self._ref, self._model_name, self._objective, self._set_up = (
            ref,
            model_name,
            objective,
            set_up,
        )
        self._history = history.results() if history else None
        self._had_registry = location.exists()
        # A pooled connection would go on reading a SQLite file that has been replaced.
        os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
        self.trouble: str | None = None
        self._moves = ref is None or isinstance(parse(ref, model_name), Registered)
        self._source = resolve_or_start(ref, model_name)
        self.ranker = self._prepare(self._source)

    def follow(self, swap: Callable[[Ranker], None], stop: threading.Event) -> None:
        while self._moves and not stop.wait(POLL_S):
            if self.poll():
                swap(self.ranker)

    def poll(self) -> bool:
        """Whether there is a new ranker, loaded, checked and warm."""
        before, serving = self._source, self._source.label
        try:
            if (source := self._resolve()) != before:
                self.ranker, self._source = self._prepare(source), source
                replaced = "another file of that name" if source.label == serving else serving
                log.info("Now serving %s, in place of %s", self.ranker.title, replaced)
            elif self.trouble:
                log.info("The registry is in order again; still serving %s", serving)
            self.trouble = None
        except Exception as error:  # whatever the registry does, the current model goes on serving
            trouble = re.sub(
                r" at 0x\w+", "", str(error)
            )  # an object's address differs from poll to poll
            if trouble != self.trouble:
                log.warning("Still serving %s, because %s", serving, trouble)
            self.trouble = trouble
        return self._source != before

    def _resolve(self) -> Source:
        """The registry can go at any moment, and a reference would then stand for the shipped model."""
        self._check_registry()
        try:
            return resolve(self._ref, self._model_name)
        except UnknownName:
            return resolve(SHIPPED)
        finally:
            self._check_registry()

    def _check_registry(self) -> None:
        if location.exists():
            self._had_registry = True
        elif self._had_registry:
            raise UserError(f"the registry at {location.uri()} is gone")

    def _prepare(self, source: Source) -> Ranker:
        ranker = (
            Ranker.of(Model.load(source)).with_objective(self._objective).with_set_up(*self._set_up)
        )
        return ranker.with_history(self._history) if self._history else ranker
