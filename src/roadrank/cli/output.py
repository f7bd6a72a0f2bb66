"""Results on stdout. Users' text is never read as markup or as terminal codes."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from roadrank.text.escaping import printable, without_nan

if TYPE_CHECKING:
    from roadrank.evaluation.findings import Findings
    from roadrank.reports.tables import Table


def print_json(value: Any) -> None:
    print(json.dumps(without_nan(value), indent=2, default=str))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)
) -> None:
    """Columns are right-aligned but for those in `left`. Rich's tables take a millisecond a row, and cut long ids."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.ljust if column in left else str.rjust for column in range(len(header))]
    first, *rest = (
        "  ".join(pad(c, w) for pad, c, w in zip(pads, line, widths, strict=True)).rstrip()
        for line in lines
    )
    if sys.stdout.isatty():
        from rich.console import Console

        Console().out(first, style="bold", highlight=False)
    else:
        print(first)
    sys.stdout.writelines(f"{line}\n" for line in rest)


def print_findings(findings: "Findings", tables: Sequence["Table"]) -> None:
    print(printable(findings.basis))
    for table in tables:
        print()
        print_table(table.header, table.rows, table.left)
    print()
    for sentence in (*findings.sentences, *findings.notes):
        print(printable(sentence))


def print_fields(fields: dict[str, Any]) -> None:
    def text(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key} {text(inner)}" for key, inner in value.items())
        if isinstance(value, list):
            return ", ".join(map(text, value))
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    shown = {
        name.replace("_", " "): text(value)
        for name, value in fields.items()
        if value not in (None, [], {})
    }
    for name, value in shown.items():
        print(f"{name.ljust(max(map(len, shown)))}  {printable(value)}")
