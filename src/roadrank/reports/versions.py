"""Registered versions, as `models list` and `models show` present them."""

from collections.abc import Mapping, Sequence
from typing import Any

from roadrank.registry.ledger import LedgerState
from roadrank.registry.location import CHAMPION
from roadrank.registry.versions import Version
from roadrank.reports.tables import Table
from roadrank.results.target import MARGIN, OUTCOME, TargetKind

_TAGS_SHOWN = ("experiment", "network", "seed", "origin", "data", "commit")
_AUTHORSHIP_TAGS = ("trained_by", "registered_by", "registered_from")
_TEXT_COLUMNS = ("aliases", "experiment", "network", "data", "results", "created (UTC)")
_SPLIT_HEADINGS = {"validation": "validation", "cross_validated": "CV", "test": "test"}
_FINGERPRINT_DIGITS = 8  # enough to tell a team's data sets apart, like a short Git hash


def version_json(
    version: Version, aliases: Mapping[str, int], state: LedgerState
) -> dict[str, Any]:
    """`standing` says how the champion became the champion, and is None for other versions."""
    fields = {
        "version": version.number,
        "aliases": sorted(alias for alias, number in aliases.items() if number == version.number),
        "standing": state.status if state.champion == version.number else None,
        "created": f"{version.created:%Y-%m-%d %H:%M}",
        "run": version.run_id,
        "metrics": version.metrics,
    }
    return fields | {key: version.tags.get(key) for key in (*_TAGS_SHOWN, *_AUTHORSHIP_TAGS)}


def versions_table(versions: Sequence[Mapping[str, Any]]) -> Table:
    """From the `version_json` of one or more versions."""
    metrics = [metric for version in versions for metric in version["metrics"]]
    kinds = [OUTCOME]
    if any(metric.endswith(MARGIN.metric_key) for metric in metrics):
        kinds.append(MARGIN)
    rows = [_cells(version, kinds) for version in versions]
    header = list(rows[0])
    left = tuple(header.index(column) for column in _TEXT_COLUMNS)
    return Table("Versions", header, [list(row.values()) for row in rows], left)


def _cells(version: Mapping[str, Any], kinds: list[TargetKind]) -> dict[str, str]:
    """The text under each column's heading."""
    aliases = [
        f"{alias} ({version['standing']})" if alias == CHAMPION else alias
        for alias in version["aliases"]
    ]
    cells = {
        "version": str(version["version"]),
        "aliases": ", ".join(aliases),
        "experiment": version["experiment"] or "",
        "network": version["network"] or "",
        "seed": version["seed"] or "",
        "data": (version["data"] or "")[:_FINGERPRINT_DIGITS],
        "results": version["origin"] or "",
    }
    for kind in kinds:
        for split, heading in _SPLIT_HEADINGS.items():
            score = version["metrics"].get(f"{split}_{kind.metric_key}")
            cells[f"{heading} {kind.metric_title}"] = "" if score is None else f"{score:.3f}"
    cells["created (UTC)"] = version["created"]
    return cells
