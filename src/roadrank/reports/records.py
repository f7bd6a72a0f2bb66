"""Writes an evaluation or a comparison to a folder: its page, tables, figures and summary."""

import json
import logging
import secrets
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from roadrank.errors import UserError
from roadrank.evaluation import metrics
from roadrank.evaluation.evaluator import Evaluation
from roadrank.evaluation.findings import Findings
from roadrank.reports import charts, tables
from roadrank.reports.evaluation_page import evaluation_page
from roadrank.reports.pages import findings_page
from roadrank.reports.spreadsheet import write_csv
from roadrank.system.places import home
from roadrank.text.escaping import markdown_text, without_nan

log = logging.getLogger(__name__)

_TREATMENT_COLUMNS = (
    "sample",
    "suite",
    "sample_size",
    "subject_size",
    "invalid",
    *(measure.key for measure in metrics.MEASURES),
    "invalid_selection",
)
_LATEX_DOCUMENT = r"""\documentclass{article}
\setlength{\textwidth}{19cm}
\setlength{\oddsidemargin}{-1.3cm}
\begin{document}
\input{tables}
\end{document}
"""
_MAX_RUN_NAME_LENGTH = 250  # the width of MLflow's column


def keep_comparison(findings: Findings, folder: Path | None = None) -> Path:
    """Returns the folder, which is a new one in roadrank's home unless it is given."""
    summary = findings.to_json()
    folder = _write_summary_and_page(folder, summary, findings_page(findings))
    origin = summary["origin"]
    for name in ("tools", "pairs", "curves"):
        if summary[name]:
            columns = [column for column in summary[name][0] if column != "by_seed"]
            rows = [[*map(entry.get, columns), origin] for entry in summary[name]]
            _write_csv(folder / f"{name}.csv", [*columns, "origin"], rows)
    suite_columns = ["tool", "origin", "seed", "suite", *metrics.ORDER_KEYS]
    _write_csv(folder / "suites.csv", suite_columns, _suite_rows(findings, origin))

    all_tables = tables.of_findings(findings)
    paragraphs = [summary["finding"], findings.basis, *findings.notes]
    markdown = [f"# {findings.title}\n"]
    markdown += [f"{markdown_text(paragraph)}\n" for paragraph in paragraphs]
    markdown += [table.markdown() for table in all_tables]
    latex = [table.latex() for table in all_tables]
    (folder / "report.md").write_text("\n".join(markdown), encoding="utf-8")
    (folder / "tables.tex").write_text("\n".join(latex), encoding="utf-8")
    (folder / "main.tex").write_text(_LATEX_DOCUMENT, encoding="utf-8")

    for name, chart in charts.of_findings(findings).items():
        for form in ("pdf", "svg"):
            (folder / f"{name}.{form}").write_bytes(chart.drawn(form))
    return folder


def keep_evaluation(evaluation: Evaluation, folder: Path | None = None) -> Path:
    """As `keep_comparison` does. Each tool's summary also becomes an MLflow run."""
    summary = evaluation.summary
    folder = _write_summary_and_page(folder, summary, evaluation_page(evaluation))
    rows = (
        [results.tool.label, summary["origin"], *map(row.get, _TREATMENT_COLUMNS)]
        for results in (*evaluation.tools, *evaluation.references)
        for row in results.rows
    )
    _write_csv(folder / "treatments.csv", ["tool", "origin", *_TREATMENT_COLUMNS], rows)
    try:
        _log_to_mlflow(evaluation, folder)
    except UserError as error:
        log.warning("The summary is in %s only, because %s", folder, error)
    return folder


def _suite_rows(findings: Findings, origin: str) -> Iterator[list[object]]:
    for tool in findings.everyone:
        columns = [tool.figures[key].tolist() for key in metrics.ORDER_KEYS]
        suites_per_seed = len(tool.figures[findings.metric]) // len(tool.by_seed)
        for number, figures in enumerate(zip(*columns, strict=True)):
            seed, suite = divmod(number, suites_per_seed)
            yield [tool.label, origin, seed, suite, *figures]


def _write_summary_and_page(folder: Path | None, summary: dict[str, Any], page: str) -> Path:
    if folder is None:
        folder = home() / "reports" / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    folder.mkdir(parents=True, exist_ok=True)
    summary_text = json.dumps(without_nan(summary), indent=2)
    (folder / "summary.json").write_text(summary_text, encoding="utf-8")
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, header, rows)


def _log_to_mlflow(evaluation: Evaluation, folder: Path) -> None:
    # MLflow is slow to import, and a comparison does not need it.
    from roadrank.registry.connection import connect
    from roadrank.registry.runs import Run

    client = connect(create=True)
    pool = evaluation.findings.tested
    for results in evaluation.tools:
        tool = results.summary
        figures = {"valid_share": tool["valid_share"]}
        for metric, statistics in tool["metrics"].items():
            figures |= {f"{metric}_{name}": value for name, value in statistics.items()}
        run_name = f"evaluate {tool['tool']}"[:_MAX_RUN_NAME_LENGTH]
        with Run.start(client, run_name).running() as run:
            run.set_tags({"tool": tool["tool"]})
            run.log_data(pool, "evaluation")
            run.log_params(
                {"tests": len(pool), "suites": evaluation.suites, "trained_on": tool["trained_on"]}
            )
            run.log_params(evaluation.summary["settings"])
            run.log_file(folder / "report.html")
            run.log_file(folder / "summary.json")
            run.log_metrics({0: figures})
