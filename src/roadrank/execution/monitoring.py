"""The monitor's findings: figures, signs of drift and the trend, kept as a page and in MLflow."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from roadrank.errors import UserError
from roadrank.evaluation.report import PAGES
from roadrank.execution import drift
from roadrank.places import home, replacing
from roadrank.ranking.model import Model
from roadrank.registry.connection import connect
from roadrank.registry.runs import Run
from roadrank.roads.testset import TestSet
from roadrank.roads.versions import version_ages
from roadrank.times import moment_text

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
    trained_on = results.run_at <= (model.card.lineage.get("last_run_at") or -math.inf)
    trained_on &= model.seen.contains(results.signatures) | (results.software != results.software[-1])
    origin, results = results.origin, results.take(~trained_on)
    observed = drift.observe(model, model.score(results.roads, identify=True), results.failed, results.duration_s)
    trend = [
        {"from": moment_text(results.run_at[rows[0]]), "software": results.software[rows[0]]}
        | drift.figures(observed, rows)
        for rows in _periods(results)
    ]
    latest = drift.figures(observed, slice(-drift.WINDOW, None))
    return Findings(model.title, origin, latest, drift.signs_of_drift(observed), trend, int(trained_on.sum()))


def _periods(results: TestSet) -> list[np.ndarray]:
    """The rows of each night and version, or of each hundred results where that would make only one."""
    starts = np.flatnonzero((np.diff(results.run_at) > _BREAK_S) | (results.software[1:] != results.software[:-1])) + 1
    parts = np.split(
        np.arange(len(results)), starts if len(starts) else np.arange(drift.WINDOW, len(results), drift.WINDOW)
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
            run.set_tags({"model": findings.model, "origin": findings.origin, "drift": "; ".join(findings.drift)})
            run.log_file(page)
    except UserError as error:
        log.warning("The trend is in %s only, because %s", page, error)
    return page


def _page(findings: Findings, name: str, advice: str) -> str:
    def line(label: str, colour: str, shares: list[float]) -> dict[str, Any]:
        places = np.linspace(0, 400, len(shares)) if len(shares) > 1 else [200]
        points = [(round(x, 1), round(300 * (1 - y), 1)) for x, y in zip(places, shares, strict=False) if y == y]
        return {"label": label, "colour": colour, "points": points}

    trend = findings.trend
    failures = [
        line(kind, colour, [period[f"{kind}_failures"] / period["results"] for period in trend])
        for kind, colour in (("expected", "#0072b2"), ("actual", "#d55e00"))
    ]
    quality = [
        line(label, colour, [period[key] for period in trend])
        for label, colour, key in (("AUC", "#009e73", "auc"), ("unfamiliar roads", "#999999", "unfamiliar_share"))
    ]
    return PAGES.get_template("monitor.html").render(
        findings=findings, name=name, advice=advice, failures=failures, quality=quality
    )
