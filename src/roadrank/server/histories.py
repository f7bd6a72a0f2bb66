"""Each client's history, within a budget of memory. Used from the event loop only."""

import asyncio
import logging
from collections import OrderedDict
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

from roadrank.arrays import Bools
from roadrank.ranking.model import Model, Scores
from roadrank.ranking.ranker import Ranker
from roadrank.roads.geometry import Roads
from roadrank.server.connections import Connection, connection_of
from roadrank.server.limits import Limits

log = logging.getLogger(__name__)

BYTES_PER_RESULT = 128  # beside its points: offset, outcome, and its entry in the fitted ranker


class Client(NamedTuple):
    name: str
    by_key: bool  # or else `name` is the peer's address


@dataclass
class _History:
    """The roads are kept so that the history can be fitted again to the next champion."""

    chunks: list[Roads]
    failed: Bools
    connection: Connection | None
    model: Model
    ranker: "asyncio.Future[Ranker]"
    size_bytes: int


def size_bytes(roads: Roads) -> int:
    return roads.points.nbytes + BYTES_PER_RESULT * len(roads)


class Histories:
    def __init__(self, limits: Limits, workers: Executor) -> None:
        self._limits, self._workers = limits, workers
        self._by_client: OrderedDict[Client, _History] = OrderedDict()
        self.size_bytes = 0

    def __len__(self) -> int:
        return len(self._by_client)

    async def replace(
        self, client: Client, base: Ranker, chunks: list[Roads], scores: Scores, failed: Bools
    ) -> Ranker:
        fitting = asyncio.get_running_loop().run_in_executor(
            self._workers, base.fitted, scores, failed
        )
        ranker = await fitting
        self._drop(client)
        connection = None if client.by_key else connection_of(client.name)
        if client.by_key or connection:
            history = _History(
                chunks, failed, connection, base.model, fitting, sum(map(size_bytes, chunks))
            )
            self._by_client[client] = history
            self.size_bytes += history.size_bytes
            self._make_room()
        return ranker

    async def ranker_for(self, client: Client, base: Ranker) -> Ranker:
        """`base` fitted to the client's history, or as it is for a client that sent none."""
        history = self._by_client.get(client)
        if history is None or (history.connection and not history.connection.is_open()):
            self._drop(client)
            return base
        self._by_client.move_to_end(client)
        if history.model is not base.model:
            history.model = base.model
            history.ranker = asyncio.get_running_loop().run_in_executor(
                self._workers, _fit_again, base, history
            )
        # Shielded, since the client's other calls may be waiting for the same fit.
        return (
            history.ranker.result()
            if history.ranker.done()
            else await asyncio.shield(history.ranker)
        )

    def forget_closed(self) -> None:
        for client, history in list(self._by_client.items()):
            if history.connection and not history.connection.is_open():
                self._drop(client)

    def _make_room(self) -> None:
        def full() -> bool:
            return (
                self.size_bytes > self._limits.history_bytes
                or len(self) > self._limits.clients_with_history
            )

        if full():
            self.forget_closed()
        while full():
            idlest = next(iter(self._by_client))
            log.warning(
                "Forgot the history of %.80r, the client idle for longest, to stay within limits",
                idlest.name,
            )
            self._drop(idlest)

    def _drop(self, client: Client) -> None:
        if history := self._by_client.pop(client, None):
            self.size_bytes -= history.size_bytes


def _fit_again(base: Ranker, history: _History) -> Ranker:
    return base.fitted(
        Scores.join([base.model.score(roads, identify=True) for roads in history.chunks]),
        history.failed,
    )
