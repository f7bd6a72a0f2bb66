"""The page of findings, and the drawings of roads that it shares with other pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadrank.arrays import Floats, Points
from roadrank.evaluation.findings import Findings
from roadrank.ranking.model import Model
from roadrank.reports import charts, tables
from roadrank.reports.charts import Chart
from roadrank.reports.rendering import render
from roadrank.reports.tables import Table
from roadrank.roads.geometry import Roads, trace

# A road is drawn in a square of 100 units. These were all chosen by eye.
_PIECE_COUNT = 80
_ROAD_WIDTH = 78
_ROAD_CENTRE = 50 + 45j  # above the middle, to leave room for the scale bar
_MAX_SCALE_WIDTH = 40
_SCALE_LENGTHS_M = [digit * 10.0**power for power in range(-1, 6) for digit in (1, 2, 5)]
_REDDEST_STEP_RISK = 0.25


class Piece(NamedTuple):
    """A straight piece of a drawn road."""

    start: complex
    end: complex
    redness: float  # from 0 to 1, by the risk that the model sees there


@dataclass(frozen=True)
class Drawing:
    """A road as page.html draws it, with a scale bar."""

    name: str
    caption: str
    pieces: list[Piece]
    scale_m: float
    scale_width: float

    @classmethod
    def of(cls, name: str, caption: str, road: Points, model: Model | None) -> "Drawing":
        roads = Roads.of([road])
        traced = trace(roads)
        along_m = np.linspace(traced.start_m[0], traced.end_m[0], _PIECE_COUNT + 1)
        points = traced.at(along_m).conj()  # SVG's y axis points down
        corner = complex(points.real.min(), points.imag.min())
        extent = complex(np.ptp(points.real), np.ptp(points.imag))
        zoom = _ROAD_WIDTH / max(extent.real, extent.imag, 1.0)
        drawn = ((points - corner - extent / 2) * zoom + _ROAD_CENTRE).round(1).tolist()
        pieces = list(map(Piece, drawn[:-1], drawn[1:], _redness(roads, model).tolist()))
        scale_m = max(length for length in _SCALE_LENGTHS_M if length * zoom <= _MAX_SCALE_WIDTH)
        return cls(name, caption, pieces, scale_m, round(scale_m * zoom, 1))


def _redness(road: Roads, model: Model | None) -> Floats:
    """For each piece, by its riskiest step. The square root makes small risks visible."""
    if not (model and model.has_step_risk):
        return np.zeros(_PIECE_COUNT)
    step_risk = model.step_risk(road)
    first_steps = np.arange(_PIECE_COUNT) * len(step_risk) // _PIECE_COUNT
    piece_risk = np.maximum.reduceat(step_risk, first_steps)
    return np.sqrt(np.minimum(piece_risk / _REDDEST_STEP_RISK, 1))


def findings_page(
    findings: Findings,
    more_charts: Sequence[Chart] = (),
    more_tables: Sequence[Table] = (),
    worst_ranked: Sequence[tuple[str, list[Drawing]]] = (),
) -> str:
    """`worst_ranked` holds tools' labels, each with the failing roads that it ranks latest."""
    all_tables = [*tables.of_findings(findings), *more_tables]
    return render(
        "findings.html",
        findings=findings,
        charts=[*charts.of_findings(findings).values(), *more_charts],
        tables=all_tables,
        meanings=tables.meanings(all_tables),
        worst_ranked=worst_ranked,
    )
