"""CSV that a spreadsheet opens safely."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_cell(value) for value in row] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str):
        value = value.replace("\r", "\n")  # the writer quotes only the line end that it uses itself
        # A leading apostrophe keeps text from being run as a formula.
        return (
            f"'{value}"
            if value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith("\t")
            else value
        )
    return "" if value != value else value  # NaN
