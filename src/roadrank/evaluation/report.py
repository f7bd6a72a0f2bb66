"""Self-contained HTML pages: no script, and nothing fetched."""

from typing import Any

import jinja2
import numpy as np

from roadrank.arrays import Floats, Points
from roadrank.evaluation import metrics
from roadrank.evaluation.evaluator import CURVE, Entry, Evaluation
from roadrank.evaluation.summary import mean_places, shown_measures
from roadrank.ranking.model import Model
from roadrank.ranking.ranker import Ranker, Ranking
from roadrank.roads.geometry import Roads, trace
from roadrank.roads.testset import TestSet

PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d", "#8c510a")
_ROADS_DRAWN = 12
_PIECES_DRAWN = 120


def evaluation_page(evaluation: Evaluation, summary: dict[str, Any]) -> str:
    pool, tools = evaluation.pool, evaluation.entries[:-2]
    colours = [*(_COLOURS[number % len(_COLOURS)] for number in range(len(tools))), "#999999", "#222222"]
    curves, calibrations = [], []
    for entry, colour in zip(evaluation.entries, colours, strict=True):
        if entry.curves:
            found = np.mean(entry.curves, 0, float)
            curves.append({"label": entry.label, "colour": colour, "points": _plotted(CURVE, found)})
        if entry.model:
            calibrations.append({"label": entry.label, "colour": colour, "points": _calibration(entry.model, pool)})
    return PAGES.get_template("evaluation.html").render(
        summary=summary,
        measures=shown_measures(summary),
        spent="simulation time" if evaluation.timed else "tests",
        curves=curves,
        calibrations=calibrations,
        labels=[entry.label for entry in tools],
        campaigns=_campaigns(pool, tools),
        missed=[(entry.label, _missed(pool, entry)) for entry in tools],
    )


def ranking_page(model: Model, suite: TestSet, ranking: Ranking) -> str:
    """The first roads of a ranking, coloured by where they are risky."""
    figures = []
    for place, (row, risk) in enumerate(zip(ranking.rows[: 2 * _ROADS_DRAWN], ranking.risk, strict=False), 1):
        if np.isfinite(risk):
            caption = f"{place}. {suite.ids[row]}: {risk:.0%}"
            figures.append({"caption": caption, "pieces": _drawn(suite.roads[row], model)})
    return PAGES.get_template("ranking.html").render(figures=figures, model=model)


def _plotted(x: Floats, y: Floats) -> list[tuple[float, float]]:
    """From shares to the chart's own units."""
    return list(zip((400 * x).round(1).tolist(), (300 * (1 - y)).round(1).tolist(), strict=True))


def _calibration(model: Model, pool: TestSet) -> list[tuple[float, float]]:
    risk = Ranker.of(model).predict(model.score(pool.roads))[0]
    groups = np.array_split(risk.argsort(), min(10, max(len(pool) // 20, 1)))
    return _plotted(np.array([risk[g].mean() for g in groups]), np.array([pool.failed[g].mean() for g in groups]))


def _campaigns(pool: TestSet, tools: list[Entry]) -> list[dict[str, Any]]:
    rows, places = [], [mean_places(entry) for entry in tools]
    for name in sorted(set(pool.campaign)):
        own = pool.campaign == name
        aucs = [metrics.auc(pool.failed[own & ordered], -place[own & ordered]) for ordered, place in places]
        rows.append({"name": name or "(none)", "tests": own.sum(), "failing": pool.failed[own].sum(), "aucs": aucs})
    return rows


def _missed(pool: TestSet, entry: Entry) -> list[dict[str, Any]]:
    ordered, place = mean_places(entry)
    failing = np.flatnonzero(ordered & pool.failed)
    return [
        {
            "caption": f"{pool.ids[row]}: after {place[row]:.0%} of its suite",
            "pieces": _drawn(pool.roads[row], entry.model),
        }
        for row in failing[np.argsort(-place[failing])][:_ROADS_DRAWN]
    ]


def _drawn(road: Points, model: Model | None) -> list[dict[str, Any]]:
    """Straight pieces in a square of 100, each with its heat from 0 to 1."""
    roads = Roads.of([road])
    traced = trace(roads)
    points = traced.at(np.linspace(traced.start_m[0], traced.end_m[0], _PIECES_DRAWN + 1)).conj()
    corner = complex(points.real.min(), points.imag.min())
    extent = complex(np.ptp(points.real), np.ptp(points.imag))
    points = ((points - corner - extent / 2) * 90 / max(extent.real, extent.imag, 1e-6) + 50 + 50j).round(1)
    heat = np.zeros(_PIECES_DRAWN)
    if model and model.has_step_risk:
        risk = model.step_risk(roads)
        # Each piece takes its riskiest step, and a chance of 1 in 4 on a step is as red as it gets.
        heat = np.sqrt(
            np.minimum(4 * np.maximum.reduceat(risk, np.arange(_PIECES_DRAWN) * len(risk) // _PIECES_DRAWN), 1)
        )
    return [{"from": a, "to": b, "heat": h} for a, b, h in zip(points, points[1:], heat.tolist(), strict=False)]
