"""The gate's verdicts as text for a terminal."""

from collections.abc import Mapping
from typing import Any

from roadrank.gate.verdict import Verdict
from roadrank.reports.tables import Table


def summary_lines(verdict: Verdict) -> list[str]:
    """What became of the challenger, and what it was compared on."""
    outcome = verdict.outcome
    if outcome == "judged":  # a dry run
        outcome = "would pass" if verdict.passed else "would be refused"
    lines = [f"{verdict.challenger}: {outcome}"]
    if verdict.basis:
        lines.append(f"Compared on {verdict.basis}.")
    if verdict.judged_before:
        lines.append(f"Earlier verdicts that used these roads: {verdict.judged_before}.")
    return lines


def checks_table(verdict: Verdict) -> Table:
    rows = [[check.name, _result(check.passed), check.detail] for check in verdict.checks]
    return Table("Checks", ["check", "result", "detail"], rows, left=(0, 1, 2))


def decision_lines(decision: Mapping[str, Any]) -> list[str]:
    """A verdict or a rollback, as it is stored on a version."""
    facts = [decision.get(key) for key in ("time", "outcome", "reason", "basis")]
    lines = ["; ".join(fact for fact in facts if fact)]
    for check in decision.get("checks", ()):
        lines.append(f"  {check['name']}: {_result(check['passed'])}. {check['detail']}")
    return lines


def _result(passed: bool) -> str:
    return "ok" if passed else "FAILED"
