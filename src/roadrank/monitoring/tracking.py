"""Keeping the monitor's figures in MLflow, in runs whose metrics gain a step at each check."""

import logging
from pathlib import Path

from roadrank.errors import UserError
from roadrank.monitoring.monitor import DriftReport
from roadrank.registry.connection import connect
from roadrank.registry.runs import Run

log = logging.getLogger(__name__)


def log_to_mlflow(reports: list[DriftReport], model_name: str, page: Path) -> None:
    """A registry that cannot be reached costs a warning, and not the monitor's answer."""
    try:
        client = connect(create=True)
        for report in reports:
            run_name = f"monitor {model_name}"
            if len(reports) > 1:
                run_name += f" under {report.set_up_text}"
            _log_report(Run.named(client, run_name) or Run.start(client, run_name), report, page)
    except UserError as error:
        log.warning("The trend is in %s only, because %s", page, error)


def _log_report(run: Run, report: DriftReport, page: Path) -> None:
    tags = {
        "model": report.model,
        "origin": report.origin,
        "set_up": report.set_up_text,
        "drift": "; ".join(report.drift),
    }
    with run.running():
        run.log_final_metrics(report.figures | {"drift": float(bool(report.drift))})
        run.set_tags(tags)
        run.log_file(page)
