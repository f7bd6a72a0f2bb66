"""Each client's history, within a budget of memory. It is used from the event loop only."""

import asyncio
import itertools
import logging
from collections import OrderedDict
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

from roadrank.arrays import Bools
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.ranking.scores import Scores
from roadrank.roads.geometry import Roads
from roadrank.server.connections import Connection, connection_of
from roadrank.server.limits import Limits

log = logging.getLogger(__name__)

# An estimate of what a result takes beside its points: its offset, its outcome, and its signature
# and counts in the adapted ranker. It is under a tenth of what a usual road's points take.
_OVERHEAD_BYTES_PER_RESULT = 128


class ClientId(NamedTuple):
    """Whose history a call uses: that of the key in its metadata, or else of its connection."""

    name: str  # the key, or the peer's address
    is_key: bool


@dataclass
class _ClientHistory:
    number: int  # no other history has it, so the shadow can tell which one a call used
    chunks: list[Roads]  # kept so that the next champion can be adapted to them too
    failed: Bools
    connection: Connection | None  # None for a client with a key
    model: Model  # the one that `ranker` was adapted from
    ranker: "asyncio.Future[Ranker]"
    size_bytes: int

    def is_orphaned(self) -> bool:
        return self.connection is not None and not self.connection.is_open()

    def adapt(self, base: Ranker) -> Ranker:
        scores = [base.model.score(roads, identify=True) for roads in self.chunks]
        return base.adapted_to(Scores.join(scores), self.failed)


def size_bytes(chunks: list[Roads]) -> int:
    """The memory that a history needs for the results on these roads."""
    return sum(roads.points.nbytes + _OVERHEAD_BYTES_PER_RESULT * len(roads) for roads in chunks)


class Histories:
    """The interface carries no set-up or software, so a history is of those that are served."""

    def __init__(self, limits: Limits, threads: Executor) -> None:
        self.size_bytes = 0
        self._limits = limits
        self._threads = threads
        self._numbers = itertools.count()
        self._by_client: OrderedDict[ClientId, _ClientHistory] = OrderedDict()  # last used is last

    def __len__(self) -> int:
        return len(self._by_client)

    async def replace(
        self, client: ClientId, base: Ranker, chunks: list[Roads], scores: Scores, failed: Bools
    ) -> Ranker:
        """Makes these results the client's history, and returns `base` adapted to them."""
        loop = asyncio.get_running_loop()
        adapting = loop.run_in_executor(self._threads, base.adapted_to, scores, failed)
        ranker = await adapting
        self._drop(client)
        connection = None if client.is_key else connection_of(client.name)
        if not client.is_key and connection is None:
            return ranker  # the connection has closed meanwhile, so nobody can use the history
        size = size_bytes(chunks)
        self._by_client[client] = _ClientHistory(
            next(self._numbers), chunks, failed, connection, base.model, adapting, size
        )
        self.size_bytes += size
        self._make_room()
        return ranker

    async def ranker_for(self, client: ClientId, base: Ranker) -> Ranker:
        """`base` adapted to the client's history, or as it is for a client that sent none."""
        history = self._by_client.get(client)
        if history is None:
            return base
        if history.is_orphaned():  # this is a new connection from the same address
            self._drop(client)
            return base
        self._by_client.move_to_end(client)
        if history.model is not base.model:
            history.model = base.model
            loop = asyncio.get_running_loop()
            history.ranker = loop.run_in_executor(self._threads, history.adapt, base)
        if history.ranker.done():
            return history.ranker.result()
        # If this call is cancelled, the client's other calls may still wait for the same ranker.
        return await asyncio.shield(history.ranker)

    def number_of(self, client: ClientId) -> int | None:
        """The number of the client's history, or None if it has none."""
        history = self._by_client.get(client)
        return None if history is None else history.number

    def forget_closed(self) -> None:
        for client, history in list(self._by_client.items()):
            if history.is_orphaned():
                self._drop(client)

    def _is_over_limits(self) -> bool:
        too_large = self.size_bytes > self._limits.history_bytes
        return too_large or len(self) > self._limits.clients_with_history

    def _make_room(self) -> None:
        if self._is_over_limits():
            self.forget_closed()
        while self._is_over_limits():
            idle_longest = next(iter(self._by_client))
            log.warning(
                "Forgot the history of %.80r, the client idle for longest, to stay within limits",
                idle_longest.name,
            )
            self._drop(idle_longest)

    def _drop(self, client: ClientId) -> None:
        history = self._by_client.pop(client, None)
        if history is not None:
            self.size_bytes -= history.size_bytes
