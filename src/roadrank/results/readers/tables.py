"""CSV: finding its header and delimiter, its rows of data, and its decimal mark."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from roadrank.results.readers import values

_LINES_BEFORE_HEADER = 50


class Table:
    def __init__(self, data: bytes, is_header: Callable[[list[str]], bool]) -> None:
        """The header is the first line whose plain names pass the test, whatever stands above it."""
        lines = io.StringIO(data.decode("utf-8-sig"), newline="")
        for self.line, line in enumerate(islice(lines, _LINES_BEFORE_HEADER), 1):
            for self.delimiter in ",;\t|":
                cells = csv.reader(
                    [line[:100_000].rstrip("\r\n")], delimiter=self.delimiter, skipinitialspace=True
                )
                self.header: list[str] = next(cells, [])
                self.names = [values.plain(cell) for cell in self.header]
                if is_header(self.names):
                    self._rows = csv.reader(
                        lines, delimiter=self.delimiter, skipinitialspace=True, strict=True
                    )
                    return
        raise values.NotTests(
            "it has no header with the columns x and y, or with a column of road points"
        )

    @contextmanager
    def rows(self) -> Iterator[Iterator[list[str]]]:
        """Without empty rows, comments and totals. An error in the block gets its line's number."""
        try:
            yield self._data_rows()
        except (ValueError, csv.Error) as error:
            raise ValueError(f"line {self.line + self._rows.line_num}: {error}") from error

    def _data_rows(self) -> Iterator[list[str]]:
        width = len(self.header)
        for row in self._rows:
            if not "".join(row).strip().strip("- ") or row == self.header:
                continue
            if (row[0].startswith("#") and not "".join(row[1:])) or row[0].strip(": ").lower() in (
                "total",
                "totals",
            ):
                continue
            if "".join(row[width:]).strip():
                raise ValueError(f"it has {len(row)} cells, and the header {width}")
            yield row[:width] + [""] * (width - len(row))


class Numbers:
    """Reads a decimal point or a decimal comma, and holds a file to the one that it uses first."""

    def __init__(self, delimiter: str) -> None:
        self._mark: str | None = None
        self._delimiter, self._sure, self._whole, self._doubtful = delimiter, False, False, ""

    def __call__(self, text: str, name: str) -> float:
        if self._sure and self._mark == ".":
            try:
                return float(text)
            except ValueError:
                pass
        digits = re.sub(r"[\s']", "", text).replace("\N{MINUS SIGN}", "-")
        if marks := re.findall(r"[.,]", digits):
            if (mark := self._mark or marks[-1]) != marks[-1]:
                cause = f"earlier numbers have {mark!r} before their decimals, so the numbers are ambiguous"
                raise ValueError(f"{name} is {text!r}, but {cause}")
            could_be_thousands = (
                re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", digits) and mark + self._delimiter != ".,"
            )
            self._sure, self._doubtful = self._sure or not could_be_thousands, text
            self._mark, digits = mark, digits.replace(",."[mark == ","], "").replace(",", ".")
        self._whole |= not marks and name in ("x", "y") and digits != "0"
        try:
            return float(digits)
        except ValueError:
            raise ValueError(f"{name} is {text!r}, which is not a number") from None

    def check(self) -> None:
        """Among whole numbers, 1,030 is as likely a thousand as one."""
        if self._mark and self._whole and not self._sure:
            raise ValueError(
                f"numbers such as {self._doubtful!r} are ambiguous; save them without a thousands separator"
            )
