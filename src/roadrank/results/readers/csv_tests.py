"""CSV with a row for each test and its control points in one cell, as Frenetic writes it.

The file in which the CPS competition describes a campaign's set-up is read here too.
"""

import json
import math
import re
from collections.abc import Mapping
from pathlib import PurePath

from roadrank.arrays import Points
from roadrank.results.conditions import SET_UP_NUMBERS
from roadrank.results.readers import fields, names, points, units, values, whole_file
from roadrank.results.readers.fields import Facts
from roadrank.results.readers.tables import CsvTable, NumberParser
from roadrank.results.result import Result

SET_UP_FILE = "experiment_description.csv"  # the CPS competition writes one beside its tests
_ROAD_COLUMNS = ("roadpoints", "controlpoints", "points", "road")
_START_OF_POINTS = re.compile(rb"[\[(] *[\[(]")  # as in [(20, 30), (40, 35)]
_TUPLES_TO_LISTS = str.maketrans("()", "[]")
_NUMPY_NUMBER = re.compile(r"(?:np|numpy)\.(?:float|int)\d+\(([^()]*)\)")  # as NumPy 2 prints one
_QUOTED_CHARACTERS = 30  # of a cell, in an error


def read(path: PurePath, data: bytes) -> list[Result]:
    if not _START_OF_POINTS.search(data):
        raise values.NotTests(
            "it has no header with the columns x and y, and no cell that lists a road's points"
        )
    table = CsvTable(data, _is_header_of_tests)
    numbers = NumberParser(table.delimiter)
    road_name = next(name for name in _ROAD_COLUMNS if name in table.names)
    road_column = table.column_called(road_name)
    has_index = not table.names[0]  # pandas writes its index first, and without a name
    runs = []
    with table.rows() as rows:
        for row_number, row in enumerate(rows, 1):
            cells = _cells_by_name(table, row)
            del cells[road_name]  # `road` is an alias of the id too
            road = _road_in(row[road_column], road_name)
            facts = with_numbers(fields.facts_in(cells), numbers)
            index = row[0].strip() if has_index else ""
            default_id = index or f"{path.name}#{row_number}"
            runs.append((fields.result_of(facts, road, default_id, path.stem), facts))
    return whole_file.completed(path, runs)


def set_up(data: bytes) -> dict[str, float]:
    """The parts of a set-up that the first row of a SET_UP_FILE states."""
    table = CsvTable(data, _is_header_of_set_up)
    with table.rows() as rows:
        cells = _cells_by_name(table, next(rows, []))
        facts = with_numbers(fields.set_up_facts_in(cells), NumberParser(table.delimiter))
        amounts = {name: fields.amount(facts.get(name), name) for name in SET_UP_NUMBERS}
    return {name: amount for name, amount in amounts.items() if not math.isnan(amount)}


def with_numbers(facts: Mapping[str, object], numbers: NumberParser) -> Facts:
    """The facts, with the duration and the set-up parsed by the file's decimal mark."""
    parsed = dict(facts)
    for name in (*fields.AMOUNTS, *names.SET_UP_OF_SHORT_NAME):
        text = str(facts.get(name, ""))
        if re.search(r"\d", text):
            parsed[name] = units.converted(text, name, numbers.parse)
    return parsed


def _cells_by_name(table: CsvTable, row: list[str]) -> dict[str, object]:
    return {
        name: names.with_unit(cell.strip(), unit)
        for name, unit, cell in zip(table.names, table.units, row, strict=False)
    }


def _is_header_of_tests(plain_names: list[str]) -> bool:
    return len(plain_names) > 1 and any(name in plain_names for name in _ROAD_COLUMNS)


def _is_header_of_set_up(plain_names: list[str]) -> bool:
    stated = fields.set_up_facts_in(dict.fromkeys(plain_names, "a value"))
    return len(plain_names) > 1 and any(name in stated for name in SET_UP_NUMBERS)


def _road_in(cell: str, column: str) -> Points:
    as_json = _NUMPY_NUMBER.sub(r"\1", cell).translate(_TUPLES_TO_LISTS)
    advice = f"its {column} must be a list of points, such as [(20, 30), (40, 35)]"
    try:
        control_points = json.loads(as_json)
    except json.JSONDecodeError as error:
        place = as_json[error.pos : error.pos + _QUOTED_CHARACTERS]
        cause = f"cannot be read from {place!r} on" if place else "is empty or cut short"
        raise ValueError(f"{advice}, but it {cause}") from error
    if not isinstance(control_points, list):
        raise ValueError(f"{advice}, not {cell[:_QUOTED_CHARACTERS]!r}")
    return points.splined(points.road_of(control_points))
