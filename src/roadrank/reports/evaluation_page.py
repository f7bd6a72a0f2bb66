"""An evaluation's page: its findings, calibration, each campaign, and the worst-ranked failures."""

from collections.abc import Sequence

import numpy as np

from roadrank.arrays import Floats
from roadrank.evaluation import metrics
from roadrank.evaluation.evaluator import Evaluation, ToolResults
from roadrank.evaluation.findings import has_one_outcome
from roadrank.evaluation.tools import GrpcTool
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker
from roadrank.reports import tables
from roadrank.reports.charts import Chart, Line
from roadrank.reports.pages import Drawing, findings_page
from roadrank.reports.tables import Table, figure
from roadrank.results.testset import TestSet

_ROADS_DRAWN = 12  # two rows of a wide page
# Calibration is shown by deciles, as is usual, or by fewer bins where they would be too noisy.
_MAX_BINS = 10
_MIN_TESTS_PER_BIN = 20


def evaluation_page(evaluation: Evaluation) -> str:
    findings = evaluation.findings
    pool = findings.tested
    if has_one_outcome(pool):
        return findings_page(findings)

    tools = [results.tool for results in evaluation.tools]
    places = {results.tool.label: _mean_places(pool, results) for results in evaluation.tools}
    calibrations = [
        _calibration(tool.label, tool.model, pool)
        for tool in tools
        if tool.model and not tool.model.learned_margins
    ]
    more_charts = [_calibration_chart(calibrations)] if calibrations else []
    more_tables = [tables.of_treatments(evaluation.summary), _campaign_table(pool, places)]
    worst_ranked = [
        (tool.label, _worst_ranked_failures(pool, places[tool.label], tool.model))
        for tool in tools
        if isinstance(tool, GrpcTool)  # a baseline's mistakes follow from its rule
    ]
    return findings_page(findings, more_charts, more_tables, worst_ranked)


def _mean_places(pool: TestSet, results: ToolResults) -> Floats:
    """Each test's mean place in its suites, from 0 (first) to 1. NaN if it was never ordered."""
    sums = np.zeros(len(pool))
    counts = np.zeros(len(pool))
    for order in results.orders:
        size = len(order.rows)
        sums[order.rows] += (np.arange(size) + 0.5) / size
        counts[order.rows] += 1
    return sums / np.where(counts > 0, counts, np.nan)


def _calibration(label: str, model: Model, pool: TestSet) -> Line:
    risk = Ranker.of(model).predict(model.score(pool.distinct_roads)).risk[pool.road_index]
    bin_count = min(max(len(pool) // _MIN_TESTS_PER_BIN, 1), _MAX_BINS)
    bins = np.array_split(risk.argsort(), bin_count)
    predicted = np.array([risk[rows].mean() for rows in bins])
    observed = np.array([pool.failed[rows].mean() for rows in bins])
    return Line(label, predicted, observed)


def _calibration_chart(lines: Sequence[Line]) -> Chart:
    ends = np.array([0.0, 1.0])
    return Chart(
        "Calibration, without history",
        "Predicted chance of failing",
        "Share that failed",
        lines,
        references=[Line("exact", ends, ends)],
        x_shares=True,
        y_shares=True,
        dots=True,
    )


def _campaign_table(pool: TestSet, places: dict[str, Floats]) -> Table:
    failed = pool.failed
    rows = []
    for name in sorted(set(pool.campaign)):
        in_campaign = pool.campaign == name
        row = [name or "(none)", f"{in_campaign.sum():,}", f"{failed[in_campaign].sum():,}"]
        for place in places.values():
            ordered = in_campaign & np.isfinite(place)
            row.append(figure(metrics.auc(failed[ordered], -place[ordered]), ".3f"))
        rows.append(row)
    return Table("AUC in each campaign", ["Campaign", "Tests", "Failing", *places], rows)


def _worst_ranked_failures(pool: TestSet, place: Floats, model: Model | None) -> list[Drawing]:
    failing = np.flatnonzero(np.isfinite(place) & pool.failed)
    latest_first = failing[np.argsort(-place[failing])]
    first_of_each_family = np.unique(pool.family[latest_first], return_index=True)[1]
    drawings = []
    for row in latest_first[np.sort(first_of_each_family)[:_ROADS_DRAWN]]:
        road = pool.distinct_roads[pool.road_index[row]]
        caption = f"runs after {place[row]:.0%} of its suite"
        drawings.append(Drawing.of(pool.ids[row], caption, road, model))
    return drawings
