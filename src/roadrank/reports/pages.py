"""Self-contained HTML pages: no script, and nothing fetched."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from roadrank.arrays import Points
from roadrank.evaluation.findings import Findings
from roadrank.ranking.model import Model
from roadrank.reports import charts, tables
from roadrank.reports.charts import Chart
from roadrank.reports.tables import Table
from roadrank.roads.geometry import Roads, trace

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_PIECES = 80


@dataclass(frozen=True)
class Drawing:
    """A road in a square of 100, as straight pieces with their heat from 0 to 1."""

    name: str
    caption: str
    pieces: list[tuple[complex, complex, float]]
    scale_m: float
    scale_width: float

    @classmethod
    def of(cls, name: str, caption: str, road: Points, model: Model | None) -> "Drawing":
        traced = trace(roads := Roads.of([road]))
        points = traced.at(np.linspace(traced.start_m[0], traced.end_m[0], _PIECES + 1)).conj()
        corner = complex(points.real.min(), points.imag.min())
        extent = complex(np.ptp(points.real), np.ptp(points.imag))
        zoom = 78 / max(extent.real, extent.imag, 1.0)
        points = ((points - corner - extent / 2) * zoom + 50 + 45j).round(1)
        heat = np.zeros(_PIECES)
        if model and model.has_step_risk:
            risk = model.step_risk(roads)
            # Each piece takes its riskiest step, and a chance of 1 in 4 on a step is as red as it gets.
            heat = np.sqrt(
                np.minimum(
                    4 * np.maximum.reduceat(risk, np.arange(_PIECES) * len(risk) // _PIECES), 1
                )
            )
        scale_m = max(
            m
            for power in range(-1, 6)
            for m in (10.0**power * f for f in (1, 2, 5))
            if m * zoom <= 40
        )
        pieces = list(zip(points[:-1].tolist(), points[1:].tolist(), heat.tolist(), strict=True))
        return cls(name, caption, pieces, scale_m, round(scale_m * zoom, 1))


def render(template: str, **values: Any) -> str:
    return _PAGES.get_template(template).render(svg=_inline, **values)


def findings_page(
    findings: Findings,
    more_charts: Sequence[Chart] = (),
    more_tables: Sequence[Table] = (),
    missed: Sequence[tuple[str, list[Drawing]]] = (),
) -> str:
    shown = [*tables.of_findings(findings), *more_tables]
    drawn = [*charts.of_findings(findings).values(), *more_charts]
    meanings = tables.meanings(shown)
    return render(
        "findings.html",
        findings=findings,
        charts=drawn,
        tables=shown,
        meanings=meanings,
        missed=missed,
    )


def _inline(chart: Chart) -> Markup:
    """Matplotlib escapes the text in it. Its style sheet would apply to the whole page."""
    svg = chart.drawn("svg", legend=False).decode()
    return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"|<style.*?</style>', "", svg[svg.index("<svg") :]))
