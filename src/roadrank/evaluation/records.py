"""Keeps an evaluation: every treatment as CSV, the summary as JSON and in MLflow, and the HTML report."""

import json
import logging
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from roadrank.errors import UserError
from roadrank.evaluation.evaluator import Evaluation
from roadrank.evaluation.report import evaluation_page
from roadrank.evaluation.summary import MEASURES
from roadrank.places import home
from roadrank.registry.connection import connect
from roadrank.registry.runs import Run
from roadrank.spreadsheet import write_csv

log = logging.getLogger(__name__)

_COLUMNS = (
    "sample",
    "suite",
    "sample_size",
    "subject_size",
    "invalid",
    *(m.key for m in MEASURES),
    "invalid_selection",
)


def keep(evaluation: Evaluation, summary: dict[str, Any], folder: Path | None = None) -> Path:
    folder = folder or home() / "reports" / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "treatments.csv").open("w", encoding="utf-8", newline="") as file:
        origin = evaluation.pool.origin
        rows = ([e.label, origin, *(t.get(c, "") for c in _COLUMNS)] for e in evaluation.entries for t in e.treatments)
        write_csv(file, ["tool", "origin", *_COLUMNS], rows)
    (folder / "summary.json").write_text(json.dumps(summary, indent=2), encoding="utf-8")
    (folder / "report.html").write_text(evaluation_page(evaluation, summary), encoding="utf-8")
    try:
        _log(evaluation, summary, folder)
    except UserError as error:
        log.warning("The summary is in %s only, because %s", folder, error)
    return folder


def _log(evaluation: Evaluation, summary: dict[str, Any], folder: Path) -> None:
    client = connect(create=True)
    for tool in summary["tools"][:-2]:
        with Run.start(client, f"evaluate {tool['tool']}"[:250]).running() as run:
            run.set_tags({"tool": tool["tool"]})
            run.log_data(evaluation.pool, "evaluation")
            run.log_params({key: summary[key] for key in ("tests", "suites")} | {"trained_on": tool["trained_on"]})
            run.log_params(summary["settings"])
            for name in ("report.html", "summary.json"):
                run.log_file(folder / name)
            figures = {f"{m}_{name}": value for m, values in tool["metrics"].items() for name, value in values.items()}
            run.log_metrics({0: figures | {"valid_share": tool["valid_share"]}})
