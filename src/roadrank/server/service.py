"""The calls of CompetitionTool, on messages as bytes."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from typing import Any

import grpc
import numpy as np
from google.protobuf.message import DecodeError

from roadrank.arrays import Bools, Floats
from roadrank.protocol import messages
from roadrank.protocol.decoding import decode_case, decode_oracle
from roadrank.ranking.model import Model, Scores
from roadrank.ranking.ranker import Ranker, Ranking, warn_of_unusable
from roadrank.roads.geometry import UNUSABLE, Roads, Trace, trace
from roadrank.server.histories import Client, Histories, size_bytes
from roadrank.server.limits import Limits, Refusal
from roadrank.server.streams import IdleWatch, confirm_complete, work_through

log = logging.getLogger(__name__)

Call = Callable[[Any, IdleWatch], Awaitable[bytes | None]]
Observer = Callable[[str, str, float], None]  # a call's name, status and seconds
HistoryFigures = Callable[[Model, Scores, Bools], dict[str, float]]

_QUICK_S = 0.03  # the longest that scoring may hold the event loop, by an estimate that errs on the slow side
_INVALID = grpc.StatusCode.INVALID_ARGUMENT


class Service:
    def __init__(self, ranker: Ranker, name: str, limits: Limits) -> None:
        self.ranker = ranker  # may be replaced at any time, from any thread; a call reads it once
        self.observer: Observer | None = None
        self.history_figures: HistoryFigures | None = None
        self.last_history: dict[str, float] = {}
        self.open_streams: Counter[str] = Counter()
        self.limits, self._name = limits, name
        # Fitting a history can take seconds, so it has threads of its own.
        self._workers = ThreadPoolExecutor(4, "score")
        self.histories = Histories(limits, ThreadPoolExecutor(4, "fit"))
        self._arriving_history_bytes = 0

    def handler(self) -> grpc.GenericRpcHandler:
        prioritize, select = self._answering(attrgetter("ids")), self._answering(Ranking.selected)
        calls: dict[str, Any] = {
            "Name": grpc.unary_unary_rpc_method_handler(self._give_name),
            "Initialize": grpc.stream_unary_rpc_method_handler(
                self._guarded("Initialize", self._initialize)
            ),
            "Prioritize": grpc.stream_stream_rpc_method_handler(
                self._guarded("Prioritize", prioritize)
            ),
            "Select": grpc.stream_stream_rpc_method_handler(self._guarded("Select", select)),
        }
        return grpc.method_handlers_generic_handler(messages.SERVICE, calls)

    async def _give_name(self, _request: bytes, context: Any) -> bytes:
        _describe(context, await self.histories.ranker_for(_client(context), self.ranker))
        return bytes(messages.NameReply(name=self._name).SerializeToString())

    async def _initialize(self, context: Any, watch: IdleWatch) -> bytes:
        base = self.ranker
        chunks: list[Roads] = []
        scores: list[Scores] = []
        failed: list[bool] = []

        def score(chunk: list[bytes]) -> tuple[Roads, Scores, list[bool]]:
            oracles = [decode_oracle(message) for message in chunk]
            roads = Roads.of([road for road, _ in oracles])
            return (
                roads,
                base.model.score(roads, identify=True),
                [outcome for _, outcome in oracles],
            )

        def take(scored: tuple[Roads, Scores, list[bool]]) -> None:
            chunks.append(scored[0])
            scores.append(scored[1])
            failed.extend(scored[2])
            self._arriving_history_bytes += size_bytes(scored[0])
            if self._arriving_history_bytes > self.limits.history_bytes:
                raise Refusal(
                    f"the histories now being sent pass the limit of {self.limits.history_bytes:,} bytes"
                )

        try:
            await work_through(context, watch, self.limits, self._workers, score, take)
            await confirm_complete(context)
            outcomes, joined = np.array(failed, bool), Scores.join(scores)
            ranker = await self.histories.replace(_client(context), base, chunks, joined, outcomes)
        finally:
            self._arriving_history_bytes -= sum(map(size_bytes, chunks))
        if self.history_figures and joined.usable.any():
            self.last_history = await asyncio.to_thread(
                self.history_figures, base.model, joined, outcomes[joined.usable]
            )
        if ignored := len(failed) - ranker.adaptation.size:
            log.warning("Left %d results out of a history, because %s", ignored, UNUSABLE)
        _describe(context, ranker)
        return bytes(messages.InitializationReply(ok=True).SerializeToString())

    def _answering(self, choose: Callable[[Ranking], list[str]]) -> Call:
        async def answer(context: Any, watch: IdleWatch) -> None:
            for test_id in choose(await self._rank(context, watch)):
                watch.touch()
                await context.write(messages.IdReply(testId=test_id).SerializeToString())

        return answer

    async def _rank(self, context: Any, watch: IdleWatch) -> Ranking:
        watch.pause()
        ranker = await self.histories.ranker_for(_client(context), self.ranker)
        watch.touch()
        _describe(context, ranker)
        ids: dict[str, None] = {}
        predictions: list[Floats] = []

        def predict(test_ids: list[str], traced: Trace) -> tuple[list[str], Floats]:
            return test_ids, ranker.predict(
                ranker.model.score_trace(traced, ranker.adaptation.knows_roads)
            )

        def predict_if_quick(chunk: list[bytes]) -> tuple[list[str], Floats] | None:
            test_ids, traced = _traced(chunk)
            return predict(test_ids, traced) if ranker.model.expected_s(traced) < _QUICK_S else None

        def take(predicted: tuple[list[str], Floats]) -> None:
            for test_id in predicted[0]:
                if test_id in ids:
                    raise Refusal(
                        f"the id {test_id[:200]!r} stands for more than one test", _INVALID
                    )
                if len(test_id.encode()) > self.limits.id_bytes:
                    raise Refusal(
                        f"the id {test_id[:40]!r}... is longer than {self.limits.id_bytes:,} bytes",
                        _INVALID,
                    )
                ids[test_id] = None
            predictions.append(predicted[1])

        await work_through(
            context,
            watch,
            self.limits,
            self._workers,
            lambda chunk: predict(*_traced(chunk)),
            take,
            predict_if_quick,
        )
        suite = list(ids), np.concatenate(predictions, axis=1)
        ranking = (
            ranker.order(*suite)
            if len(ids) < 5000
            else await asyncio.to_thread(ranker.order, *suite)
        )
        if unusable := np.isnan(ranking.risk).sum():
            warn_of_unusable(ranking.ids[-unusable:])
        return ranking

    def _guarded(self, name: str, call: Call) -> Callable[[Any, Any], Awaitable[bytes | None]]:
        """The call within the limits on open streams and idle time, with its refusals as statuses."""

        async def guarded(_requests: Any, context: Any) -> bytes | None:
            peer, start_s, watch = (
                context.peer(),
                time.perf_counter(),
                IdleWatch(self.limits.idle_s),
            )
            code, detail = grpc.StatusCode.CANCELLED, ""
            self.open_streams[peer] += 1
            try:
                self._admit(peer)
                async with watch.timeout:
                    reply = await call(context, watch)
                code = grpc.StatusCode.OK
                return reply
            except Refusal as refusal:
                code, detail = refusal.code, str(refusal)
            except DecodeError:
                code, detail = _INVALID, f"a message is not what {name} takes"
            except TimeoutError:
                code, detail = (
                    grpc.StatusCode.DEADLINE_EXCEEDED,
                    f"the stream was idle for {self.limits.idle_s:g} s",
                )
            finally:
                self.open_streams[peer] -= 1
                if not self.open_streams[peer]:
                    del self.open_streams[peer]
                if self.observer:
                    self.observer(name, code.name, time.perf_counter() - start_s)
            log.warning("Refused %s from %s: %s", name, peer, detail)
            with contextlib.suppress(grpc.aio.InternalError):  # the client has gone already
                await context.abort(code, detail)
            return None

        return guarded

    def _admit(self, peer: str) -> None:
        if self.open_streams[peer] > self.limits.open_streams_per_connection:
            raise Refusal(
                f"a connection may have at most {self.limits.open_streams_per_connection} open streams"
            )
        if self.open_streams.total() > self.limits.open_streams:
            raise Refusal(
                f"the server has {self.limits.open_streams} open streams already; try again"
            )


def _traced(chunk: list[bytes]) -> tuple[list[str], Trace]:
    cases = [decode_case(message) for message in chunk]
    return [test_id for test_id, _ in cases], trace(Roads.of([road for _, road in cases]))


def _client(context: Any) -> Client:
    for key, value in context.invocation_metadata():
        if key == messages.CLIENT_KEY and value:
            return Client(value, by_key=True)
    return Client(context.peer(), by_key=False)


def _describe(context: Any, ranker: Ranker) -> None:
    label = ranker.model.label.encode("unicode_escape").decode()  # metadata is printable ASCII
    context.set_trailing_metadata(
        ((messages.MODEL_KEY, label), (messages.HISTORY_KEY, str(ranker.adaptation.size)))
    )
