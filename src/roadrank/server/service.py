"""The four calls of CompetitionTool. Messages arrive and leave as bytes."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np

from roadrank.arrays import Bools
from roadrank.protocol import messages
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker, Ranking, warn_of_unusable
from roadrank.ranking.scores import Forecast, Scores
from roadrank.roads.geometry import UNUSABLE, Roads
from roadrank.server import scoring
from roadrank.server.guard import CallGuard
from roadrank.server.histories import ClientId, Histories, size_bytes
from roadrank.server.limits import Limits, Refusal
from roadrank.server.scoring import ScoredResults
from roadrank.server.shadow.backlog import ArrivingCall, Backlog, InitializeAnswer, OrderAnswer
from roadrank.server.streams import CHUNK_BYTES, Chunk, StreamingCall

log = logging.getLogger(__name__)

# Takes the scores of the results sent to Initialize and the outcomes of the usable ones.
HistoryFigures = Callable[[Model, Scores, Bools], dict[str, float]]

# Handing a usual chunk to a thread costs about as much as scoring it (benchmarks/serving.py), so
# quick work stays on the event loop. These say what is quick. They were set by judgement, so that
# no call holds up the others for more than a few hundredths of a second.
_QUICK_DECODING_BYTES = 2 * CHUNK_BYTES  # a chunk passes this only with a huge road in it
_QUICK_SCORING_S = 0.03
_QUICK_ORDERING_TESTS = 5000
# Set by judgement: a few huge requests can run at once without holding up each other.
_THREADS = 4


class Service:
    def __init__(self, ranker: Ranker, name: str, limits: Limits) -> None:
        self.ranker = ranker  # another thread may replace it at any time, so a call reads it once
        self.guard = CallGuard(limits)
        # Adapting to a history can take seconds, so it has threads of its own.
        self.histories = Histories(limits, ThreadPoolExecutor(_THREADS, "adapt"))
        self.history_figures: HistoryFigures | None = None  # set only if there are metrics
        self.last_history_figures: dict[str, float] = {}
        self.shadow_backlog = Backlog(limit_bytes=0)  # replaced only if there is a shadow
        self._name = name
        self._limits = limits
        self._scoring_threads = ThreadPoolExecutor(_THREADS, "score")
        self._arriving_history_bytes = 0

    def handler(self) -> grpc.GenericRpcHandler:
        initialize = self.guard.handler_for("Initialize", self._initialize)
        prioritize = self.guard.handler_for("Prioritize", self._prioritize)
        select = self.guard.handler_for("Select", self._select)
        calls: dict[str, Any] = {
            "Name": grpc.unary_unary_rpc_method_handler(self._give_name),
            "Initialize": grpc.stream_unary_rpc_method_handler(initialize),
            "Prioritize": grpc.stream_stream_rpc_method_handler(prioritize),
            "Select": grpc.stream_stream_rpc_method_handler(select),
        }
        return grpc.method_handlers_generic_handler(messages.SERVICE, calls)

    async def _give_name(self, _request: bytes, context: Any) -> bytes:
        ranker = await self.histories.ranker_for(_client_of(context), self.ranker)
        _set_trailing_metadata(context, ranker)
        return bytes(messages.NameReply(name=self._name).SerializeToString())

    async def _prioritize(self, call: StreamingCall) -> None:
        with self.shadow_backlog.copying("Prioritize") as copy:
            ranking = await self._rank(call, copy)
        await _send_ids(call, ranking.ids)

    async def _select(self, call: StreamingCall) -> None:
        with self.shadow_backlog.copying("Select") as copy:
            ranking = await self._rank(call, copy)
        await _send_ids(call, ranking.selected())

    async def _initialize(self, call: StreamingCall) -> bytes:
        with self.shadow_backlog.copying("Initialize") as copy:
            await self._replace_history(call, copy)
        return bytes(messages.InitializationReply(ok=True).SerializeToString())

    async def _replace_history(self, call: StreamingCall, copy: ArrivingCall) -> None:
        base = self.ranker
        client = _client_of(call.context)
        parts: list[ScoredResults] = []
        try:
            async for chunk in call.chunks():
                copy.add(chunk)
                part = await call.run_on(
                    self._scoring_threads, scoring.score_results, base.model, chunk
                )
                parts.append(part)
                self._count_arriving(part.roads)
            await call.confirm_complete()
            roads, scores, failed = ScoredResults.join(parts)
            ranker = await self.histories.replace(client, base, roads, scores, failed)
        finally:
            self._arriving_history_bytes -= sum(size_bytes(part.roads) for part in parts)

        if copy.fits:
            logit = scoring.held_out_logit(base.model, scores)
            copy.submit(InitializeAnswer(self.histories.number_of(client), logit))
        if self.history_figures and scores.usable.any():
            self.last_history_figures = await asyncio.to_thread(
                self.history_figures, base.model, scores, failed[scores.usable]
            )
        unusable_count = np.count_nonzero(~scores.usable)
        if unusable_count:
            log.warning("Left %d results out of a history, because %s", unusable_count, UNUSABLE)
        _set_trailing_metadata(call.context, ranker)

    def _count_arriving(self, roads: list[Roads]) -> None:
        self._arriving_history_bytes += size_bytes(roads)
        limit = self._limits.history_bytes
        if self._arriving_history_bytes > limit:
            raise Refusal(
                f"the histories now being sent pass the limit of {limit:,} bytes; "
                "send fewer results, or try again later"
            )

    async def _rank(self, call: StreamingCall, copy: ArrivingCall) -> Ranking:
        client = _client_of(call.context)
        call.pause_idle_timer()  # a new champion may first have to adapt to the client's history
        ranker = await self.histories.ranker_for(client, self.ranker)
        history_number = self.histories.number_of(client)
        call.restart_idle_timer()
        _set_trailing_metadata(call.context, ranker)

        ids: dict[str, None] = {}  # an ordered set
        forecasts = []
        async for chunk in call.chunks():
            copy.add(chunk)
            chunk_ids, forecast = await self._forecast_chunk(call, ranker, chunk)
            self._add_ids(ids, chunk_ids)
            forecasts.append(forecast)

        forecast = Forecast.join(forecasts)
        if len(ids) < _QUICK_ORDERING_TESTS:
            ranking = ranker.order(list(ids), forecast)
        else:
            ranking = await asyncio.to_thread(ranker.order, list(ids), forecast)
        unusable_count = int(np.count_nonzero(np.isnan(ranking.score)))
        if unusable_count:
            warn_of_unusable(ranking.ids[-unusable_count:])
        if copy.fits:
            copy.submit(OrderAnswer(history_number, ranking.rows, unusable_count))
        return ranking

    async def _forecast_chunk(
        self, call: StreamingCall, ranker: Ranker, chunk: Chunk
    ) -> tuple[list[str], Forecast]:
        if chunk.size_bytes <= _QUICK_DECODING_BYTES:
            ids, traced = scoring.decode_tests(chunk)
        else:
            ids, traced = await call.run_on(self._scoring_threads, scoring.decode_tests, chunk)
        if ranker.model.expected_s(traced) < _QUICK_SCORING_S:
            return ids, scoring.forecast_of(ranker, traced)
        return ids, await call.run_on(self._scoring_threads, scoring.forecast_of, ranker, traced)

    def _add_ids(self, ids: dict[str, None], new_ids: list[str]) -> None:
        limit = self._limits.id_bytes
        for test_id in new_ids:
            if test_id in ids:
                message = f"the id {test_id[:200]!r} stands for more than one test"
                raise Refusal(message, grpc.StatusCode.INVALID_ARGUMENT)
            if len(test_id.encode()) > limit:
                message = f"the id {test_id[:40]!r}... is longer than {limit:,} bytes"
                raise Refusal(message, grpc.StatusCode.INVALID_ARGUMENT)
            ids[test_id] = None


async def _send_ids(call: StreamingCall, ids: list[str]) -> None:
    for test_id in ids:
        call.restart_idle_timer()
        await call.context.write(messages.IdReply(testId=test_id).SerializeToString())


def _client_of(context: Any) -> ClientId:
    for key, value in context.invocation_metadata():
        if key == messages.CLIENT_KEY and value:
            return ClientId(value, is_key=True)
    return ClientId(context.peer(), is_key=False)


def _set_trailing_metadata(context: Any, ranker: Ranker) -> None:
    """Tells the client which model answered, and with how many results in its history."""
    label = ranker.model.label.encode("unicode_escape").decode()  # metadata is printable ASCII
    history_size = str(ranker.adaptation.size)
    context.set_trailing_metadata(
        ((messages.MODEL_KEY, label), (messages.HISTORY_KEY, history_size))
    )
