"""The text of `models show`, from the fields of its JSON."""

import json
from collections.abc import Mapping
from typing import Any

from roadrank.reports.tables import Table
from roadrank.text.escaping import counted

_DATA_HEADINGS = {"files": "file or folder", "set_ups": "set-up", "software": "software"}
# By judgement, what fits on a screen. A year of nights has hundreds of software versions.
_MAX_ROWS = 20


def overview(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A value under each label, or None where there is nothing to say."""
    aliases = [
        f"{alias} ({fields['standing']})" if alias == "champion" else alias
        for alias in fields.get("aliases", [])
    ]
    config = fields.get("config", {})
    return {
        "model": fields["model"],
        "aliases": aliases,
        "SHA-256": fields["sha256"],
        "tool": fields.get("tool"),
        "trained by": fields.get("trained_by"),
        "registered by": fields.get("registered_by"),
        "registered from": fields.get("registered_from"),
        "created (UTC)": fields.get("created"),
        "run": fields.get("run"),
        "learned from": _learned_from(fields),
        "data set": fields.get("data"),
        "split by": fields.get("split_by"),
        "set-ups": fields["set_ups"],
        "metrics": fields["metrics"],
        "experiment": fields.get("experiment"),
        "network": config.get("model", {}).get("_target_"),
        "starting weights": config.get("init"),
        "commit": fields.get("commit"),
        "roadrank": fields.get("roadrank"),
    }


def data_tables(learned_from: Mapping[str, Any] | None) -> list[Table]:
    """A table each of the data set's files, set-ups and software versions."""
    if learned_from is None:
        return []
    tables = []
    for key, heading in _DATA_HEADINGS.items():
        parts = learned_from[key]
        if len(parts) > _MAX_ROWS:
            parts = [_sum_of(parts[: 1 - _MAX_ROWS]), *parts[1 - _MAX_ROWS :]]
        rows = [[part["name"], f"{part['results']:,}", f"{part['failures']:,}"] for part in parts]
        tables.append(Table(heading, [heading, "results", "failures"], rows, left=(0,)))
    return tables


def settings_lines(fields: Mapping[str, Any]) -> list[str]:
    if "config" not in fields:
        return []
    changed = fields["changed_settings"]
    if changed is None:
        return [
            "--json has the settings. Comparing them with the defaults needs the `train` extra."
        ]
    if not changed:
        return ["Every setting is the default."]
    lines = ["Settings that differ from the default:"]
    for key, value in changed.items():
        lines.append(f"  {key}={value if isinstance(value, str) else json.dumps(value)}")
    return lines


def _learned_from(fields: Mapping[str, Any]) -> str | None:
    if fields.get("training_roads") == "unknown":
        return "unknown roads, which may include any that you evaluate it on"
    if "results" not in fields:
        return None
    text = counted(fields["results"], f"{fields['origin']} result")
    if fields["learned_from"]:
        text += f" with {counted(fields['learned_from']['failures'], 'failure')}"
    return text


def _sum_of(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "name": f"{len(parts):,} others",
        "results": sum(part["results"] for part in parts),
        "failures": sum(part["failures"] for part in parts),
    }
