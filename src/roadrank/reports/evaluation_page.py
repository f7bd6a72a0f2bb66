"""An evaluation as a page: its findings, then calibration, each campaign, and the failures that were ranked worst."""

import numpy as np

from roadrank.arrays import Floats
from roadrank.evaluation import metrics
from roadrank.evaluation.evaluator import Entry, Evaluation
from roadrank.evaluation.findings import one_outcome
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.reports import tables
from roadrank.reports.charts import Chart, Line
from roadrank.reports.pages import Drawing, findings_page
from roadrank.reports.tables import Table, figure
from roadrank.results.testset import TestSet

_ROADS_DRAWN = 12


def evaluation_page(evaluation: Evaluation) -> str:
    pool, tools = evaluation.judge.pool, evaluation.entries[:-2]
    if one_outcome(pool):
        return findings_page(evaluation.findings)
    places = {entry.label: _mean_places(pool, entry) for entry in tools}
    lines = [_calibration(entry.label, entry.model, pool) for entry in tools if entry.model]
    exact = [Line("exact", np.arange(2.0), np.arange(2.0))]
    across, up = "Predicted chance of failing", "Share that failed"
    calibration = [
        Chart("Calibration, without history", across, up, lines, exact, True, True, True)
    ] * bool(lines)
    more_tables = [tables.of_treatments(evaluation.summary), _campaigns(pool, places)]
    # A baseline's mistakes follow from its rule.
    missed = [
        (e.label, _missed(pool, places[e.label], e.model))
        for e in tools
        if e.model or " at " in e.label
    ]
    return findings_page(evaluation.findings, calibration, more_tables, missed)


def _mean_places(pool: TestSet, entry: Entry) -> Floats:
    """Each test's mean place in its suites, from 0 (first) to 1; NaN if the tool never ordered it."""
    sums, counts = np.zeros((2, len(pool)))
    for order in entry.orders:
        sums[order] += (np.arange(len(order)) + 0.5) / len(order)
        counts[order] += 1
    return sums / np.where(counts > 0, counts, np.nan)


def _calibration(label: str, model: Model, pool: TestSet) -> Line:
    risk = Ranker.of(model).predict(model.score(pool.roads))[0]
    groups = np.array_split(risk.argsort(), min(10, max(len(pool) // 20, 1)))
    return Line(
        label, *np.array([(risk[group].mean(), pool.failed[group].mean()) for group in groups]).T
    )


def _campaigns(pool: TestSet, places: dict[str, Floats]) -> Table:
    rows, failed = [], pool.failed
    for name in sorted(set(pool.campaign)):
        own = pool.campaign == name
        aucs = (
            metrics.auc(failed[known := own & np.isfinite(place)], -place[known])
            for place in places.values()
        )
        rows.append(
            [
                name or "(none)",
                f"{own.sum():,}",
                f"{failed[own].sum():,}",
                *(figure(a, ".3f") for a in aucs),
            ]
        )
    return Table("AUC in each campaign", ["Campaign", "Tests", "Failing", *places], rows)


def _missed(pool: TestSet, place: Floats, model: Model | None) -> list[Drawing]:
    failing = np.flatnonzero(np.isfinite(place) & pool.failed)
    return [
        Drawing.of(
            pool.ids[row], f"runs after {place[row]:.0%} of its suite", pool.roads[row], model
        )
        for row in failing[np.argsort(-place[failing])][:_ROADS_DRAWN]
    ]
