"""CSV with a row for each point. The facts about a test may stand on any or all of its rows."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np

from roadrank.results.readers import csv_tests, fields, values
from roadrank.results.readers.tables import CsvTable, NumberParser
from roadrank.results.testset import Result

_POINT_ALIASES = {
    "x": ("x", "xm"),
    "y": ("y", "ym"),
    "sequence": ("sequencenumber", "sequence", "seq", "pointindex", "point"),
}
# `timestamp` is no alias of the date here, since on a point's row it is likely the point's time.
_ALIASES = _POINT_ALIASES | fields.ALIASES | {"date": ("date",)}
# The plain names of other columns that describe a point, and so cannot hold the tests' ids.
_DESCRIBES_A_POINT = re.compile(
    r"""
    | [zst]m?                                  # no name at all, or height, distance or time
    | .*width.* | w(tr)?(left|right)m?         # the road's width, or that of one side
    | (heading|yaw|psi|kappa|curvature|speed|time|elevation).*
    """,
    re.VERBOSE,
)
_METRES = ("metres", "meters", "m")
_UNITS = {"x": _METRES, "y": _METRES, "test_duration": ("seconds", "sec", "s")}


@dataclass
class _TestRows:
    """What the rows of one test have given so far."""

    points: list[complex] = field(default_factory=list)
    sequence_numbers: list[float] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)


def read(path: PurePath, data: bytes) -> Iterator[Result]:
    """Reads any CSV file: one without the columns x and y goes to `csv_tests`."""
    try:
        table = CsvTable(data, _has_x_and_y)
    except values.NotTests:
        yield from csv_tests.read(path, data)
        return
    columns = _find_columns(table)
    numbers = NumberParser(table.delimiter)
    tests = _group_rows(table, columns, numbers, default_id=path.stem)
    if len(tests) > 1 and all(len(test.points) == 1 for test in tests.values()):
        id_header = table.header[columns["id"]]
        raise ValueError(f"each row has another {id_header!r}; a test's rows must share a test_id")
    numbers.check_unambiguous()
    for test_id, test in tests.items():
        try:
            yield _result_of(test_id, test, numbers)
        except ValueError as error:
            raise ValueError(f"test {test_id!r}: {error}") from error


def _has_x_and_y(names: list[str]) -> bool:
    return all(set(names) & set(_POINT_ALIASES[axis]) for axis in ("x", "y"))


def _find_columns(table: CsvTable) -> dict[str, int]:
    """The index of each column that we know, by our name for it."""
    columns: dict[str, int] = {}
    for name, aliases in _ALIASES.items():
        alias = next((alias for alias in aliases if alias in table.names), None)
        if alias is not None:
            columns[name] = table.names.index(alias)
            _check_column(table, name, columns[name])
    if "id" not in columns:
        _check_is_one_road(table, columns)
    return columns


def _check_column(table: CsvTable, name: str, column: int) -> None:
    header = table.header[column]
    if table.names.count(table.names[column]) > 1:
        raise ValueError(f"line {table.header_line}: two columns are called {header!r}")
    unit = re.search(r"[(\[](.+)[)\]]", header)
    if unit and name in _UNITS and values.plain(unit[1]) not in _UNITS[name]:
        raise ValueError(f"line {table.header_line}: {header!r} must be given in {_UNITS[name][0]}")


def _check_is_one_road(table: CsvTable, columns: dict[str, int]) -> None:
    """An unknown column may hold the ids, and several roads would then be read as one."""
    for column, name in enumerate(table.names):
        if column not in columns.values() and not _DESCRIBES_A_POINT.fullmatch(name):
            raise ValueError(
                f"line {table.header_line}: there is no test_id column; "
                f"if {table.header[column]!r} names the tests, call it that"
            )


def _group_rows(
    table: CsvTable, columns: dict[str, int], numbers: NumberParser, default_id: str
) -> dict[str, _TestRows]:
    tests: dict[str, _TestRows] = defaultdict(_TestRows)
    fact_columns = [
        (name, column) for name, column in columns.items() if name not in (*_POINT_ALIASES, "id")
    ]
    with table.rows() as rows:
        for row in rows:
            if row[columns["x"]].strip("([ ])") in _METRES:
                continue  # a row of units
            test_id = " ".join(row[columns["id"]].split()) if "id" in columns else default_id
            if not test_id:
                raise ValueError("the test's id is missing")
            test = tests[test_id]
            x_m = numbers.parse(row[columns["x"]], "x")
            y_m = numbers.parse(row[columns["y"]], "y")
            test.points.append(complex(x_m, y_m))
            if "sequence" in columns:
                test.sequence_numbers.append(_sequence_number(row[columns["sequence"]], table))
            for name, column in fact_columns:
                cell = row[column].strip()
                if not cell:
                    continue
                earlier = test.facts.setdefault(name, cell)
                if earlier.lower() != cell.lower():
                    raise ValueError(
                        f"{test_id!r} has the {name} {cell!r} here and {earlier!r} earlier"
                    )
    return tests


def _sequence_number(cell: str, table: CsvTable) -> float:
    """Parsed apart from the coordinates, so that it does not decide their decimal mark."""
    return NumberParser(table.delimiter).parse(cell, "the sequence number")


def _result_of(test_id: str, test: _TestRows, numbers: NumberParser) -> Result:
    road = np.array(test.points)
    if test.sequence_numbers:
        if len(set(test.sequence_numbers)) < len(test.sequence_numbers):
            raise ValueError(
                "two of its points have one sequence number; give each run an id of its own"
            )
        road = road[np.argsort(test.sequence_numbers)]
    return fields.result_of(csv_tests.with_numbers(test.facts, numbers), road, test_id)
