"""Tables of text for a terminal, a page, Markdown and LaTeX alike, and those of findings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from roadrank.evaluation.findings import SMALLEST_P_VALUE, Findings, has_one_outcome
from roadrank.evaluation.metrics import MEASURES, ORDER_MEASURES, TITLES
from roadrank.evaluation.scoring import ToolScores
from roadrank.text.escaping import latex_text, markdown_text

if TYPE_CHECKING:
    from roadrank.evaluation.evaluator import Evaluation

# Vargha and Delaney's words for A12, by its least distance from 0.5.
_EFFECT_SIZES = {"large": 0.21, "medium": 0.14, "small": 0.06, "negligible": 0}

_PAIR_MEANINGS = {
    "95% interval": "The confidence interval: where the figure would lie on other roads like "
    "these. More suites would not narrow it.",
    "p (Holm)": "The chance of so large a difference between equal tools, corrected for the "
    "number of pairs in this table.",
    "A12": "Vargha and Delaney's effect size: the chance that the first tool scores higher on a "
    "suite than the other. It is taken over the suites, which share roads and so inflate it. It "
    "therefore gets a word only where the difference is significant.",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    left: tuple[int, ...] = (0,)  # the columns that are aligned left, because they hold text
    label: str = ""  # for LaTeX's \ref
    best_cells: frozenset[tuple[int, int]] = frozenset()  # rows and columns, in bold in LaTeX

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(cells)} |"

        rule = ["---" if column in self.left else "---:" for column in range(len(self.header))]
        lines = [f"## {markdown_text(self.title)}", ""]
        lines.append(line([markdown_text(cell) for cell in self.header]))
        lines.append(line(rule))
        lines += [line([markdown_text(cell) for cell in row]) for row in self.rows]
        return "\n".join(lines) + "\n"

    def latex(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return " & ".join(cells) + r" \\"

        body = [[latex_text(cell) for cell in row] for row in self.rows]
        for row, column in self.best_cells:
            body[row][column] = rf"\textbf{{{body[row][column]}}}"
        columns = "".join("l" if column in self.left else "r" for column in range(len(self.header)))
        lines = [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{latex_text(self.title)}}}",
            rf"\label{{tab:{self.label}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            line([latex_text(cell) for cell in self.header]),
            r"\hline",
            *map(line, body),
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def figure(value: float | None, form: str) -> str:
    """A number in this format, or an empty cell if it is missing."""
    return "" if value is None or math.isnan(value) else format(value, form)


def of_findings(findings: Findings) -> list[Table]:
    """The tools' means, then the pairs and any learning curves. One outcome gives no table."""
    if has_one_outcome(findings.tested):
        return []
    tables = [_of_means(findings)]
    if findings.pairs:
        tables.append(_of_pairs(findings))
    for kind, by_label in findings.curves.items():
        tables.append(_of_learning_curve(kind, by_label, TITLES[findings.metric]))
    return tables


def of_evaluation(evaluation: "Evaluation") -> list[Table]:
    """The competition's table, then the pairs. One outcome gives no table."""
    findings = evaluation.findings
    if has_one_outcome(findings.tested):
        return []
    tables = [of_treatments(evaluation.summary)]
    if findings.pairs:
        tables.append(_of_pairs(findings))
    return tables


def _of_means(findings: Findings) -> Table:
    other_measures = [
        measure
        for measure in ORDER_MEASURES
        if measure.key not in (findings.metric, "last_fault_s")
        and math.isfinite(findings.random_order.mean(measure.key))
    ]

    def row(tool: ToolScores, interval: str) -> list[str]:
        others = [figure(tool.mean(m.key), f".{m.decimals}f") for m in other_measures]
        return [tool.label, figure(tool.mean(findings.metric), ".3f"), interval, *others]

    rows = [
        row(tool, _interval(tool.score - tool.margin, tool.score + tool.margin, ".3f"))
        for tool in sorted(findings.tools, key=lambda tool: -tool.score)
    ]
    header = ["Tool", TITLES[findings.metric], "95% interval"]
    header += [measure.title for measure in other_measures]
    best_cells: frozenset[tuple[int, int]] = frozenset()
    for measure in ORDER_MEASURES:
        if measure.title in header:
            best_cells |= _best_cells(rows, header.index(measure.title), measure.lower_is_better)
    rows += [row(reference, "") for reference in findings.references]
    return Table("Means over the suites", header, rows, label="means", best_cells=best_cells)


def _best_cells(
    rows: list[list[str]], column: int, lower_is_better: bool = False
) -> frozenset[tuple[int, int]]:
    """The cells that show the column's best figure. There are several if they print alike."""
    shown = {number: float(row[column]) for number, row in enumerate(rows) if row[column]}
    choose = min if lower_is_better else max
    best = choose(shown.values(), default=None)
    return frozenset((number, column) for number, value in shown.items() if value == best)


def _of_pairs(findings: Findings) -> Table:
    rows = []
    for pair in findings.pairs:
        p_value = figure(pair.p_value, ".3f")
        if pair.p_value < SMALLEST_P_VALUE:
            p_value = f"<{SMALLEST_P_VALUE}"
        effect = _effect_word(pair.a12) if pair.significant else ""
        gain = f"{pair.difference:+.3f}"
        interval = _interval(pair.low, pair.high, "+.3f")
        rows.append([pair.first, pair.second, gain, interval, p_value, f"{pair.a12:.2f}", effect])
    gain_title = f"{TITLES[findings.metric]} gain"
    header = ["Tool", "Against", gain_title, "95% interval", "p (Holm)", "A12", "Effect"]
    text_columns = tuple(header.index(title) for title in ("Tool", "Against", "Effect"))
    title = f"{findings.focus} and each other tool" if findings.focus else "Each pair of tools"
    return Table(f"{title}, with A12 over the suites", header, rows, text_columns, label="pairs")


def _effect_word(a12: float) -> str:
    return next(word for word, least in _EFFECT_SIZES.items() if abs(a12 - 0.5) >= least)


def _of_learning_curve(kind: str, by_label: dict[str, dict[int, ToolScores]], metric: str) -> Table:
    sizes = next(iter(by_label.values()))  # the same for every tool
    header = [f"{kind.capitalize()} size", *(f"{size:,}" for size in sizes)]
    rows = [
        [label, *(f"{scores.score:.3f}" for scores in by_size.values())]
        for label, by_size in by_label.items()
    ]
    best_cells = frozenset().union(*(_best_cells(rows, column) for column in range(1, len(header))))
    title = f"{metric} by {kind} size"
    return Table(title, header, rows, label=f"{kind}-size", best_cells=best_cells)


def of_treatments(summary: dict[str, Any]) -> Table:
    """An evaluation's summary, laid out as in the competition's report."""
    measures = [
        measure
        for measure in MEASURES
        if any(measure.key in tool["metrics"] for tool in summary["tools"])
    ]
    rows = []
    for tool in summary["tools"]:
        heading = [tool["tool"], f"{tool['valid_share']:.1%}"]
        for statistic in ("max", "mean", "std", "min"):
            figures = [
                figure(tool["metrics"].get(measure.key, {}).get(statistic), f".{measure.decimals}f")
                for measure in measures
            ]
            rows.append([*heading, statistic, *figures])
            heading = ["", ""]  # only a tool's first row names it
    header = ["Tool", "Valid", "", *(measure.title for measure in measures)]
    return Table("The competition's table", header, rows, left=(0, 2))


def meanings(tables: Sequence[Table]) -> dict[str, str]:
    """The explanations of the columns that these tables have, by their titles."""
    explanations = {measure.title: measure.meaning for measure in MEASURES} | _PAIR_MEANINGS
    titles = {title for table in tables for title in table.header}
    return {title: meaning for title, meaning in explanations.items() if title in titles}


def _interval(low: float, high: float, form: str) -> str:
    return "" if math.isnan(low) else f"{low:{form}} to {high:{form}}"
