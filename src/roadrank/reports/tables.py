"""Findings as tables of text, for a terminal, a page, Markdown and LaTeX alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roadrank.evaluation.findings import Findings, one_outcome
from roadrank.evaluation.metrics import MEASURES, TITLES
from roadrank.evaluation.standings import OF_ORDER, Standing
from roadrank.text.escaping import latex_text, markdown_text

_EFFECTS = (
    (0.21, "large"),
    (0.14, "medium"),
    (0.06, "small"),
    (0, "negligible"),
)  # Vargha and Delaney's
_PAIR_MEANINGS = {
    "95% interval": "Where the figure would lie on other roads like these. More suites would not narrow it.",
    "p (Holm)": "The chance of so large a difference between equal tools, corrected for the number of pairs.",
    "A12": "Vargha and Delaney's effect size: the chance that the first tool scores higher on a suite than the other.",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    left: tuple[int, ...] = (0,)  # the columns of text

    def markdown(self) -> str:
        rule = ["---" if column in self.left else "---:" for column in range(len(self.header))]
        header, *rows = ([markdown_text(cell) for cell in row] for row in (self.header, *self.rows))
        return f"## {markdown_text(self.title)}\n\n" + "".join(
            f"| {' | '.join(row)} |\n" for row in (header, rule, *rows)
        )

    def latex(self) -> str:
        columns = "".join("l" if column in self.left else "r" for column in range(len(self.header)))
        header, *rows = (
            " & ".join(map(latex_text, row)) + r" \\" for row in (self.header, *self.rows)
        )
        lines = [r"\begin{table}", r"\centering\small", rf"\caption{{{latex_text(self.title)}}}"]
        lines += [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            r"\end{tabular}",
        ]
        return "\n".join([*lines, r"\end{table}", ""])


def figure(value: float | None, form: str) -> str:
    return "" if value is None or np.isnan(value) else format(value, form)


def of_findings(findings: Findings) -> list[Table]:
    """The tools, the pairs, and any learning curves. There is none where no order can be better than another."""
    if one_outcome(findings.tested):
        return []
    metric = TITLES[findings.judge.metric]
    shown = [
        m
        for m in MEASURES
        if m.key in OF_ORDER[:4] and np.isfinite(findings.references[0].mean(m.key))
    ]
    shown.sort(key=lambda measure: measure.key != findings.judge.metric)
    rows = []
    for standing in (
        sorted(findings.standings, key=lambda own: -own.by_seed.mean()) + findings.references
    ):
        first, *rest = (figure(standing.mean(m.key), f".{m.decimals}f") for m in shown)
        is_reference = any(standing is reference for reference in findings.references)
        rows.append([standing.label, first, "" if is_reference else _interval_of(standing), *rest])
    tables = [
        Table(
            "Means over the suites",
            ["Tool", metric, "95% interval", *(m.title for m in shown[1:])],
            rows,
        )
    ]
    pairs = [
        [
            *(
                pair.first,
                pair.second,
                f"{pair.difference:+.3f}",
                _interval(pair.low, pair.high, "+.3f"),
            ),
            "<0.001" if pair.p_value < 0.001 else figure(pair.p_value, ".3f"),
            *(
                f"{pair.a12:.2f}",
                next(word for least, word in _EFFECTS if abs(pair.a12 - 0.5) >= least),
            ),
        ]
        for pair in findings.pairs
    ]
    header = ["Tool", "Against", f"{metric} gain", "95% interval", "p (Holm)", "A12", "Effect"]
    tables += [Table("Each pair of tools", header, pairs, (0, 1, 6))] * bool(pairs)
    for kind, tools in findings.curves.items():
        rows = [
            [label, *(f"{own.by_seed.mean():.3f}" for own in sizes.values())]
            for label, sizes in tools.items()
        ]
        header = [f"{kind.capitalize()} size", *(f"{n:,}" for n in next(iter(tools.values())))]
        tables.append(Table(f"{metric} by {kind} size", header, rows))
    return tables


def of_treatments(summary: dict[str, Any]) -> Table:
    """As in the competition's report."""
    measures = [
        measure
        for measure in MEASURES
        if any(measure.key in tool["metrics"] for tool in summary["tools"])
    ]
    rows = []
    for tool in summary["tools"]:
        for statistic in ("max", "mean", "std", "min"):
            label = [tool["tool"], f"{tool['valid_share']:.1%}"] if statistic == "max" else ["", ""]
            figures = (
                figure(tool["metrics"].get(m.key, {}).get(statistic), f".{m.decimals}f")
                for m in measures
            )
            rows.append([*label, statistic, *figures])
    return Table(
        "The competition's table", ["Tool", "Valid", "", *(m.title for m in measures)], rows, (0, 2)
    )


def meanings(tables: Sequence[Table]) -> dict[str, str]:
    """Of the columns that these tables have."""
    known = {measure.title: measure.meaning for measure in MEASURES} | _PAIR_MEANINGS
    return {
        title: meaning
        for title, meaning in known.items()
        if any(title in table.header for table in tables)
    }


def _interval_of(standing: Standing) -> str:
    return _interval(
        standing.by_seed.mean() - standing.margin, standing.by_seed.mean() + standing.margin, ".3f"
    )


def _interval(low: float, high: float, form: str) -> str:
    return "" if np.isnan(low) else f"{low:{form}} to {high:{form}}"
