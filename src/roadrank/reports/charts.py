"""Line charts in one look, for pages and for papers, and the charts of findings."""

import io
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from roadrank.arrays import Floats
from roadrank.evaluation.findings import Findings, has_one_outcome
from roadrank.evaluation.metrics import CURVE, TITLES
from roadrank.evaluation.scoring import ToolScores
from roadrank.text.escaping import printable

# The first six are Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d", "#8c510a")
_LINE_STYLES = [(colour, dashes) for dashes in ("-", "-.") for colour in _COLOURS]
_REFERENCE_STYLES = [("#888888", "--"), ("#222222", ":")]
_MATPLOTLIB_SETTINGS = {
    "font.size": 10,
    "text.parse_math": False,  # a dollar sign in a user's name stays text
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3 fonts
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "0",  # the same findings give the same file
}
# Metadata to leave out, so that the same findings give the same file.
_NO_METADATA = {
    "svg": {"Creator": None, "Date": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
}
_SIZE_INCHES = (4.6, 3.4)
_AXES_BOX = (0.175, 0.14, 0.775, 0.83)  # left, bottom, width and height, as shares of the figure
_SHARE_LIMITS = (-0.01, 1.01)  # so that a line along 0% or 100% shows
_MAX_LABEL_LENGTH = 60


@dataclass(frozen=True)
class Line:
    label: str
    x: Floats
    y: Floats
    margin: Floats | None = None  # drawn as a band above and below


class StyledLine(NamedTuple):
    line: Line
    colour: str
    dashes: str


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    references: Sequence[Line] = ()  # at most two, drawn in grey
    x_shares: bool = False  # whether the axis runs from 0% to 100%
    y_shares: bool = False
    dots: bool = False  # whether each point of a line is marked

    @property
    def legend(self) -> list[StyledLine]:
        styled = [
            *zip(self.lines, itertools.cycle(_LINE_STYLES), strict=False),
            *zip(self.references, _REFERENCE_STYLES, strict=False),
        ]
        return [StyledLine(line, colour, dashes) for line, (colour, dashes) in styled]

    def drawn(self, form: str, legend: bool = True) -> bytes:
        """As `pdf` or `svg`. A page leaves the legend out, because its own can wrap."""
        file = io.BytesIO()
        # Starts from the default style, because Optuna's plots leave theirs behind.
        with style.context(["default", _MATPLOTLIB_SETTINGS]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
            figure = Figure(_SIZE_INCHES)
            axes = figure.add_axes(_AXES_BOX, xlabel=self.x_label, ylabel=self.y_label)
            handles = self._plot_lines(axes)
            self._format_axes(axes)
            if legend:
                labels = [printable(each.line.label)[:_MAX_LABEL_LENGTH] for each in self.legend]
                axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
            box = "tight" if legend else None  # widens the figure to hold the legend
            figure.savefig(file, format=form, metadata=_NO_METADATA[form], bbox_inches=box)
        return file.getvalue()

    def _plot_lines(self, axes: Axes) -> list[Line2D]:
        handles = []
        for number, (line, colour, dashes) in enumerate(self.legend):
            is_reference = number >= len(self.lines)
            marker = "o" if self.dots and not is_reference else ""
            handles += axes.plot(
                line.x, line.y, color=colour, linestyle=dashes, marker=marker, markersize=4
            )
            if line.margin is not None:
                low = line.y - line.margin
                high = line.y + line.margin
                axes.fill_between(line.x, low, high, color=colour, alpha=0.1, linewidth=0)
        return handles

    def _format_axes(self, axes: Axes) -> None:
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=not self.x_shares, min_n_ticks=1)
        axes.xaxis.set_major_locator(ticks)
        if self.x_shares:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.set_xlim(_SHARE_LIMITS)
        if self.y_shares:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.set_ylim(_SHARE_LIMITS)
        axes.grid(color="#e3e7ec")
        axes.spines[["top", "right"]].set_visible(False)


def of_findings(findings: Findings) -> dict[str, Chart]:
    """The charts, by the names of their files."""
    if has_one_outcome(findings.tested):
        return {}
    failures_found = Chart(
        "How soon failures show",
        f"Share of the suite's {findings.cost_name}",
        "Failures found",
        _failure_curves(findings.tools),
        _failure_curves(findings.references),
        x_shares=True,
        y_shares=True,
    )
    charts = {"failures-found": failures_found}
    metric = TITLES[findings.metric]
    for kind, by_label in findings.curves.items():
        lines = [_learning_curve(label, by_size) for label, by_size in by_label.items()]
        title = f"{metric} by {kind} size"
        charts[f"{kind}-size"] = Chart(title, f"{kind.capitalize()} size", metric, lines, dots=True)
    return charts


def _failure_curves(tools: Sequence[ToolScores]) -> list[Line]:
    """A tool that gave no valid order has none."""
    return [Line(tool.label, CURVE, tool.curve) for tool in tools if tool.curve.any()]


def _learning_curve(label: str, by_size: dict[int, ToolScores]) -> Line:
    return Line(
        label,
        x=np.array(list(by_size), float),
        y=np.array([scores.score for scores in by_size.values()]),
        margin=np.array([scores.margin for scores in by_size.values()]),
    )
