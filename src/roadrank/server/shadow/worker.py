"""The shadow's own process, which answers each copied call and compares that with the champion."""

import ctypes
import logging
import os
import sys
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.ranking.scores import Forecast
from roadrank.server import scoring
from roadrank.server.follower import Follower, reason_of
from roadrank.server.scoring import ScoredResults
from roadrank.server.shadow.backlog import CopiedCall, InitializeAnswer, OrderAnswer

_BELOW_NORMAL_PRIORITY_CLASS = 0x4000  # Windows' own constant


@dataclass(frozen=True)
class ShadowSettings:
    new_follower: Callable[[], Follower]  # it is called in the shadow's process
    auc: Callable[[Bools, Floats], float]  # from evaluation/, which the server cannot import
    # Set by judgement: on Linux it leaves the shadow a tenth of a core that the server also wants.
    niceness: int = 10


class Aucs(NamedTuple):
    """On the results of one Initialize that both models have a held-out score for."""

    champion: float
    shadow: float
    result_count: int


class ShadowComparison(NamedTuple):
    call_name: str
    took_s: float
    agreement: float | None = None  # for an order of two tests or more
    aucs: Aucs | None = None  # for an Initialize


@dataclass
class ShadowReport:
    """On one batch of calls."""

    label: str | None  # of the shadow model; None until one has been loaded
    problem: str | None  # why the reference cannot be read or loaded now
    comparisons: list[ShadowComparison]
    errors: list[str]  # one for each call that the shadow failed on
    dropped_count: int = 0


@dataclass
class _KeptHistory:
    call: CopiedCall  # kept so that the next shadow can be adapted to it too
    model: Model | None = None  # the one that `ranker` was adapted from
    ranker: Ranker | None = None


class _Worker:
    def __init__(self, settings: ShadowSettings, history_limit_bytes: int) -> None:
        self._settings = settings
        self._follower: Follower | None = None
        self._history_limit_bytes = history_limit_bytes
        self._history_bytes = 0
        self._histories: OrderedDict[int, _KeptHistory] = OrderedDict()  # last used is last

    def compare(self, calls: list[CopiedCall]) -> ShadowReport:
        problem = self._load()
        base = self._follower.ranker if self._follower else None
        report = ShadowReport(
            base.model.label if base else None, problem, comparisons=[], errors=[]
        )
        for call in calls:
            number = call.answer.history_number
            if number is not None and isinstance(call.answer, InitializeAnswer):
                self._keep(number, call)
            if base is None:
                report.errors.append(str(problem))
            elif number is not None and number not in self._histories:
                report.dropped_count += 1  # without the champion's history it would be unfair
            else:
                try:
                    report.comparisons.append(self._compare_call(base, call))
                except Exception as error:  # a model's own features can raise anything
                    report.errors.append(reason_of(error))
        return report

    def _load(self) -> str | None:
        """Tries until there is a model, which is then followed. Returns the present problem."""
        if self._follower is None:
            try:
                self._follower = self._settings.new_follower()
            except Exception as error:  # such as an alias that nothing has yet
                return reason_of(error)
            self._follower.start(switch_to=lambda _: None)
        return self._follower.last_error

    def _keep(self, number: int, call: CopiedCall) -> None:
        self._histories[number] = _KeptHistory(call)
        self._history_bytes += call.size_bytes
        while self._history_bytes > self._history_limit_bytes:
            _, idle_longest = self._histories.popitem(last=False)
            self._history_bytes -= idle_longest.call.size_bytes

    def _compare_call(self, base: Ranker, call: CopiedCall) -> ShadowComparison:
        if isinstance(call.answer, InitializeAnswer):
            return self._compare_aucs(base, call, call.answer)
        ranker = self._ranker_for(call.answer.history_number, base)
        return _compare_orders(ranker, call, call.answer)

    def _compare_aucs(
        self, base: Ranker, call: CopiedCall, answer: InitializeAnswer
    ) -> ShadowComparison:
        start_s = time.perf_counter()
        results = self._initialize(base, call)
        took_s = time.perf_counter() - start_s

        logit = scoring.held_out_logit(base.model, results.scores)
        held_out = np.isfinite(logit) & np.isfinite(answer.held_out_logit)
        failed = results.failed[results.scores.usable][held_out]
        aucs = Aucs(
            champion=self._settings.auc(failed, answer.held_out_logit[held_out]),
            shadow=self._settings.auc(failed, logit[held_out]),
            result_count=len(failed),
        )
        return ShadowComparison(call.name, took_s, aucs=aucs)

    def _initialize(self, base: Ranker, call: CopiedCall) -> ScoredResults:
        parts = [scoring.score_results(base.model, chunk) for chunk in call.chunks]
        results = ScoredResults.join(parts)
        if call.answer.history_number is not None:
            history = self._histories[call.answer.history_number]
            history.ranker = base.adapted_to(results.scores, results.failed)
            history.model = base.model
        return results

    def _ranker_for(self, history_number: int | None, base: Ranker) -> Ranker:
        if history_number is None:
            return base
        self._histories.move_to_end(history_number)
        history = self._histories[history_number]
        if history.model is not base.model:
            self._initialize(base, history.call)
        assert history.ranker is not None
        return history.ranker


def _compare_orders(ranker: Ranker, call: CopiedCall, answer: OrderAnswer) -> ShadowComparison:
    start_s = time.perf_counter()
    ids = []
    forecasts = []
    for chunk in call.chunks:
        chunk_ids, traced = scoring.decode_tests(chunk)
        ids += chunk_ids
        forecasts.append(scoring.forecast_of(ranker, traced))
    ranking = ranker.order(ids, Forecast.join(forecasts))
    took_s = time.perf_counter() - start_s

    if np.count_nonzero(np.isnan(ranking.score)) > answer.unusable_count:
        raise ValueError("its scores are not finite")
    if len(ids) < 2:
        return ShadowComparison(call.name, took_s)
    return ShadowComparison(call.name, took_s, agreement=agreement(answer.rows, ranking.rows))


def agreement(order: Ints, other_order: Ints) -> float:
    """The share of pairs of tests that the two orders put the same way round."""
    from scipy.stats import kendalltau  # slow to import, and only the shadow's process needs it

    tau = kendalltau(order.argsort(), other_order.argsort()).statistic
    return float((1 + tau) / 2)


_worker: _Worker  # set by `start`, in the shadow's process only


def start(settings: ShadowSettings, history_limit_bytes: int) -> None:
    global _worker
    logging.disable(logging.WARNING)  # the server logs what the reports say
    if sys.platform == "win32":
        this_process = ctypes.c_void_p(-1)
        ctypes.windll.kernel32.SetPriorityClass(this_process, _BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(settings.niceness)
    _worker = _Worker(settings, history_limit_bytes)


def compare(calls: list[CopiedCall]) -> ShadowReport:
    return _worker.compare(calls)
