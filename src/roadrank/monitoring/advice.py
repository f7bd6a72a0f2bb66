"""What a user can do about the monitor's findings."""

from collections.abc import Sequence
from typing import NamedTuple

from roadrank.monitoring.monitor import DriftReport
from roadrank.ranking.model import Model
from roadrank.registry import location
from roadrank.registry.versions import Registry
from roadrank.results.testset import TestSet

# After a refusal, retraining is advised again once this many results are newer than the refused
# model's. By judgement: with fewer, the gate would see nearly the same roads and outcomes.
_FEWEST_NEW_RESULTS = 100
_NEW_SHARE = 0.25  # of the results that the refused model learned from


class Advice(NamedTuple):
    sentences: list[str]
    retrain: bool


def advise(reports: Sequence[DriftReport], results: TestSet, model_name: str) -> Advice:
    sentences = []
    if any(report.software_changes for report in reports):
        sentences.append("`roadrank results report` shows which tests the new software changed.")
    if any(report.unexplained for report in reports):
        sentences.append(
            "Check the simulator and the suite. If the software or the set-up has changed, "
            "say so with --software or --param."
        )
    if not any(report.outdated_model for report in reports):
        return Advice(sentences, retrain=False)

    refusal = _recent_refusal(results, model_name)
    if refusal is not None:
        sentences.append(refusal)
    return Advice(sentences, retrain=refusal is None)


def _recent_refusal(results: TestSet, model_name: str) -> str | None:
    """Says so if the gate refused the newest version, which learned from nearly these results."""
    if not location.exists():
        return None
    registry = Registry(model_name, read_only=True)
    newest = max(registry.versions(), key=lambda version: version.number, default=None)
    if newest is None or "refused" not in [step["outcome"] for step in newest.decisions[-1:]]:
        return None

    lineage = Model(registry.model_bytes(newest), newest.ref).card.lineage
    if "results" not in lineage:  # another tool's model
        return None
    if lineage.get("last_run_at"):
        newer = int((results.run_at > lineage["last_run_at"]).sum())
    elif lineage.get("data") == results.fingerprint:
        newer = 0
    else:
        return None
    needed = max(_FEWEST_NEW_RESULTS, round(_NEW_SHARE * lineage["results"]))
    if newer >= needed:
        return None
    return (
        f"The gate refused {newest.ref}, which learned from these results, so retraining can help "
        f"only after about {needed - newer:,} more. Until then, `execute` adapts to the record."
    )
