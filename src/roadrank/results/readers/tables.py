"""CSV: finding its header and delimiter, its rows of data, and its decimal mark."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from roadrank.results.readers import values

_DELIMITERS = ",;\t|"
# Set by judgement: far more than the title and notes that a spreadsheet has above its header.
_MOST_LINES_BEFORE_HEADER = 50
# Under the csv module's default limit of 131,072 for a cell, beyond which it raises an error.
_MOST_HEADER_CHARACTERS = 100_000


class CsvTable:
    """A CSV file whose header is the first line that passes `is_header`, whatever is above it.

    `header` holds the header's cells as they are written, and `names` their plain names.
    """

    def __init__(self, data: bytes, is_header: Callable[[list[str]], bool]) -> None:
        lines = io.StringIO(data.decode("utf-8-sig"), newline="")
        for line_number, line in enumerate(islice(lines, _MOST_LINES_BEFORE_HEADER), 1):
            for delimiter in _DELIMITERS:
                header = _cells_of(line, delimiter)
                names = [values.plain(cell) for cell in header]
                if is_header(names):
                    self.header = header
                    self.names = names
                    self.header_line = line_number
                    self.delimiter = delimiter
                    self._reader = csv.reader(
                        lines, delimiter=delimiter, skipinitialspace=True, strict=True
                    )
                    return
        raise values.NotTests(
            "it has no header with the columns x and y, or with a column of road points"
        )

    @contextmanager
    def rows(self) -> Iterator[Iterator[list[str]]]:
        """The rows of data, each as wide as the header. An error in the block gets its line."""
        try:
            yield self._data_rows()
        except (ValueError, csv.Error) as error:
            line_number = self.header_line + self._reader.line_num
            raise ValueError(f"line {line_number}: {error}") from error

    def _data_rows(self) -> Iterator[list[str]]:
        width = len(self.header)
        for row in self._reader:
            is_empty = not "".join(row).strip().strip("- ")
            if is_empty or row == self.header:
                continue
            is_comment = row[0].startswith("#") and not "".join(row[1:])
            is_total = row[0].strip(": ").lower() in ("total", "totals")
            if is_comment or is_total:
                continue
            if "".join(row[width:]).strip():
                raise ValueError(f"it has {len(row)} cells, and the header {width}")
            yield row[:width] + [""] * (width - len(row))


class NumberParser:
    """Reads numbers with a decimal point or comma, and holds a file to the mark it uses first."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._decimal_mark: str | None = None
        self._mark_is_certain = False  # it has been seen where it cannot separate thousands
        self._last_with_mark = ""
        self._saw_whole_coordinate = False

    def parse(self, text: str, name: str) -> float:
        if self._mark_is_certain and self._decimal_mark == ".":
            try:  # nearly every number ends here, so this avoids the cost of `suppress`
                return float(text)
            except ValueError:
                pass
        digits = re.sub(r"[\s']", "", text).replace("\N{MINUS SIGN}", "-")
        if "." in digits or "," in digits:
            digits = self._with_decimal_point(digits, text, name)
        elif name in ("x", "y") and digits != "0":
            self._saw_whole_coordinate = True
        try:
            return float(digits)
        except ValueError:
            raise ValueError(f"{name} is {text!r}, which is not a number") from None

    def check_unambiguous(self) -> None:
        """Call it at the file's end. Among whole numbers, 1,030 may mean 1030 or 1.03."""
        if self._decimal_mark and self._saw_whole_coordinate and not self._mark_is_certain:
            raise ValueError(
                f"numbers such as {self._last_with_mark!r} are ambiguous; "
                "save them without a thousands separator"
            )

    def _with_decimal_point(self, digits: str, text: str, name: str) -> str:
        """The digits as `float` takes them. The last mark in a number is its decimal mark."""
        mark = "." if digits.rfind(".") > digits.rfind(",") else ","
        if self._decimal_mark not in (None, mark):
            raise ValueError(
                f"{name} is {text!r}, but earlier numbers have {self._decimal_mark!r} "
                "before their decimals, so the numbers are ambiguous"
            )
        self._decimal_mark = mark
        self._last_with_mark = text
        is_standard_csv = mark == "." and self._delimiter == ","
        if is_standard_csv or not re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", digits):
            self._mark_is_certain = True
        thousands_mark = "," if mark == "." else "."
        return digits.replace(thousands_mark, "").replace(",", ".")


def _cells_of(line: str, delimiter: str) -> list[str]:
    text = line[:_MOST_HEADER_CHARACTERS].rstrip("\r\n")
    return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
