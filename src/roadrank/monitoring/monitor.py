"""The monitor's findings: figures, signs of drift and the trend, kept as a page and in MLflow."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from roadrank.errors import UserError
from roadrank.monitoring import drift
from roadrank.ranking.model import Model
from roadrank.registry.connection import connect
from roadrank.registry.runs import Run
from roadrank.reports.charts import Chart, Line
from roadrank.reports.pages import render
from roadrank.reports.tables import Table, figure
from roadrank.results.conditions import usual_set_up
from roadrank.results.testset import TestSet
from roadrank.results.versions import version_ages
from roadrank.system.places import home, replacing
from roadrank.text.times import moment_text

log = logging.getLogger(__name__)

_TREND_POINTS = 60
_BREAK_S = 4 * 3600  # between two nights


@dataclass(frozen=True)
class Findings:
    model: str
    origin: str
    figures: dict[str, float]  # of the latest results
    drift: list[str]
    trend: list[dict[str, Any]]
    left_out_as_trained_on: int


def monitor(model: Model, results: TestSet) -> Findings:
    age = version_ages(results.software, results.run_at)
    results = results.take(np.lexsort((-age, np.nan_to_num(results.run_at))))
    model = model.for_set_up(usual_set_up(results.take(np.arange(len(results))[-drift.WINDOW :])))
    trained_on = results.run_at <= (model.card.lineage.get("last_run_at") or -math.inf)
    trained_on &= model.seen.contains(results.signatures) | (
        results.software != results.software[-1]
    )
    origin, results = results.origin, results.take(~trained_on)
    observed = drift.observe(
        model, model.score(results.roads, identify=True), results.failed, results.duration_s
    )
    trend = [
        {"from": moment_text(results.run_at[rows[0]]), "software": results.software[rows[0]]}
        | drift.figures(observed, rows)
        for rows in _periods(results)
    ]
    latest = drift.figures(observed, slice(-drift.WINDOW, None))
    return Findings(
        model.title, origin, latest, drift.signs_of_drift(observed), trend, int(trained_on.sum())
    )


def _periods(results: TestSet) -> list[np.ndarray]:
    """The rows of each night and version, or of each hundred results where that would make only one."""
    starts = (
        np.flatnonzero(
            (np.diff(results.run_at) > _BREAK_S) | (results.software[1:] != results.software[:-1])
        )
        + 1
    )
    parts = np.split(
        np.arange(len(results)),
        starts if len(starts) else np.arange(drift.WINDOW, len(results), drift.WINDOW),
    )
    return [rows for rows in parts if len(rows)][-_TREND_POINTS:]


def keep(findings: Findings, name: str, advice: str) -> Path:
    page = home() / "reports" / f"monitor-{name}.html"
    with replacing(page) as draft:
        draft.write_text(_page(findings, name, advice), encoding="utf-8")
    try:
        client, title = connect(create=True), f"monitor {name}"
        with (Run.named(client, title) or Run.start(client, title)).running() as run:
            run.log_final_metrics(findings.figures | {"drift": float(bool(findings.drift))})
            run.set_tags(
                {
                    "model": findings.model,
                    "origin": findings.origin,
                    "drift": "; ".join(findings.drift),
                }
            )
            run.log_file(page)
    except UserError as error:
        log.warning("The trend is in %s only, because %s", page, error)
    return page


def _page(findings: Findings, name: str, advice: str) -> str:
    periods = np.arange(1.0, len(findings.trend) + 1)
    over_time = {
        key: np.array([period[key] for period in findings.trend]) for key in findings.figures
    }
    failures = [
        Line(f"{kind} failures", periods, over_time[f"{kind}_failures"] / over_time["results"])
        for kind in ("expected", "actual")
    ]
    quality = [
        Line("AUC", periods, over_time["auc"]),
        Line("unfamiliar roads", periods, over_time["unfamiliar_share"]),
    ]
    charts = [
        Chart(title, "Period, from the oldest", up, lines, y_shares=True, dots=True)
        for title, up, lines in (
            ("Failures", "Share of the runs", failures),
            ("Ranking", "AUC, and share", quality),
        )
    ]
    forms = {
        "expected_failures": ".0f",
        "actual_failures": "d",
        "expected_s": ",.0f",
        "actual_s": ",.0f",
    }
    forms = {"results": "d"} | forms | {"auc": ".2f", "unfamiliar_share": ".0%"}
    header = ["Period", "From (UTC)", "Software", "Results", "Expected failures", "Actual failures"]
    header += ["Expected (s)", "Actual (s)", "AUC", "Unfamiliar"]
    rows = [
        [
            str(number),
            period["from"],
            period["software"],
            *(figure(period[key], form) for key, form in forms.items()),
        ]
        for number, period in enumerate(findings.trend, 1)
    ]
    table = Table("Periods", header, rows, (0, 1, 2))
    return render(
        "monitor.html", findings=findings, name=name, advice=advice, charts=charts, table=table
    )
