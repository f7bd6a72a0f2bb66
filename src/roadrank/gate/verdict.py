"""What the gate found, and what became of the challenger."""

from dataclasses import asdict, dataclass, field
from typing import Any

from roadrank.gate.checks import Check


@dataclass(frozen=True)
class Verdict:
    challenger: str
    incumbent: str
    checks: list[Check]
    basis: str = ""  # which roads judged, and against what
    origin: str = ""
    data: str = ""
    judged_before: int = 0
    sample_roads: list[list[float]] = field(
        default_factory=list
    )  # signatures, to recognise these roads in later data
    outcome: str = "judged"  # or promoted, forced, refused
    reason: str | None = None  # for forcing

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "sample_roads"} | {
            "passed": self.passed
        }
