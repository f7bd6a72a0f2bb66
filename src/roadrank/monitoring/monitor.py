"""Checking a model against results: for each set-up, the figures, signs of drift and trend."""

import logging
import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from roadrank.arrays import Bools, Floats, Ints
from roadrank.errors import UserError
from roadrank.monitoring.drift import FEWEST_ROADS, WINDOW, diagnose
from roadrank.monitoring.observations import Observed, figures, observe
from roadrank.ranking.fallback import answering_model, set_up_notice
from roadrank.ranking.model import Model
from roadrank.results.conditions import Condition, SetUp
from roadrank.results.recorded import RecordedRuns
from roadrank.results.selection import Selection, choose_set_up, select_as_run
from roadrank.results.testset import TestSet
from roadrank.roads.identity import signatures_of
from roadrank.text.times import PAUSE_BETWEEN_NIGHTS_S, format_time

log = logging.getLogger(__name__)

_MOST_PERIODS = 60  # on the page; by judgement, two months of nights


@dataclass(frozen=True)
class DriftReport:
    """What the monitor found under one condition."""

    model: str
    origin: str  # real, simulated or partly simulated
    set_up: dict[str, Any]  # as `SetUp.stated`
    software: str
    branch: str
    figures: dict[str, float]
    figures_of: str  # which results those describe
    outdated_model: list[str]  # see `Diagnosis` for these three
    software_changes: list[str]
    unexplained: list[str]
    trend: list[dict[str, Any]]  # the figures of each period, oldest first
    left_out_as_trained_on: int

    @property
    def set_up_text(self) -> str:
        return str(SetUp.from_stated(self.set_up))

    @property
    def drift(self) -> list[str]:
        return self.outdated_model + self.unexplained

    @property
    def sentences(self) -> list[str]:
        if not self.trend:
            return ["No result is newer than the model, so there is nothing to check"]
        sentences = [f"The software changed: {sign}" for sign in self.software_changes]
        sentences += [f"Drift: the model is out of date, as {sign}" for sign in self.outdated_model]
        sentences += [f"Drift: {sign}" for sign in self.unexplained]
        if self.drift:
            return sentences
        if self.figures["results"] < FEWEST_ROADS:
            return [*sentences, f"No drift, but it takes {FEWEST_ROADS} results to show any"]
        return [*sentences, "No drift"]


def monitor(
    model: Model, results: TestSet, wanted: Condition, record: RecordedRuns | None = None
) -> list[DriftReport]:
    """A report for the wanted set-up, or else one for each, starting with that of the latest run.

    All results must be finished runs on usable roads. `record` holds the same runs, with what was
    predicted for each.
    """
    set_ups = [choose_set_up(wanted.set_up, history=results, branch=wanted.branch)]
    if not wanted.set_up.stated:
        set_ups += [other for other in _set_ups_in_use(results, wanted) if other != set_ups[0]]
    reports = []
    for set_up in set_ups:
        selection = select_as_run(results, Condition(set_up, wanted.software))
        if selection.current.any():
            notice = set_up_notice(model, set_up)
            if notice:
                log.warning("%s", notice)
            reports.append(_check(answering_model(model, set_up), results, selection, record))
    if not reports:
        asked_for = [f"under {set_ups[0]}"] if wanted.set_up.stated else []
        if wanted.software and wanted.software.version:
            asked_for.append(f"of {wanted.software.version}")
        if wanted.branch:
            asked_for.append(f"on the branch {wanted.branch}")
        which = " and ".join(asked_for) or "to check"
        raise UserError(f"there is no result {which}; see `roadrank results list`")
    return reports


def _set_ups_in_use(results: TestSet, wanted: Condition) -> list[SetUp]:
    """Without those that only a branch has tried, unless software is named or all runs are such."""
    in_use = results.set_up_index
    if wanted.software is None and results.on_default_branch.any():
        in_use = in_use[results.on_default_branch]
    set_ups = [results.set_ups[index] for index in np.unique(in_use)]
    return [set_up for set_up in set_ups if set_up.stated]


def _check(
    model: Model, results: TestSet, selection: Selection, record: RecordedRuns | None
) -> DriftReport:
    last_current = np.flatnonzero(selection.current[selection.rows])[-1]
    rows = selection.rows[: last_current + 1]  # not those of software that ran later
    trained_on = _before_training(model, results, selection)[rows]
    trained_on_older_software = _roads_of_older_software_only(results, selection, rows[trained_on])
    rows = rows[~trained_on]

    scores = model.score(results.distinct_roads, identify=True)
    observed = observe(
        model, scores, results.failed[rows], results.duration_s[rows], results.road_index[rows]
    )
    observed = replace(
        observed,
        counted=selection.counted[rows],
        current=selection.current[rows],
        trained_on_older_software=trained_on_older_software[results.road_number[rows]],
    )
    if record is not None:
        observed = _with_recorded_predictions(observed, record, rows, model)

    diagnosis = diagnose(observed)
    figures_of = f"the latest {len(diagnosis.sample):,} {results.origin} results"
    if diagnosis.sample_is_first_runs:
        figures_of = (
            f"{len(diagnosis.sample):,} roads that were new to the model ({results.origin})"
        )
    software = selection.condition.software
    assert software is not None  # `select` resolves it
    return DriftReport(
        model=model.title,
        origin=results.origin,
        set_up=selection.condition.set_up.stated,
        software=software.version,
        branch=software.branch,
        figures=figures(diagnosis.sample),
        figures_of=figures_of,
        outdated_model=diagnosis.outdated_model,
        software_changes=diagnosis.software_changes,
        unexplained=diagnosis.unexplained,
        trend=_trend(observed, results, rows),
        left_out_as_trained_on=int(trained_on.sum()),
    )


def _with_recorded_predictions(
    observed: Observed, record: RecordedRuns, rows: Ints, model: Model
) -> Observed:
    """What `execute` predicted with this model and the results so far, wherever it did."""
    by_this_model = record.model_sha256[rows] == model.sha256
    risk = np.where(by_this_model, record.predicted_risk[rows], np.nan)
    expected_s = np.where(by_this_model, record.predicted_s[rows], np.nan)
    return replace(
        observed,
        risk=np.where(np.isnan(risk), observed.risk, risk),
        expected_s=np.where(np.isnan(expected_s), observed.expected_s, expected_s),
    )


def _roads_of_older_software_only(results: TestSet, selection: Selection, rows: Ints) -> Bools:
    """For each road number, whether these runs include it, and none by the current software."""
    road = results.road_number[rows]
    older_only = np.zeros(results.road_number.max() + 1, bool)
    older_only[road] = True
    older_only[road[selection.current[rows]]] = False
    return older_only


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
    pauses = np.abs(np.diff(run_at)) > PAUSE_BETWEEN_NIGHTS_S
    starts = np.flatnonzero(pauses | software_changes) + 1
    if not len(starts):
        starts = np.arange(WINDOW, len(run_at), WINDOW)
    edges = [0, *starts.tolist(), len(run_at)]
    return [slice(start, end) for start, end in pairwise(edges[-_MOST_PERIODS - 1 :])]
