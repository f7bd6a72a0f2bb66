"""The result of each check, and what became of the challenger."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Verdict:
    """The fields' names are the keys of `promote --json`, and of the decisions in the registry."""

    challenger: str
    incumbent: str
    checks: list[Check]
    basis: str = ""  # the tests and the model that the challenger was compared on, in words
    origin: str = ""  # whether those tests' results are real or simulated
    data: str = ""  # the fingerprint of the data set
    notes: list[str] = field(default_factory=list)  # what limits the evidence, in sentences
    judged_before: int = 0  # how many earlier verdicts used the same roads
    # The signatures of a few of those roads, by which later verdicts recognise them.
    sample_roads: list[list[float]] = field(default_factory=list)
    outcome: str = "judged"  # "promoted", "forced" or "refused"; a dry run leaves it "judged"
    reason: str | None = None  # given with --force

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        return without_sample(asdict(self)) | {"passed": self.passed}


def without_sample(decision: Mapping[str, Any]) -> dict[str, Any]:
    """A stored decision as users see it. Its sample of roads is only for the gate."""
    return {key: value for key, value in decision.items() if key != "sample_roads"}
