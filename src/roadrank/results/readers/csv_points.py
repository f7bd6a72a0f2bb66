"""CSV with a row for each point. The facts about a test may stand on any or all of its rows."""

import logging
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np

from roadrank.results.readers import csv_tests, fields, names, points, units, values, whole_file
from roadrank.results.readers.fields import Facts
from roadrank.results.readers.tables import CsvTable, NumberParser
from roadrank.results.result import Result

log = logging.getLogger(__name__)

# `timestamp` is no alias of the date here, since on a point's row it is likely the point's time.
_ALIASES = names.POINT_ALIASES | names.FACT_ALIASES | {"run_at": ("runat", "executedat", "date")}
# The plain names of other columns that describe a point, and so cannot hold the tests' ids.
_DESCRIBES_A_POINT = re.compile(
    r"""
    | [st]m? | index                           # no name at all, distance, time or the row's number
    | .*width.* | w(tr)?(left|right)m?         # the road's width, or that of one side
    | (heading|yaw|psi|kappa|curvature|speed|vel|acc|time|elevation|height).*
    | [va][xyz]?(mps|mps2|kmh)?                # speed or acceleration, as in a race line
    """,
    re.VERBOSE,
)

_RunKey = tuple[str, str]  # the test's id, and what the column `run` holds


@dataclass
class _RunRows:
    """What the rows of one run have given so far."""

    first_row: list[str]
    repeated_headers: int  # above its first row
    points: list[complex] = field(default_factory=list)
    heights_m: list[float] = field(default_factory=list)
    sequence_numbers: list[float] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)


def read(path: PurePath, data: bytes) -> list[Result]:
    """Reads any CSV file: one without the columns x and y goes to `csv_tests`."""
    try:
        table = CsvTable(data, _has_x_and_y)
    except values.NotTests:
        return csv_tests.read(path, data)
    columns = _find_columns(table)
    numbers = NumberParser(table.delimiter)
    runs = _group_rows(table, columns, numbers, default_id=path.stem)
    if len(runs) > 1 and all(len(run.points) == 1 for run in runs.values()):
        header = table.header[columns["run" if "run" in columns else "id"]]
        raise ValueError(f"each row has another {header!r}; a test's rows must share a test_id")
    numbers.check_unambiguous()

    fact_units = {name: table.units[column] for name, column in columns.items()}
    results = []
    for (test_id, _), run in runs.items():
        if len(run.points) == 1:
            log.warning("%s: only one row has the id %r, which may be mistyped", path, test_id)
        try:
            results.append(_result_and_facts(test_id, run, fact_units, numbers))
        except ValueError as error:
            raise ValueError(f"test {test_id!r}: {error}") from error
    return whole_file.completed(path, results)


def _has_x_and_y(plain_names: list[str]) -> bool:
    return "x" in plain_names and "y" in plain_names


def _find_columns(table: CsvTable) -> dict[str, int]:
    """The index of each column that we know, by our name for it."""
    columns: dict[str, int] = {}
    for name, aliases in _ALIASES.items():
        alias = next((alias for alias in aliases if alias in table.names), None)
        if alias is not None:
            columns[name] = table.column_called(alias)
    for axis in ("x", "y"):
        unit = table.units[columns[axis]]
        if unit and units.UNITS[axis].get(unit) != 1:
            raise ValueError(
                f"line {table.header_line}: {axis} must be given in metres, not {unit}"
            )
    return columns


def _group_rows(
    table: CsvTable, columns: dict[str, int], numbers: NumberParser, default_id: str
) -> dict[_RunKey, _RunRows]:
    runs: dict[_RunKey, _RunRows] = {}
    possible_id_columns = _possible_id_columns(table, columns)
    fact_columns = {
        name: column
        for name, column in columns.items()
        if name in names.FACT_ALIASES and name != "id"
    }
    spelling_of_id: dict[str, str] = {}  # the first, as an accent can be encoded in two ways
    # These have a parser of their own, so that they do not decide the coordinates' decimal mark.
    other_numbers = NumberParser(table.delimiter)
    with table.rows() as rows:
        for row in rows:
            test_id = " ".join(row[columns["id"]].split()) if "id" in columns else default_id
            if not test_id:
                raise ValueError("the test's id is missing; write it on each of the test's rows")
            test_id = spelling_of_id.setdefault(unicodedata.normalize("NFC", test_id), test_id)
            run_name = row[columns["run"]].strip() if "run" in columns else ""
            run = runs.get((test_id, run_name))
            if run is None:
                run = runs[test_id, run_name] = _RunRows(row, table.repeated_headers)
            _check_continues(run, row, table, possible_id_columns)
            x_m = numbers.parse(row[columns["x"]], "x")
            y_m = numbers.parse(row[columns["y"]], "y")
            run.points.append(complex(x_m, y_m))
            if "z" in columns and not values.is_blank(row[columns["z"]]):
                run.heights_m.append(other_numbers.parse(row[columns["z"]], "z"))
            if "sequence" in columns:
                cell = row[columns["sequence"]]
                run.sequence_numbers.append(other_numbers.parse(cell, "the sequence number"))
            for name, column in fact_columns.items():
                cell = row[column].strip()
                if cell and run.facts.setdefault(name, cell) != cell:
                    _check_is_same_fact(test_id, name, cell, run.facts[name])
    return runs


def _possible_id_columns(table: CsvTable, columns: dict[str, int]) -> list[int]:
    """The unknown columns, in a file that has no id or only a `name`, which may be its suite's."""
    if "id" in columns and table.names[columns["id"]] != "name":
        return []
    return [
        column
        for column, name in enumerate(table.names)
        if column not in columns.values() and not _DESCRIBES_A_POINT.fullmatch(name)
    ]


def _check_continues(
    run: _RunRows, row: list[str], table: CsvTable, possible_id_columns: list[int]
) -> None:
    """Refuses a row that seems to belong to another road than the run's earlier rows."""
    if table.repeated_headers != run.repeated_headers:
        raise ValueError(
            "the header is repeated above this line, as if another road began; "
            "give each road its own test_id, or remove that header if it is one road"
        )
    for column in possible_id_columns:
        if row[column] != run.first_row[column]:
            raise ValueError(
                f"there is no test_id column; if {table.header[column]!r} names the tests, "
                "call it that, and if not, remove it or add a test_id column"
            )


def _check_is_same_fact(test_id: str, name: str, cell: str, earlier: str) -> None:
    comparable = values.plain if name == "outcome" else str.lower
    if comparable(earlier) != comparable(cell):
        raise ValueError(
            f"{test_id!r} has the {name} {cell!r} here and {earlier!r} earlier; "
            "give each road its own test_id, and number reruns in a column called run"
        )


def _result_and_facts(
    test_id: str, run: _RunRows, fact_units: dict[str, str], numbers: NumberParser
) -> tuple[Result, Facts]:
    road = np.array(run.points)
    if run.sequence_numbers:
        if len(set(run.sequence_numbers)) < len(run.sequence_numbers):
            raise ValueError(
                "two of its points have one sequence number; "
                "if these are two runs, number them in a column called run"
            )
        road = road[np.argsort(run.sequence_numbers)]
    points.check_z_is_height(road, run.heights_m)
    points.check_is_one_road(road)
    cells = {name: names.with_unit(cell, fact_units[name]) for name, cell in run.facts.items()}
    facts = csv_tests.with_numbers(cells, numbers)
    return fields.result_of(facts, road, test_id), facts
