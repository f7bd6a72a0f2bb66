"""Checking a model against results: for each set-up, the figures, signs of drift and trend."""

import logging
import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.errors import UserError
from roadrank.monitoring.drift import WINDOW, signs_of_drift
from roadrank.monitoring.observations import Observed, figures, observe
from roadrank.ranking.fallback import answering_model, set_up_notice
from roadrank.ranking.model import Model
from roadrank.results.conditions import Condition, SetUp
from roadrank.results.selection import Selection, choose_set_up, select
from roadrank.results.testset import TestSet
from roadrank.roads.identity import signatures_of
from roadrank.text.times import format_time

log = logging.getLogger(__name__)

# Both set by judgement. They shape the page and never decide whether there is drift.
_MOST_PERIODS = 60  # two months of nights
_PAUSE_BETWEEN_NIGHTS_S = 4 * 3600


@dataclass(frozen=True)
class DriftReport:
    """What the monitor found under one condition."""

    model: str
    origin: str  # real, simulated or partly simulated
    set_up: dict[str, Any]  # as `SetUp.stated`
    software: str
    branch: str
    figures: dict[str, float]  # of the latest results
    drift: list[str]  # its signs
    trend: list[dict[str, Any]]  # the figures of each period, oldest first
    left_out_as_trained_on: int

    @property
    def set_up_text(self) -> str:
        return str(SetUp.from_stated(self.set_up))


def monitor(model: Model, results: TestSet, wanted: Condition) -> list[DriftReport]:
    """A report for the wanted set-up, or else one for each, starting with that of the latest run.

    All results must be finished runs on usable roads.
    """
    set_ups = [choose_set_up(wanted.set_up, history=results)]
    if not wanted.set_up.stated:
        set_ups += [other for other in results.set_ups if other.stated and other != set_ups[0]]
    reports = []
    for set_up in set_ups:
        selection = _select(results, Condition(set_up, wanted.software))
        if selection.current.any():
            notice = set_up_notice(model, set_up)
            if notice:
                log.warning("%s", notice)
            reports.append(_check(answering_model(model, set_up), results, selection))
    if not reports:
        asked_for = [f"under {set_ups[0]}"] if wanted.set_up.stated else []
        asked_for += [f"of {wanted.software}"] if wanted.software else []
        raise UserError(
            f"there is no result {' and '.join(asked_for)}; see `roadrank results list`"
        )
    return reports


def _select(results: TestSet, condition: Condition) -> Selection:
    """A branch that is named without a version stands for the version that last ran on it."""
    selection = select(results, condition)
    software = condition.software
    if software is None or software.version or not len(selection.rows):
        return selection
    software = software._replace(version=results.software[selection.rows[-1]])
    return select(results, Condition(condition.set_up, software))


def _check(model: Model, results: TestSet, selection: Selection) -> DriftReport:
    last_current = np.flatnonzero(selection.current[selection.rows])[-1]
    rows = selection.rows[: last_current + 1]  # not those of software that ran later
    trained_on = _before_training(model, results, selection)[rows]
    rows = rows[~trained_on]

    scores = model.score(results.distinct_roads, identify=True)
    observed = observe(
        model, scores, results.failed[rows], results.duration_s[rows], results.road_index[rows]
    )
    observed = replace(observed, counted=selection.counted[rows])
    software = selection.condition.software
    assert software is not None  # `select` resolves it
    return DriftReport(
        model=model.title,
        origin=results.origin,
        set_up=selection.condition.set_up.stated,
        software=software.version,
        branch=software.branch,
        figures=figures(observed.take(np.flatnonzero(observed.counted)[-WINDOW:])),
        drift=signs_of_drift(observed),
        trend=_trend(observed, results, rows),
        left_out_as_trained_on=int(trained_on.sum()),
    )


def _before_training(model: Model, results: TestSet, selection: Selection) -> Bools:
    """The results that the model was trained on, or that its training left out as outdated."""
    last_trained_run_at = model.card.lineage.get("last_run_at") or -math.inf
    seen = model.seen.contains(signatures_of(results.distinct_roads))
    trained_on_or_outdated = seen[results.road_index] | ~selection.current
    return (results.run_at <= last_trained_run_at) & trained_on_or_outdated


def _trend(observed: Observed, results: TestSet, rows: Ints) -> list[dict[str, Any]]:
    run_at = results.run_at[rows]
    software = results.software[rows]
    trend = []
    for period in _periods(run_at, software[1:] != software[:-1]):
        start = {"from": format_time(run_at[period.start]), "software": software[period.start]}
        trend.append(start | figures(observed.take(period)))
    return trend


def _periods(run_at: Floats, software_changes: Bools) -> list[slice]:
    """One for each night and version, or for each WINDOW results where that would make only one."""
    if not len(run_at):
        return []
    pauses = np.abs(np.diff(run_at)) > _PAUSE_BETWEEN_NIGHTS_S
    starts = np.flatnonzero(pauses | software_changes) + 1
    if not len(starts):
        starts = np.arange(WINDOW, len(run_at), WINDOW)
    edges = [0, *starts.tolist(), len(run_at)]
    return [slice(start, end) for start, end in pairwise(edges[-_MOST_PERIODS - 1 :])]
