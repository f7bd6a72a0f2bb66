"""Registered versions, as `models list` and `models show` present them."""

from collections.abc import Mapping, Sequence
from typing import Any

from roadrank.registry.ledger import LedgerState
from roadrank.registry.location import CHAMPION
from roadrank.registry.versions import Version
from roadrank.reports.tables import Table

_TAGS_SHOWN = ("experiment", "network", "seed", "origin", "data", "commit")
_TEXT_COLUMNS = ("aliases", "experiment", "network", "data", "results", "created (UTC)")
_AUC_COLUMNS = {
    "validation AUC": "validation_auc",
    "CV AUC": "cross_validated_auc",
    "test AUC": "test_auc",
}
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
    return fields | {key: version.tags.get(key) for key in _TAGS_SHOWN}


def versions_table(versions: Sequence[Mapping[str, Any]]) -> Table:
    """From the `version_json` of one or more versions."""
    rows = [_cells(version) for version in versions]
    header = list(rows[0])
    left = tuple(header.index(column) for column in _TEXT_COLUMNS)
    return Table("Versions", header, [list(row.values()) for row in rows], left)


def _cells(version: Mapping[str, Any]) -> dict[str, str]:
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
    for heading, metric in _AUC_COLUMNS.items():
        auc = version["metrics"].get(metric)
        cells[heading] = "" if auc is None else f"{auc:.3f}"
    cells["created (UTC)"] = version["created"]
    return cells
