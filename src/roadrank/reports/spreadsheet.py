"""CSV that a spreadsheet opens safely."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """NaN and None become empty cells, and text never becomes a formula."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow([_cell(value) for value in row])


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _text_cell(value)
    is_nan = value != value
    return "" if is_nan else value


def _text_cell(text: str) -> str:
    text = text.replace("\r", "\n")  # the writer quotes only the line end that it uses itself
    if text.startswith("\t") or text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{text}"  # a spreadsheet reads what follows an apostrophe as text
    return text
