"""The gate's verdicts as text for a terminal."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from roadrank.gate.verdict import Verdict
from roadrank.reports.tables import Table


class _Refusal(NamedTuple):
    reason: str  # it follows "because"
    advice: str


# By the name of the check that failed, with the most basic fault first.
_REFUSALS = {
    "judging": _Refusal(
        "it could not be compared with {incumbent}",
        "Mend what the check below names, and promote it again.",
    ),
    "valid": _Refusal(
        "it gave an invalid answer when it was served",
        "Check how its features and network treat empty, very short and very long roads.",
    ),
    "set-ups": _Refusal(
        "it lacks a set-up that {incumbent} learned",
        "Train on the results of every set-up, or under another --model-name.",
    ),
    "roads": _Refusal(
        "there are too few new results to compare it with {incumbent}",
        "Add what the check below asks for, on roads unlike those that either model learned, "
        "and give the results with --data.",
    ),
    "no loss": _Refusal(
        "it orders tests significantly worse than {incumbent}",
        "Keep {incumbent} and give it these results as a history (--history), "
        "or train on more results.",
    ),
    "coverage": _Refusal(
        "it was not compared with {incumbent} under every set-up",
        "Give results of each set-up with --data, or leave out --data to use its own data set. "
        "Results that state no set-up count only for the champion's default one.",
    ),
    "file": _Refusal(
        "the file that would be served is worse than its cross-validation suggests",
        "Train it again with another seed, or with a lower learning rate.",
    ),
    "campaigns": _Refusal(
        "it is clearly worse than {incumbent} in a campaign",
        "Train on more results like that campaign's.",
    ),
    "gain": _Refusal(
        "it is not significantly better than {incumbent}",
        "Keep {incumbent} and give it these results as a history (--history). To try again, "
        "add results, which let a smaller gain show, or tune with `roadrank sweep`.",
    ),
    "latency": _Refusal(
        "it is too slow",
        "Train a smaller network, or raise max_seconds_per_100_tests with --gate FILE.",
    ),
    "incumbent": _Refusal("the champion changed meanwhile", "Run the same command again."),
}


def summary_lines(verdict: Verdict) -> list[str]:
    """What became of the challenger and why, what to try next, and what it was compared on."""
    lines = _opening_lines(verdict)
    if verdict.basis:
        lines.append(f"Compared on {verdict.basis}.")
    lines += verdict.notes
    if verdict.judged_before:
        lines.append(
            f"Earlier verdicts that used these roads: {verdict.judged_before}. "
            "One of many attempts will pass by luck, so prefer new results."
        )
    return lines


def _opening_lines(verdict: Verdict) -> list[str]:
    challenger = verdict.challenger
    tense = "would be" if verdict.outcome == "judged" else "was"  # a dry run only judges
    if verdict.passed:
        return [
            f"{challenger} {tense} promoted, "
            f"because it orders tests significantly better than {verdict.incumbent}."
        ]

    failed = {check.name for check in verdict.checks if not check.passed}
    refusal = next(refusal for name, refusal in _REFUSALS.items() if name in failed)
    reason = refusal.reason.format(incumbent=verdict.incumbent)
    if verdict.outcome == "forced":
        return [f"{challenger} was promoted by force, although {reason}."]
    advice = refusal.advice.format(incumbent=verdict.incumbent)
    return [f"{challenger} {tense} refused, because {reason}.", advice]


def checks_table(verdict: Verdict) -> Table:
    rows = [[check.name, _result(check.passed), check.detail] for check in verdict.checks]
    return Table("Checks", ["check", "result", "detail"], rows, left=(0, 1, 2))


def decision_lines(decision: Mapping[str, Any]) -> list[str]:
    """A verdict or a rollback, as it is stored on a version."""
    outcome = "judged in a dry run" if decision["outcome"] == "judged" else decision["outcome"]
    user = f", by {decision['user']}" if "user" in decision else ""
    lines = [f"{decision['time']}: {outcome}{user}"]
    if decision.get("reason"):
        lines.append(f"  Reason: {decision['reason']}")
    if decision.get("basis"):
        lines.append(f"  Compared on {decision['basis']}.")
    lines += [f"  {note}" for note in decision.get("notes", ())]
    for check in decision.get("checks", ()):
        lines.append(f"  {check['name']}: {_result(check['passed'])}. {check['detail']}")
    return lines


def _result(passed: bool) -> str:
    return "ok" if passed else "FAILED"
