"""The monitor's page: its finding, and the trend as charts and a table."""

from typing import Any

import numpy as np

from roadrank.arrays import Floats
from roadrank.monitoring.monitor import DriftReport
from roadrank.reports.charts import Chart, Line
from roadrank.reports.rendering import render
from roadrank.reports.tables import Table, figure

# For each figure of a period, its column's title and its format.
_COLUMNS = {
    "results": ("Results", "d"),
    "expected_failures": ("Expected", ".0f"),
    "actual_failures": ("Failed", "d"),
    "expected_s": ("Expected (s)", ",.0f"),
    "actual_s": ("Took (s)", ",.0f"),
    "auc": ("AUC", ".2f"),
    "unfamiliar_share": ("Unfamiliar", ".0%"),
}


def monitor_page(reports: list[DriftReport], model_name: str, advice: list[str]) -> str:
    """With a section for each set-up."""
    return render(
        "monitor.html",
        name=model_name,
        any_drift=any(report.drift for report in reports),
        advice=advice,
        sections=[(report, _charts(report.trend), _table(report.trend)) for report in reports],
    )


def _charts(trend: list[dict[str, Any]]) -> list[Chart]:
    def over_time(key: str) -> Floats:
        return np.array([period[key] for period in trend], float)

    periods = np.arange(1.0, len(trend) + 1)
    failures = [
        Line("expected failures", periods, over_time("expected_failures") / over_time("results")),
        Line("actual failures", periods, over_time("actual_failures") / over_time("results")),
    ]
    ranking = [
        Line("AUC", periods, over_time("auc")),
        Line("unfamiliar roads", periods, over_time("unfamiliar_share")),
    ]
    across = "Period, from the oldest"
    return [
        Chart("Failures", across, "Share of the runs", failures, y_shares=True, dots=True),
        Chart("Ranking", across, "AUC, and share", ranking, y_shares=True, dots=True),
    ]


def _table(trend: list[dict[str, Any]]) -> Table:
    header = ["#", "From (UTC)", "Software", *(title for title, _ in _COLUMNS.values())]
    rows = []
    for number, period in enumerate(trend, 1):
        figures = [figure(period[key], form) for key, (_, form) in _COLUMNS.items()]
        rows.append([str(number), period["from"], period["software"], *figures])
    return Table("Periods", header, rows, (0, 1, 2))
