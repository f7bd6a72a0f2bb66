"""Keeps an evaluation or a comparison in a folder: its page, tables, figures, and what it takes to repeat it."""

import json
import logging
import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from roadrank.errors import UserError
from roadrank.evaluation import metrics
from roadrank.evaluation.evaluator import Evaluation
from roadrank.evaluation.findings import Findings
from roadrank.evaluation.standings import OF_ORDER
from roadrank.reports import charts, tables
from roadrank.reports.evaluation_page import evaluation_page
from roadrank.reports.pages import findings_page
from roadrank.reports.spreadsheet import write_csv
from roadrank.system.places import home
from roadrank.text.escaping import markdown_text, without_nan

log = logging.getLogger(__name__)

_TREATMENT = (
    "sample",
    "suite",
    "sample_size",
    "subject_size",
    "invalid",
    *metrics.TITLES,
    "invalid_selection",
)
_DOCUMENT = r"""\documentclass{article}
\setlength{\textwidth}{19cm}
\setlength{\oddsidemargin}{-1.3cm}
\begin{document}
\input{tables}
\end{document}
"""


def keep_comparison(findings: Findings, folder: Path | None = None) -> Path:
    folder, found = (
        _written(folder, findings.to_json(), findings_page(findings)),
        findings.to_json(),
    )
    origin = findings.repeat["origin"]
    for name in ("tools", "pairs", "curves"):
        if found[name]:
            columns = [column for column in found[name][0] if column != "by_seed"]
            _csv(
                folder / f"{name}.csv",
                [*columns, "origin"],
                ([*map(row.get, columns), origin] for row in found[name]),
            )
    rows = (
        [own.label, origin, *divmod(number, len(own.figures["apfd"]) // len(own.by_seed)), *values]
        for own in findings.everyone
        for number, values in enumerate(
            zip(*(own.figures[key].tolist() for key in OF_ORDER), strict=True)
        )
    )
    _csv(folder / "suites.csv", ["tool", "origin", "seed", "suite", *OF_ORDER], rows)
    shown, said = (
        tables.of_findings(findings),
        [" ".join(findings.sentences), findings.basis, *findings.notes],
    )
    parts = [
        f"# {findings.title}\n",
        *(f"{markdown_text(text)}\n" for text in said),
        *(t.markdown() for t in shown),
    ]
    texts = {
        "report.md": "\n".join(parts),
        "tables.tex": "\n".join(t.latex() for t in shown),
        "main.tex": _DOCUMENT,
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    for name, chart in charts.of_findings(findings).items():
        for form in ("pdf", "svg"):
            (folder / f"{name}.{form}").write_bytes(chart.drawn(form))
    return folder


def keep(evaluation: Evaluation, folder: Path | None = None) -> Path:
    """An evaluation's summary goes to MLflow too."""
    folder, origin = (
        _written(folder, evaluation.summary, evaluation_page(evaluation)),
        evaluation.judge.pool.origin,
    )
    rows = (
        [e.label, origin, *(t.get(c, "") for c in _TREATMENT)]
        for e in evaluation.entries
        for t in e.treatments
    )
    _csv(folder / "treatments.csv", ["tool", "origin", *_TREATMENT], rows)
    try:
        _log(evaluation, folder)
    except UserError as error:
        log.warning("The summary is in %s only, because %s", folder, error)
    return folder


def _written(folder: Path | None, summary: dict[str, Any], page: str) -> Path:
    folder = (
        folder or home() / "reports" / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "summary.json").write_text(
        json.dumps(without_nan(summary), indent=2), encoding="utf-8"
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder


def _csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, header, rows)


def _log(evaluation: Evaluation, folder: Path) -> None:
    from roadrank.registry.connection import (
        connect,  # MLflow is slow to import, and a comparison does not need it
    )
    from roadrank.registry.runs import Run

    client, summary = connect(create=True), evaluation.summary
    for tool in summary["tools"][:-2]:
        with Run.start(client, f"evaluate {tool['tool']}"[:250]).running() as run:
            run.set_tags({"tool": tool["tool"]})
            run.log_data(evaluation.judge.pool, "evaluation")
            run.log_params(
                {key: summary[key] for key in ("tests", "suites")}
                | {"trained_on": tool["trained_on"]}
            )
            run.log_params(summary["settings"])
            for name in ("report.html", "summary.json"):
                run.log_file(folder / name)
            figures = {
                f"{m}_{name}": value
                for m, values in tool["metrics"].items()
                for name, value in values.items()
            }
            run.log_metrics({0: figures | {"valid_share": tool["valid_share"]}})
