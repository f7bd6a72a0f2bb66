"""Line charts in one look, for pages and for papers."""

import io
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from roadrank.arrays import Floats
from roadrank.evaluation.findings import Findings, one_outcome
from roadrank.evaluation.metrics import CURVE, TITLES
from roadrank.text.escaping import printable

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d", "#8c510a")
_REFERENCE_STYLES = (("#888888", "--"), ("#222222", ":"))
_STYLE = {
    "font.size": 10,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "0",
}


@dataclass(frozen=True)
class Line:
    label: str
    x: Floats
    y: Floats
    margin: Floats | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    across: str
    up: str
    lines: Sequence[Line]
    references: Sequence[Line] = ()  # two at most
    x_shares: bool = False
    y_shares: bool = False
    dots: bool = False

    @property
    def legend(self) -> list[tuple[Line, str, str]]:
        """Each line with its colour and dashes."""
        styles = itertools.cycle((colour, dashes) for dashes in ("-", "-.") for colour in _COLOURS)
        styled = [
            *zip(self.lines, styles, strict=False),
            *zip(self.references, _REFERENCE_STYLES, strict=False),
        ]
        return [(line, colour, dashes) for line, (colour, dashes) in styled]

    def drawn(self, form: str, legend: bool = True) -> bytes:
        """As `pdf` or `svg`. A page has a legend of its own, which can wrap."""
        # From the default style, because Optuna's plots leave theirs behind.
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
            figure, handles = Figure((4.6, 3.4)), []
            axes = figure.add_axes((0.175, 0.14, 0.775, 0.83), xlabel=self.across, ylabel=self.up)
            for number, (line, colour, dashes) in enumerate(self.legend):
                marker = "o" if self.dots and number < len(self.lines) else ""
                handles += axes.plot(
                    line.x, line.y, color=colour, linestyle=dashes, marker=marker, markersize=4
                )
                if line.margin is not None:
                    axes.fill_between(
                        line.x,
                        line.y - line.margin,
                        line.y + line.margin,
                        color=colour,
                        alpha=0.1,
                        lw=0,
                    )
            axes.xaxis.set_major_locator(
                MaxNLocator(5, steps=[1, 2, 5, 10], integer=not self.x_shares, min_n_ticks=1)
            )
            for axis, shares, limit in (
                (axes.xaxis, self.x_shares, "xlim"),
                (axes.yaxis, self.y_shares, "ylim"),
            ):
                if shares:
                    axis.set_major_formatter(PercentFormatter(1))
                    axes.set(**{limit: (-0.01, 1.01)})
            axes.grid(color="#e3e7ec")
            axes.spines[["top", "right"]].set_visible(False)
            if legend:
                labels = [printable(line.label)[:60] for line, _, _ in self.legend]
                axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
            # With no date, the same findings give the same file.
            bare = dict.fromkeys(
                ("Creator", "Date", "Format", "Type") if form == "svg" else ("CreationDate",)
            )
            figure.savefig(
                file := io.BytesIO(),
                format=form,
                metadata=bare,
                bbox_inches="tight" if legend else None,
            )
        return file.getvalue()


def of_findings(findings: Findings) -> dict[str, Chart]:
    """By file name."""
    if one_outcome(findings.tested):
        return {}
    tools, references = (
        [Line(own.label, CURVE, own.curve) for own in standings if own.curve.any()]
        for standings in (findings.standings, findings.references)
    )
    across, metric = f"Share of the suite's {findings.spent}", TITLES[findings.judge.metric]
    charts = {
        "failures-found": Chart(
            "How soon failures show", across, "Failures found", tools, references, True, True
        )
    }
    for kind, curves in findings.curves.items():
        lines = [
            Line(
                label,
                *np.array(
                    [(size, own.by_seed.mean(), own.margin) for size, own in sizes.items()]
                ).T,
            )
            for label, sizes in curves.items()
        ]
        charts[f"{kind}-size"] = Chart(
            f"{metric} by {kind} size", f"{kind.capitalize()} size", metric, lines, dots=True
        )
    return charts
