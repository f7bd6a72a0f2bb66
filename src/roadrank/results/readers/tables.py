"""CSV: finding its header and delimiter, its rows of data, and its decimal mark."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

from roadrank.results.readers import names, units, values

_DELIMITERS = ",;\t|"
# Set by judgement: far more than the title and notes that a spreadsheet has above its header.
_MOST_LINES_BEFORE_HEADER = 50
# The csv module's default limit of 131,072 is too little for a long road in one cell. This is the
# most that it takes on Windows.
_MOST_CELL_CHARACTERS = 2**31 - 1


class CsvTable:
    """A CSV file whose header is the first line that passes `is_header`, whatever is above it.

    `header` holds the header's cells as they are written, and `names` their plain names. `units`
    holds the unit of each measurement, from the header or from a row of units under it.
    """

    def __init__(self, data: bytes, is_header: Callable[[list[str]], bool]) -> None:
        csv.field_size_limit(_MOST_CELL_CHARACTERS)
        lines = io.StringIO(data.decode("utf-8-sig"), newline="")
        self.header, self.header_line, self.delimiter = _find_header(lines, is_header)
        self.names = _plain_names(self.header)
        self.units = [names.name_and_unit(cell)[1] for cell in self.header]
        self.repeated_headers = 0  # among the rows that have been read so far
        self._reader = csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        self._rows = self._data_rows()
        self._read_row_of_units()

    def column_called(self, name: str) -> int:
        column = self.names.index(name)
        if self.names.count(name) > 1:
            raise ValueError(
                f"line {self.header_line}: two columns are called {self.header[column]!r}; "
                "rename or remove one"
            )
        return column

    @contextmanager
    def rows(self) -> Iterator[Iterator[list[str]]]:
        """The rows of data, each as wide as the header. An error in the block gets its line."""
        try:
            yield self._rows
        except (ValueError, csv.Error) as error:
            line_number = self.header_line + self._reader.line_num
            raise ValueError(f"line {line_number}: {error}") from error

    def _read_row_of_units(self) -> None:
        with self.rows() as rows:
            first_row = next(rows, None)
        if first_row is None:
            return
        row_units = {
            column: units.plain_unit(cell)
            for column, cell in enumerate(first_row)
            if names.is_measurement(self.names[column]) and not re.search(r"\d", cell)
        }
        if units.ALL_UNITS.isdisjoint(row_units.values()):
            self._rows = chain([first_row], rows)
            return
        for column, unit in row_units.items():
            self.units[column] = unit or self.units[column]

    def _data_rows(self) -> Iterator[list[str]]:
        width = len(self.header)
        for row in self._reader:
            is_empty = not "".join(row).strip().strip("- ")
            is_header = row == self.header
            self.repeated_headers += is_header
            if is_empty or is_header:
                continue
            is_comment = row[0].startswith(("#", "```")) and not "".join(row[1:])
            is_total = row[0].strip(": ").lower() in ("total", "totals")
            if is_comment or is_total:
                continue
            if "".join(row[width:]).strip():
                raise ValueError(
                    f"it has {len(row)} cells where the header has {width}; "
                    f"put quotes around any cell that holds a {self.delimiter!r}"
                )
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
        digits = re.sub(r"[\s']", "", values.with_plain_sign(text))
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
                "before their decimals, so the numbers are ambiguous; "
                "save them all with one decimal mark and no thousands separator"
            )
        self._decimal_mark = mark
        self._last_with_mark = text
        is_standard_csv = mark == "." and self._delimiter == ","
        if is_standard_csv or not re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", digits):
            self._mark_is_certain = True
        thousands_mark = "," if mark == "." else "."
        return digits.replace(thousands_mark, "").replace(",", ".")


def _find_header(
    lines: Iterator[str], is_header: Callable[[list[str]], bool]
) -> tuple[list[str], int, str]:
    """Its cells, its line's number and its delimiter."""
    for line_number, line in enumerate(islice(lines, _MOST_LINES_BEFORE_HEADER), 1):
        for delimiter in _DELIMITERS:
            reader = csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True)
            cells = next(reader, [])
            if is_header(_plain_names(cells)):
                return cells, line_number, delimiter
    raise values.NotTests(
        "it has no header with the columns x and y, or with a column of road points"
    )


def _plain_names(header: list[str]) -> list[str]:
    return [names.name_and_unit(cell)[0] for cell in header]
