"""Results on stdout. Users' text is never read as markup or as terminal codes."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from roadrank.text.escaping import printable, without_nan

if TYPE_CHECKING:
    from roadrank.evaluation.findings import Findings
    from roadrank.reports.tables import Table


_UNITS = {"m": "(m)", "s": "(s)", "kmh": "(km/h)"}


def print_json(value: Any) -> None:
    print(json.dumps(without_nan(value), indent=2, default=str))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)
) -> None:
    """Columns are right-aligned, except for those whose numbers are in `left`.

    Rich's tables are not used, because they take a millisecond a row and cut long ids.
    """
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]

    def aligned(row: list[str]) -> str:
        padded = [
            cell.ljust(widths[column]) if column in left else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ]
        return "  ".join(padded).rstrip()

    header_line, *lines = map(aligned, cells)
    if sys.stdout.isatty():
        from rich.console import Console

        Console().out(header_line, style="bold", highlight=False)
    else:
        print(header_line)
    sys.stdout.writelines(f"{line}\n" for line in lines)


def print_findings(findings: "Findings", tables: Sequence["Table"]) -> None:
    print(printable(findings.basis))
    for table in tables:
        print()
        print_table(table.header, table.rows, table.left)
    print()
    for sentence in (*findings.sentences, *findings.notes):
        print(printable(sentence))


def print_fields(fields: dict[str, Any]) -> None:
    """Prints a line for each field that has a value."""
    shown = {_label(name): value for name, value in fields.items() if value not in (None, [], {})}
    width = max(map(len, shown), default=0)
    for label, value in shown.items():
        print(f"{label.ljust(width)}  {printable(_field_text(value))}")


def _label(name: str) -> str:
    """`length_m` becomes `length (m)`."""
    *words, last_word = name.split("_")
    return " ".join([*words, _UNITS.get(last_word, last_word)])


def _field_text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_field_text(inner)}" for key, inner in value.items())
    if isinstance(value, list):
        return ", ".join(map(_field_text, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return str(value)
